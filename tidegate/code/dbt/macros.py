from tidegate.code.dbt.manifest import BUILT_IN as BUILT_IN
from tidegate.code.dbt.manifest import JinjaBlock as JinjaBlock
from tidegate.code.dbt.manifest import Macros as Macros
from tidegate.code.dbt.manifest import blocks as blocks
from tidegate.code.dbt.manifest import computes_a_table as computes_a_table
from tidegate.code.dbt.manifest import without_comments as without_comments
