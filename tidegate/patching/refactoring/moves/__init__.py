"""Gives a table another name, schema or database where it is defined."""
