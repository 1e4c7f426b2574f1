from tidegate.code.dbt.relations import MODEL_SCHEMA as MODEL_SCHEMA
from tidegate.code.dbt.relations import SOURCE_DATABASE as SOURCE_DATABASE
from tidegate.code.dbt.relations import Resolver as Resolver
