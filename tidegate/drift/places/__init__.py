"""Follows a table that has been renamed, moved or removed."""
