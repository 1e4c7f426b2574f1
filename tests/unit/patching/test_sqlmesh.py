"""SQLMesh projects. The marks are explained in `marked.py`."""

import pytest

from tests.unit.patching.folders import write
from tests.unit.patching.marked import check
from tidegate.code.embedded.text import text_of
from tidegate.code.files import FileView
from tidegate.code.sql_models import SqlModels

PROJECT = {
    "config.yaml": "model_defaults:\n  dialect: duckdb\nvariables:\n  landing: raw\n  old: archive",
    "macros/cents.py": "@macro()\ndef cents(evaluator, column):\n    return column * 100\n",
    "macros/net.py": "@macro()\ndef net(evaluator):\n    return 'amount - 1'\n",
}
HEADER = (
    "/* Sales; by day */\nMODEL (\n  name marts.sales,\n"
    "  kind INCREMENTAL_BY_TIME_RANGE (time_column day),\n"
    "  audits (not_null(columns := (amount))),\n);\n"
)
USE = "select «amount|total as amount» from "
MODELS = {
    "times": USE + "raw.orders where day between @start_date and @end_date and x = '@a'",
    "a cast keeps its name": "select id::int, «amount::int|total::int as amount» from raw.orders",
    "a variable for the schema": USE + "@landing.orders",
    "a variable in braces": USE + "@{landing}.orders",
    "a variable for another schema": "select amount from @{old}.orders",
    "a local variable": "@DEF(paid, «amount|total» > 0);\nselect id from raw.orders where @paid",
    "a condition": "select id from raw.orders where @IF(@gateway = 'a', «amount|total» > 0, true)",
    "a clause": "select id from raw.orders @WHERE(@on) «amount|total» > @VAR('least', 0)",
    "a built-in macro": "select @SAFE_DIV(«amount|total», 2) as half from raw.orders",
    "a macro of the project": "select @cents(«amount|total») as cents from raw.orders",
    "a macro that names the column": "select ‼@net() as net from raw.orders",
    "a macro that may name its output": "select ‼@cents(amount) from raw.orders",
    "a macro that is given the table": "‼@DEDUPLICATE(raw.orders, [id], ['day desc'])",
    "a macro in a CTE": "with a as (‼@latest(raw.orders)) select amount from a",
    "a macro for another column": "select @cents(id), «amount|total as amount» from raw.orders",
    "a star": "select ‼@STAR(raw.orders) from raw.orders",
    "a loop over other columns": "select @EACH([a, b], c -> sum(c) as sum_@c) from raw.orders",
    "statements around the query": "create table t as select «amount|total as amount» "
    "from raw.orders;\n"
    "select amount from t;\n"
    "@IF(@runtime_stage = 'evaluating', delete from @this_model where amount < 0);\n"
    "ON_VIRTUAL_UPDATE_BEGIN;\ngrant select on @this_model to a;\nON_VIRTUAL_UPDATE_END;",
    "Jinja": "JINJA_QUERY_BEGIN;\n" + USE + "raw.orders where day > '{{ start_ds }}'\n"
    "{% if x %} and «amount|total» > 0 {% endif %};\nJINJA_END;",
    "an audit beside it": "select 1 as amount;\nAUDIT (name a);\n"
    "select * from @this_model where amount < 0",
}
AUDIT = "AUDIT (name positive);\nselect 1 from @this_model where {} < 0"
AUDITED = "MODEL (name {}, audits (positive));\nselect 1 as id"
FILES = {
    "an audit of the table": {
        "models/a.sql": AUDITED.format("raw.orders"),
        "audits/a.sql": AUDIT.format("«amount|total»"),
    },
    "an audit that another table shares": {
        "models/a.sql": AUDITED.format("raw.orders"),
        "models/b.sql": AUDITED.format("raw.refunds"),
        "audits/a.sql": AUDIT.format("‼amount"),
    },
    "an audit of another table": {
        "models/b.sql": AUDITED.format("raw.refunds"),
        "audits/a.sql": AUDIT.format("amount"),
    },
    "a variable in config.py": {
        "config.py": 'config = Config(variables={"zone": "raw", "n": 1})',
        "models/a.sql": HEADER + USE + "@zone.orders",
    },
    "an audit": {
        "audits/a.sql": "AUDIT (name a);\nselect id from raw.orders where «amount|total» < 0"
    },
    "the header's dialect": {
        "models/a.sql": f"MODEL (name a.b, dialect bigquery);\n{USE}`raw.orders`"
    },
    "blueprints": {
        "models/a.sql": "MODEL (name @s.sums, blueprints ((s := raw), (s := old)));\n"
        "select id from @s.orders where ‼amount > 0"
    },
    "the table's own header": {
        "models/a.sql": "MODEL (name raw.orders, grain «amount|total», description 'amount',\n"
        "  audits (not_null(columns := (id, «amount|total»))));\nselect 1 as total"
    },
    "external models": {
        "external_models.yaml": '- name: \'"db"."raw"."orders"\'\n  columns:\n'
        "    «amount|total»: INT\n"
        "- name: raw.refunds\n  columns:\n    amount: INT\n"
    },
    "unit tests": {
        "tests/test_a.yaml": "test_a:\n  model: marts.sales\n  inputs:\n    raw.orders:\n"
        "      rows:\n"
        "        - «amount|total»: 1\n    raw.refunds:\n      - amount: 1\n"
        "  outputs:\n    query:\n      - amount: 1\n"
    },
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model(tmp_path, name):
    check(tmp_path, PROJECT | {"models/sales.sql": HEADER + MODELS[name]}, dialect=None)


@pytest.mark.parametrize("name", FILES)
def test_other_files(tmp_path, name):
    check(tmp_path, PROJECT | FILES[name])


@pytest.mark.parametrize("change", [{"drops": ["amount"]}, {"retypes": ["amount:text"]}])
def test_other_changes_are_handed_over(tmp_path, change):
    files = {"models/a.sql": HEADER + "select id,\n‼amount from raw.orders where day > @end_ds"}
    assert check(tmp_path, PROJECT | files, renames=(), **change).builds == ("marts.sales",)


def test_a_model_gives_its_name_and_query(tmp_path):
    write(
        tmp_path, PROJECT | {"models/a.sql": HEADER + "set x = 1;\nselect id from @landing.orders;"}
    )
    model = SqlModels(FileView.of(tmp_path)).read(tmp_path / "models/a.sql")
    assert (model.name, model.dialect) == (("marts", "sales"), "duckdb")
    assert [text_of(each) for each in model.queries] == ["select id from raw.orders"]
