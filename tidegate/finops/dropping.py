from tidegate.finops.disabling import drop_statement as drop_statement
