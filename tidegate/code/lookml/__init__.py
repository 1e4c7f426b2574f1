"""Reads LookML projects, and the SQL that Looker would run for them."""
