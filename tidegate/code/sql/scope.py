from tidegate.code.sql.analysis import Aliases as Aliases
from tidegate.code.sql.analysis import Match as Match
from tidegate.code.sql.analysis import Role as Role
from tidegate.code.sql.analysis import Scope as Scope
from tidegate.code.sql.analysis import find_among as find_among
