"""Reads a folder of code: its files, the tables that they define, and who uses which column."""
