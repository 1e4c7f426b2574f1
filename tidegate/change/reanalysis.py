from tidegate.change.analysis import graver as graver
from tidegate.change.analysis import outlook_of as outlook_of
from tidegate.change.analysis import unless_same as unless_same
from tidegate.change.analysis import with_original_schema as with_original_schema
