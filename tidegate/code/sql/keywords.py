from tidegate.code.sql.dialects import DATE_PARTS as DATE_PARTS
from tidegate.code.sql.dialects import DUCKDB_KEYWORDS as DUCKDB_KEYWORDS
from tidegate.code.sql.dialects import PSEUDO_COLUMNS as PSEUDO_COLUMNS
from tidegate.code.sql.dialects import RESERVED as RESERVED
from tidegate.code.sql.dialects import TSQL_RESERVED as TSQL_RESERVED
