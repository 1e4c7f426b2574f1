"""Columns that something other than a table's SQL lists."""

import json

import pytest

from tests.unit.patching.folders import ORDERS, project
from tidegate.code.files import FileView
from tidegate.code.index import ProjectIndex

LISTED = "models: [{name: sales, columns: [{name: id}, {name: amount}], %s}]"
ENFORCED = "config: {contract: {enforced: true}}"
VERSION = "versions: [{v: 1, columns: [{include: all, exclude: [id]}, {name: tax}]}]"
COLUMNS = {"columns": {"b": {"index": 10}, "a": {"index": 9}, "a.field": {"index": 11}}}
CATALOG = {"nodes": {"model.shop.sales": COLUMNS}, "sources": {"source.shop.shop.orders": COLUMNS}}


@pytest.mark.parametrize(
    ("table", "files", "expected"),
    [
        ("sales", {"models/m.yml": LISTED % ""}, None),
        ("sales", {"models/m.yml": LISTED % ENFORCED}, ["id", "amount"]),
        ("sales", {"models/m.yml": LISTED % f"{ENFORCED}, {VERSION}"}, ["amount", "tax"]),
        (
            "sales",
            {
                "models/m.yml": LISTED % "",
                "dbt_project.yml": "name: shop\nmodels: {+contract: {enforced: true}}",
            },
            ["id", "amount"],
        ),
        ("sales", {"target/catalog.json": json.dumps(CATALOG)}, ["a", "b"]),
        ("raw.orders", {"target/catalog.json": json.dumps(CATALOG)}, ["a", "b"]),
        ("raw.orders", {"target/catalog.json": "{"}, None),
        ("rates", {"seeds/rates.csv": "day,rate\n1,2\n"}, ["day", "rate"]),
    ],
)
def test_columns(tmp_path, table, files, expected):
    project(
        tmp_path,
        {"models/sales.sql": f"select * from {{{{ unknown_macro() }}}}, {ORDERS}", **files},
    )
    assert ProjectIndex(FileView.of(tmp_path), "duckdb").columns(table) == expected
