"""Reads and renders dbt projects, with no warehouse and without dbt itself."""
