"""Dataform projects. The marks are explained in `marked.py`."""

import pytest

from tests.unit.patching.folders import write
from tests.unit.patching.marked import check
from tidegate.code.embedded.text import text_of
from tidegate.code.files import FileView
from tidegate.code.sql_models import SqlModels

PROJECT = {
    "workflow_settings.yaml": "defaultProject: shop\ndefaultDataset: marts\nvars:\n  landing: raw",
    "definitions/source.sqlx": 'config { type: "declaration", schema: "raw", name: "orders" }',
    "includes/money.js": "const SINCE = '2020-01-01'\n"
    "function cents(column) {\n  return `${column} * 100`\n}\n"
    "const ids = () => { if (x) { return 'id' } }\nmodule.exports = { cents, ids, SINCE }",
    "includes/fixed.js": "module.exports = { net: `amount - 1` }",
}
USE = "select «amount|total as amount» from "
READ = USE + '${ref("orders")}'
MODELS = {
    "ref": 'config { type: "table", assertions: { nonNull: ["amount"] } }\n' + READ,
    "ref with a schema": USE + "${ref('raw', 'orders')}",
    "ref with a database": USE + '${ref("shop", "raw", "orders")}',
    "ref with an object": USE + '${ ref({schema: "raw", name: "orders"}) } as o',
    "ref with a variable": USE + '${ctx.ref(dataform.projectConfig.vars.landing, "orders")}',
    "resolve": USE + '${resolve("orders")}',
    "a literal name": USE + "`shop.raw.orders`",
    "a name from a constant": 'js { const from = "orders" }\n' + USE + "${ref(from)}",
    "a namesake": 'select amount from ${ref("archive", "orders")}',
    "comments and strings": "-- ${ref( it's\n" + READ + " where a = '}' and b > '${money.SINCE}'",
    "incremental": READ + "\n${when(incremental(), `where «amount|total» > "
    "(select max(amount) from ${self()})`)}",
    "branches that go together": "select id from ${when(incremental(), '(select id from')}\n"
    "${ref('orders')} where «amount|total» > 0 ${incremental() ? ')' : ''}",
    "operations": "pre_operations {\n"
    "  declare top default (select max(«amount|total») from ${ref('orders')})\n"
    "  ---\n  set top = 1\n}\nselect 1 as amount\n"
    "post_operations { delete from ${self()} where amount < 0 }",
    "a fragment": "js { const paid = `«amount|total» > 0` }\n"
    "select id from ${ref('orders')} where ${paid}",
    "an include's argument": "select ${money.cents('«amount|total»')} as cents from "
    "${ref('orders')}",
    "an include that cannot use the column": "select ${money.ids()} from ${ref('orders')}",
    "calls that cannot use the column": USE + "${ref('orders')} ${money.ids()}\n"
    "where ${money.ids()} > 0",
    "a call that may use the column": "select ‼${money.ids('amount')} from ${ref('orders')}",
    "a call that may end in a comma": "select ‼${money.ids()} amount from ${ref('orders')}",
    "a call of unknown code": "select ‼amount, ${package.ids()} from ${ref('orders')}",
    "a call that is given the table": "‼${package.latest(ref('orders'))}",
    "a list of columns": "js { const keys = ['id', '«amount|total»'] }\n"
    "select 1 as a from ${ref('orders')} group by ${keys}",
    "a test's input": "config { type: 'test', dataset: 'x' }\ninput \"orders\" {\n"
    " select 1 as ‼amount\n}\nselect 1 as amount",
    "an open bracket": "‼config {\n" + "select amount from ${ref('orders')}",
}
FILES = {
    "a declaration's columns": {
        "definitions/source.sqlx": 'config { type: "declaration", schema: "raw", name: "orders",\n'
        '  description: "amount", columns: { «amount|total»: "The amount" } }'
    },
    "the table's own assertions": {
        "definitions/source.sqlx": "",
        "definitions/orders.sqlx": 'config { schema: "raw", assertions: { nonNull: '
        '["«amount|total»"],\n'
        "  rowConditions: [\"«amount|total» > 0 or kind = 'amount'\"] } }\nselect 1 as total",
    },
    "a model in the default dataset": {
        "definitions/source.sqlx": "",
        "definitions/orders.sqlx": "config { type: 'view' }\nselect 1 as amount",
        "definitions/a.sqlx": "select amount from ${ref('orders')}",
    },
    "a star over a model": {
        "definitions/source.sqlx": "",
        "definitions/orders.sqlx": "config { schema: 'raw' }\nselect 1 as amount, 2 as id",
        "definitions/a.sqlx": "select «*|total as amount, id» from ${ref('orders')}",
    },
    "declarations in a loop": {
        "definitions/source.sqlx": "",
        "definitions/old.js": "['orders', 'b'].forEach(name => declare({ schema: "
        "'archive', name }))",
        "definitions/a.sqlx": "select amount from ${ref('orders')}",
    },
    "a JavaScript definition": {
        "definitions/a.js": "publish('a', { uniqueKey: ['amount'] }).query(ctx => `\n"
        + USE
        + "${ctx.ref('orders')}`)"
    },
    "JavaScript that hands the table on": {
        "definitions/a.js": "publish('a').query(ctx => other.sum(ctx.ref('orders'),\n ‼'amount'))"
    },
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model(tmp_path, name):
    check(tmp_path, PROJECT | {"definitions/sales.sqlx": MODELS[name]}, dialect="bigquery")


@pytest.mark.parametrize("name", FILES)
def test_other_definitions(tmp_path, name):
    check(tmp_path, PROJECT | FILES[name], dialect=None)


def test_a_column_in_an_include_is_given_back_at_the_table(tmp_path):
    table = "«|(select * except (total), total as amount from »${ref('orders')}«|) as orders»"
    files = PROJECT | {"definitions/a.sqlx": "select ${fixed.net} as net from " + table}
    assert check(tmp_path, files).builds == ("marts.a",)


@pytest.mark.parametrize("change", [{"drops": ["amount"]}, {"retypes": ["amount:string"]}])
def test_other_changes_are_handed_over(tmp_path, change):
    files = {
        "definitions/a.sqlx": "select id,\n‼amount from ${ref('orders')}",
        "definitions/b.sqlx": "select id from ${ref('orders')}",
    }
    check(tmp_path, PROJECT | files, renames=(), **change)


def test_a_model_gives_its_name_and_queries(tmp_path):
    text = "config { type: 'incremental' }\n"
    text += "select id from ${ref('orders')} ${when(incremental(), 'limit 1')}"
    write(tmp_path, PROJECT | {"definitions/a.sqlx": text})
    model = SqlModels(FileView.of(tmp_path)).read(tmp_path / "definitions/a.sqlx")
    query = "select id from `raw.orders`"
    assert (model.name, model.dialect) == (("marts", "a"), "bigquery")
    assert [text_of(each).strip() for each in model.queries] == [query, f"{query} limit 1"]
