from tidegate.code.dbt.traced import Constant as Constant
from tidegate.code.dbt.traced import Excerpt as Excerpt
from tidegate.code.dbt.traced import Instrumenter as Instrumenter
