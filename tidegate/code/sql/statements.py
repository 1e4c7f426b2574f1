from tidegate.code.sql.queries import created_by as created_by
from tidegate.code.sql.queries import defines_table as defines_table
from tidegate.code.sql.queries import is_upkeep as is_upkeep
from tidegate.code.sql.queries import resolve as resolve
from tidegate.code.sql.queries import resolve_into as resolve_into
from tidegate.code.sql.queries import resolve_tree as resolve_tree
