"""Takes a change through the templates of dbt projects."""
