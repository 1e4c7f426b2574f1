"""The rules that decide whether a table is unused. Whatever is not proved is unknown."""
