"""Settings of other tools. The marks are explained in `marked.py`."""

import pytest

from tests.unit.patching.folders import findings, write
from tests.unit.patching.marked import check

TIED = {
    "checks under a heading": "checks for orders:\n  - ‼missing_count(amount) = 0\n"
    "checks for refunds:\n  - missing_count(amount) = 0",
    "a check as a key": "checks for raw.orders:\n  - ‼max(amount) < 9:\n"
    "      name: Keeps amount low",
    "a contract": "schema:\n  - name: orders\n    physicalName: raw.orders\n    properties:\n"
    "      - ‼name: amount\n  - name: refunds\n    properties:\n      - name: amount",
    "models by key": "models:\n  orders:\n    fields:\n      ‼amount: {type: int}\n"
    "  refunds:\n    fields:\n      amount: {type: int}",
    "a semantic layer": "cubes:\n  - name: sales\n    sql_table: raw.orders\n    measures:\n"
    "      - name: revenue\n        ‼sql: '{CUBE}.amount'",
    "a stream": "streams:\n  raw.orders:\n    ‼update_key: amount\n  raw.refunds:\n"
    "    update_key: amount",
    "a mapping that points to the table": "streams:\n  - stream: {name: orders, namespace: raw}\n"
    "    config:\n      ‼cursorField: [amount]\n  - stream: {name: refunds}\n    config:\n"
    "      cursorField: [amount]",
    "a selection": "select:\n  - ‼raw-orders.amount\n  - raw-refunds.amount",
    "a dataset": "table_name: orders\nschema: raw\ncolumns:\n  - ‼column_name: amount\n"
    "metrics:\n  - ‼expression: SUM(amount)\n    verbose_name: amount",
    "a path as a list": "query:\n  aggregation:\n    - - sum\n      - - shop\n        - raw\n"
    "        - orders\n        - ‼amount",
    "table and column in one word": "tableName: orders\nmetricQuery:\n  dimensions:\n"
    "    - ‼orders_amount",
    "a format of its own": "jobs:\n  - entity: orders\n    ‼scrub: [amount]\n"
    "  - entity: refunds\n    scrub: [amount]",
    "a list under the name": "hide:\n  orders:\n    - ‼amount\n  refunds:\n    - amount",
    "a check across tables": "checks for refunds:\n  - ‼values in (x) exist in orders (amount)",
    "a label": "name: orders_suite\nexpectations:\n  - ‼column: amount",
    "a second document": "table: refunds\nkey: amount\n---\ntable: orders\n‼key: amount",
    "an anchor": "common: &c\n  - ‼amount\nloads:\n  - table: orders\n    columns: *c",
    "a template": "table: {{ env }}.orders\n{% if x %}\n‼key: amount\n{% endif %}",
    "a query": "sql: |\n  select id,\n    ‼amount\n  from raw.orders\ny: amount",
    "a star": "sql: ‼select * from raw.orders",
    "a command": 'steps:\n  - run: ‼psql -c "select amount from raw.orders"',
    "a damaged file": "checks for orders:\n  - ‼amount: [\n",
    "a bare name with no sign of a column": "services:\n  orders:\n    environment:\n"
    "      †amount: 3",
}
UNTIED = {
    "prose": "fields:\n  - name: amount\n    description: Copied from orders each night.",
    "a query in prose": "fields:\n  - name: amount\n    description: select amount from raw.orders",
    "the column in prose": "table: raw.orders\ntitle: amount\nwhy: Shows the amount by day\n"
    "# amount",
    "a namesake": "table: archive.orders\nkey: amount",
    "a namesake by its schema": "schema: archive\ntables:\n  - name: orders\n    columns: [amount]",
    "a namesake by its key": "raw:\n  refunds: [id]\narchive:\n  orders: [amount]",
    "only called like it": "name: orders\nsql_table: marts.sales\ndimensions: [amount]",
    "lineage": "name: sales\ndepends_on: [raw.orders]\ncolumns: [amount]",
    "a foreign key": "table: refunds\ncolumns:\n  - name: amount\n"
    "    references: {table: orders, column: id}",
    "a namesake by its server": "servers: {a: {schema: old}}\nmodels: {orders: {fields: [amount]}}",
    "prose in lower case": "table: raw.orders\ncolumns:\n  id: the amount of things",
    "a route": "paths:\n  /orders:\n    parameters:\n      - name: amount",
    "a class": "schemas:\n  Orders:\n    properties:\n      amount: {type: number}",
    "a repaired query": "sql: select total as amount from raw.orders\ny: amount",
    "another table's query": "a: select id from raw.orders\nb: select amount from raw.refunds",
    "a field that follows": "sql_table: raw.orders\ndimensions:\n  - name: amount\n    sql: total",
    "a field of a struct": "table: raw.orders\nfields:\n  - name: tax\n    type: RECORD\n"
    "    fields:\n      - name: amount",
    "a smoke test of the table": "table: raw.orders\nhook: select * from raw.orders limit 1",
}
LISTING = "fields:\n- name: {}\n  type: INTEGER\n  description: The amount.\n"
LOAD = "{}\ndestination_table: {}\nschema_" + LISTING
UUID = "11111111-aaaa-bbbb-cccc-111111111111"
FILES = {
    "JSON": {
        "a.json": '{\n\t"meta": {"data_asset_name": "orders"},\n\t"expectations": [\n'
        '\t\t{‼"kwargs": {"column": "amount"}}]}'
    },
    "a query in JSON": {
        "a.json": '{"panels": [{"title": "amount",\n‼"rawSql": "SELECT\\n'
        ' \\"amount\\" FROM raw.orders WHERE $__timeFilter(day)"}]}'
    },
    "TOML": {
        "a.toml": '[[load]]\ntable = "orders"\n‼cursor = "amount"\n[[load]]\n'
        'table = "refunds"\ncursor = "amount"'
    },
    "TOML sections": {
        "a.toml": '[tables.orders]\n‼keep = ["id", "amount"]\n[tables.refunds]\nkeep = ["amount"]'
    },
    "INI": {
        "a.ini": "[one]\ntable = raw.orders\n‼keep = id, amount\n[two]\ntable = x\nkeep = amount"
    },
    "Terraform": {
        "a.tf": 'resource "a_table" "one" {\n  dataset_id = a_dataset.raw.id\n'
        '  table_id = "orders"\n'
        '  schema = <<EOF\n[{‼"name": "amount"},\n{"name": "id", "description": "amount"}]\n'
        "EOF\n}\n"
        'resource "a_table" "two" {\n  table_id = "refunds"\n  clustering = ["amount"]\n}'
    },
    "XML": {
        "a.xml": '<m>\n<class table="orders">\n<property ‼column="amount"/></class>\n'
        '<class table="x">\n<property column="amount"/></class></m>'
    },
    "a query in XML": {
        "a.xml": "<select>select id from raw.orders\n<if>‼where amount > 0</if></select>"
    },
    "the table's folder": {
        "raw/orders/metadata.yaml": "partition:\n  field: «amount|total»\n"
        "clustering: {fields: [id, «amount|total»]}",
        "raw/orders/metadata.yml": "checks:\n  ‼field: amount",
        "raw/orders/export.yaml": "partition:\n  ‼field: amount",
    },
    "the table's file": {"expectations/orders.json": '{"expectations": [{‼"column": "amount"}]}'},
    "a list of its columns": {"sql/raw/orders/schema.yaml": LISTING.format("«amount|total»")},
    "a list with both names": {
        "raw/orders/schema.yaml": LISTING.format("‼amount") + "- name: total"
    },
    "a list that may be its": {"schemas/orders.json": '[{‼"name": "amount", "type": "INT64"}]'},
    "a namesake's folder": {"old/orders/schema.yaml": LISTING.format("amount"), "raw/x/a.yaml": ""},
    "a test's rows": {
        "tests/one/shop.raw.orders.yaml": "- id: 1\n  «amount|total»: 2",
        "tests/two/raw.orders.ndjson": '{"«amount|total»": 1}\n{"«amount|total»": 2}\n',
        "tests/three/raw.orders.yaml": "- &base\n  «amount|total»: 2\n- <<: *base\n  id: 2",
        "tests/one/shop.old.orders.yaml": "- amount: 2",
    },
    "what a test expects": {"tests/expected/raw/orders/schema.yaml": LISTING.format("†amount")},
    "the schema of its load": {
        "csv.yml": LOAD.format("format: CSV", "raw.orders", "«amount|total»"),
        "external.yml": LOAD.format("task: CreateExternalTable", "raw.orders", "«amount|total»"),
        "by_name.yml": LOAD.format("format: JSON", "raw.orders", "‼amount"),
        "to_a_folder.yml": LOAD.format("format: CSV", "gs://lake/raw/orders/", "‼amount"),
        "source.yml": "source_table: raw.orders\nschema_" + LISTING.format("‼amount"),
    },
    "a schema that two loads share": {
        "a.yml": "- {format: CSV, destination: raw.orders, schema: &s [{‼name: amount, type: INT}]}"
        "\n- {format: CSV, destination: raw.refunds, schema: *s}"
    },
    "other lists in its folder": {
        "raw/orders/source_schema.yaml": LISTING.format("‼amount"),
        "raw/orders.v1.yaml": LISTING.format("‼amount"),
        "tests/raw/orders/response.json": '[{‼"amount": 1}]',
        "tests/raw/orders.json": '[{‼"amount": 1}]',
    },
    "a model made from it": {
        "external_models.yaml": "- name: raw.b\n  source: raw.orders\n  columns: {‼amount: int}"
    },
    "a schema in another file": {
        "a.tf": 'resource "t" "a" {\n  table_id = "orders"\n  schema = file("${m}/x/a.json")\n}\n'
        'resource "t" "b" {\n  table_id = "refunds"\n  schema = file("${m}/x/b.json")\n}',
        "x/a.json": '[{‼"name": "amount", "type": "INT64"}]',
        "x/b.json": '[{"name": "amount", "type": "INT64"}]',
    },
    "checks in another file": {
        "run.yml": "validations:\n- request: {asset_name: raw.orders}\n  suite_name: sales",
        "suites/sales.json": '{"expectations": [{‼"column": "amount"}]}',
        "suites/other.json": '{"expectations": [{"column": "amount"}]}',
    },
    "a chart of its dataset": {
        "dataset.yaml": f"table_name: orders\nuuid: {UUID}",
        "chart.yaml": f"dataset_uuid: {UUID}\nparams:\n  ‼groupby: [amount]",
        "other.yaml": f"dataset_uuid: {UUID.replace('1', '2')}\nparams:\n  groupby: [amount]",
    },
    "a documentation site's data": {"docs/a.json": '[{"model": "orders", †"column": "amount"}]'},
    "data": {"data/orders.json": '[{"amount": 1}]', "raw/orders.json": '[{"amount": 1}]'},
    "a generated file": {
        "a.yaml": "# Generated by a tool. Do not edit.\ntable: orders\n†key: amount"
    },
}


@pytest.mark.parametrize("name", [*TIED, *UNTIED])
def test_yaml(tmp_path, name):
    check(tmp_path, {"settings.yaml": (TIED | UNTIED)[name]})


@pytest.mark.parametrize("name", FILES)
def test_other_syntaxes_and_paths(tmp_path, name):
    check(tmp_path, FILES[name])


def test_a_column_that_is_called_like_a_key(tmp_path):
    text = "table: orders\ncolumns:\n  - name: id\n    type: date\n  - ‼name: {}\n"
    for column in ("name", "type", "date"):
        check(tmp_path, {"a.yaml": text.format(column)}, renames=[f"{column}:other"])


def test_the_schema_of_another_database_is_not_edited(tmp_path):
    files = {
        "shop/raw/orders/schema.yaml": LISTING.format("«amount|total»"),
        "old/raw/orders/schema.yaml": LISTING.format("‼amount"),
        "load.yml": LOAD.format("format: CSV", "old.raw.orders", "‼amount"),
    }
    check(tmp_path, files, table="shop.raw.orders")


def test_a_drop_and_a_retype(tmp_path):
    files = {"raw/orders/schema.yaml": LISTING.format("‼amount")}
    check(tmp_path, files, renames=(), drops=["amount"])
    check(tmp_path, files, renames=(), retypes=["amount:text"])
    files = {"raw/orders/schema.yaml": LISTING.format("amount")}
    check(tmp_path, files, renames=(), retypes=["amount:integer"])


def test_aliases_that_multiply_are_not_followed(tmp_path):
    check(tmp_path, {"a.yaml": "table: raw.orders\n‼key: amount\nloop: &a [*a]"})


def test_one_file_can_be_the_path(tmp_path):
    write(tmp_path, {"a.yaml": "table: orders\nkey: amount"})
    assert [each[:2] for each in findings(tmp_path / "a.yaml")] == [("a.yaml", 2)]
