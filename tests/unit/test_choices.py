"""Who is left to check after a dropped column is removed downstream."""

from tidegate.catalog.lineage import Consumer, Impact
from tidegate.runs.choices import outside_readers


def test_only_unseen_readers_of_a_table_that_loses_the_column_are_left():
    def consumer(name, *through, kind="dataset"):
        route = ("orders", *through, name)
        return Consumer(urn=name, entity_type=kind, name=name, route=route, precision="column")

    stg, totals = "shop.main.stg", "shop.main.totals"
    consumers = (
        consumer(stg),
        consumer(totals, stg),
        consumer("sales", stg, kind="dashboard"),
        consumer("board", stg, totals, kind="dashboard"),
    )
    impact = Impact(dataset="orders", consumers=consumers)

    found = outside_readers(impact, ["stg"], ["models/totals.sql"])

    assert [(reader.name, table.name) for reader, table in found] == [("sales", stg)]
