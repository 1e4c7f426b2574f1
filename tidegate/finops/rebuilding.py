"""Says which tables dbt could not build again once they are dropped."""

from tidegate.finops.table_graph import Table

_LOST = "It cannot be rebuilt"
_COPY = "Keep a copy before you drop it."


def rebuild_warning(table: Table) -> str | None:
    """Say what a drop would lose for good, or None if a dbt run would bring the table back.

    A node that DataHub has soft-deleted counts, since disabling a node leads to that.
    """
    ids = [table.producer.unique_id] if table.producer else table.dbt_files
    kinds = {each.partition(".")[0] for each in ids}
    if "snapshot" in kinds:
        return f"{_LOST}: it is a dbt snapshot, whose history is kept nowhere else. {_COPY}"
    if "model" in kinds and table.traits.is_incremental:
        return (
            f"{_LOST} in full: it is an incremental model, and may hold rows that its sources no "
            f"longer have. {_COPY}"
        )
    if kinds & {"model", "seed"}:
        return None
    why = "it is a source" if "source" in kinds else "DataHub shows no dbt node that builds it"
    advice = "Keep its definition before you drop it." if table.traits.is_view else _COPY
    return f"{_LOST} by dbt: {why}. {advice}"
