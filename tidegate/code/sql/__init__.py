"""Parses SQL and resolves each name in it to a table or a column."""
