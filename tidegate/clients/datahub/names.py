from tidegate.clients.datahub.reader import identify as identify
from tidegate.clients.datahub.reader import read_tables as read_tables
from tidegate.clients.datahub.reader import urn_in as urn_in
