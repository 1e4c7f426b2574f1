"""The statement that drops a retired table. tidegate never runs it."""

from tidegate.catalog.model import Dataset
from tidegate.code.sql.dialects import platform_rules, table_sql


def drop_statement(dataset: Dataset, *, is_view: bool) -> str | None:
    """The DROP for a person to run; None where quoting would be a guess.

    It has no CASCADE, so that the warehouse can still refuse.
    """
    rules = platform_rules(dataset.platform, None)
    if not rules.family or not dataset.table.isprintable() or "\\" in dataset.table:
        return None
    return f"drop {'view' if is_view else 'table'} {table_sql(dataset.table, rules)};"
