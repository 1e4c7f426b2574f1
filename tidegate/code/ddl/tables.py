from tidegate.code.ddl.schema import Step as Step
from tidegate.code.ddl.schema import Table as Table
from tidegate.code.ddl.schema import TableColumn as TableColumn
