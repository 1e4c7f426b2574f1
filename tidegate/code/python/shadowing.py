from tidegate.code.python.loads import TableShadowing as TableShadowing
