from tidegate.code.sql.schemas import MAX_SCHEMA_BYTES as MAX_SCHEMA_BYTES
from tidegate.code.sql.schemas import columns_of as columns_of
from tidegate.code.sql.schemas import read_schemas as read_schemas
