"""Has dbt's YAML, fixtures and doc blocks follow the renamed columns."""
