from tidegate.code.dbt.traced import foreign_origin as foreign_origin
from tidegate.code.dbt.traced import source_map_of as source_map_of
