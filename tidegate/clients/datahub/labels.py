from tidegate.clients.datahub.snapshot import read_fields as read_fields
from tidegate.clients.datahub.snapshot import read_labels as read_labels
from tidegate.clients.datahub.snapshot import read_names as read_names
