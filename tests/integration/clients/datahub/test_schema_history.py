"""A table's schema history, read from the table and from a query engine's view of it."""

import time

import pytest

from tidegate.clients.datahub.schema_history import read_history


@pytest.mark.parametrize(("last", "columns"), [("trino", ["id"]), ("postgres", ["id", "note"])])
async def test_where_either_sibling_may_be_behind_the_one_ingested_last_counts(
    datahub, catalog, last, columns
):
    name = f"shop.raw.{datahub.unique()}"
    for shown in (["id"], ["id", "note"]):
        table = datahub.dataset(name, shown)
        datahub.dataset(name, shown, platform="trino", siblings=[table])
    datahub.dataset(name, ["id"], platform="trino")
    time.sleep(0.01)  # DataHub counts in milliseconds
    datahub.dataset(name, columns, platform=last)

    versions, _ = await read_history(catalog, await catalog.resolve(table))
    assert [column.name for column in versions[-1].columns] == columns
