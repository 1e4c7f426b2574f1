"""Patches the code that names a table, for a move of that table."""
