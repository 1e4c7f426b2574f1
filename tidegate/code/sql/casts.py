from tidegate.code.sql.dialects import casts_back_exactly as casts_back_exactly
from tidegate.code.sql.dialects import read_type as read_type
from tidegate.code.sql.dialects import type_name as type_name
