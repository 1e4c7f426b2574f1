"""Patches the SQL inside LookML, and leaves the names of its fields as they are."""
