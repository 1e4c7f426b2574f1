from tidegate.clients.datahub.writing.edits import Ensure as Ensure
from tidegate.clients.datahub.writing.edits import Setting as Setting
from tidegate.clients.datahub.writing.edits import assign as assign
from tidegate.clients.datahub.writing.edits import ensure_properties as ensure_properties
