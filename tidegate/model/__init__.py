"""Frozen values, ids and keys. Workflows import these, so they import nothing heavy."""
