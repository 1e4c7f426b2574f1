"""Patches Python scripts, notebooks and dbt Python models, without executing any of them."""
