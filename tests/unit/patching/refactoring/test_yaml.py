"""dbt's YAML, fixtures and doc blocks follow a rename."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.unit.patching.refactoring.projects import model, models, refactor, refactored, with_refs

KEPT = "{{ config(materialized='incremental') }} select id, amount, status from @base"
PASSED = "select id, amount, status from @base"
POSITIVE = "{% test positive(model) %} select * from {{ model }} where amount < 0 {% endtest %}"
ANCHORS = """\
models:
  - name: a
    columns: &columns
      - name: id
      - &amount
        name: amount  # in dollars
        data_tests: [not_null]

  - name: kept
    columns: *columns
  - name: other
    columns:
      - *amount
  - name: rich
    columns:
      - <<: *amount
        description: More.
"""
VERSIONS = """\
models:
  - name: v
    data_tests:
      - unique: {arguments: {column_name: amount}}
    columns:
      - name: amount
        data_tests:
          - not_null: {config: {where: amount > 0}}
    versions:
      - v: 1
      - v: 2
"""
UNIT_TESTS = """\
unit_tests:
  - name: passes
    model: a
    given:
      - {input: ref('base'), format: csv, fixture: rows}
    expect:
      format: sql
      rows: select * from (values (1, 2.0::double, 'x')) as t(id, amount, status)
  - name: keeps
    model: kept
    overrides: {macros: {is_incremental: false}}
    given:
      - input: ref('base')
        rows: [{id: 1, amount: 2, status: x}]
    expect: {format: csv, fixture: rows}
"""
FIXTURE = {"models/unit.yml": UNIT_TESTS, "tests/fixtures/rows.csv": "id,amount,status\n1,2,x\n"}
SETTINGS = """\
name: shop
profile: shop
models:
  shop:
    +materialized: table
    marts:
      +cluster_by: [amount]
    own:
      +partition_by: amount
      +post-hook:
        - "comment on column {{ this }}.amount is 'The amount'"
        - >
          create or replace table audit as
          select sum(amount) as amount from {{ this }}
    hooked:
      +post-hook: "delete from {{ this }} where amount < 0"
"""
IN_FOLDERS = {
    "dbt_project.yml": SETTINGS,
    "models/marts/m1.sql": "select amount from {{ ref('base') }}",
    "models/marts/m2.sql": "select 1 as amount",
    "models/own/o.sql": "select amount from {{ ref('base') }}",
    "models/hooked/h1.sql": "select amount from {{ ref('base') }}",
    "models/hooked/h2.sql": "select 1 as amount",
}
SNAPSHOT = """\
snapshots:
  - name: history
    relation: ref('a')
    config: {unique_key: id, strategy: check, check_cols: [amount]}
"""


def read(folder, path):
    return (folder / path).read_text()


def entries(folder, path="models/s.yml"):
    return {each["name"]: each for each in yaml.safe_load(read(folder, path))["models"]}


def under_test(name, test):
    return {"models/s.yml": f"models:\n  - name: {name}\n    data_tests:\n      - {test}\n"}


def test_an_alias_is_written_out_where_its_table_differs(tmp_path):
    files = {"models/s.yml": ANCHORS}
    refactored(models(tmp_path, files, a=PASSED, kept=KEPT, rich="select 1 as amount"))
    last = {name: each["columns"][-1]["name"] for name, each in entries(tmp_path).items()}
    assert last == {"a": "total", "kept": "amount", "other": "amount", "rich": "amount"}
    assert read(tmp_path, "models/s.yml").count("# in dollars") == 4


def test_a_changed_version_gets_its_own_column_and_tests(tmp_path):
    refactored(models(tmp_path, {"models/s.yml": VERSIONS}, v_v1="select 1 as amount", v_v2=PASSED))
    assert read(tmp_path, "models/s.yml").startswith(VERSIONS)
    own = entries(tmp_path)["v"]["versions"][1]
    assert own["columns"][0] == {"include": "all", "exclude": ["amount"]}
    assert "amount" not in str([own["columns"][1], own["data_tests"]])


def test_a_fixture_that_also_mocks_a_boundary_is_copied(tmp_path):
    refactored(models(tmp_path, FIXTURE, a=PASSED, kept=KEPT))
    assert read(tmp_path, "tests/fixtures/rows.csv").startswith("id,amount")
    assert read(tmp_path, "tests/fixtures/rows_base.csv").startswith("id,total")
    expected = UNIT_TESTS.replace("amount", "total").replace("rows}", "rows_base}", 1)
    assert read(tmp_path, "models/unit.yml") == expected


def test_inherited_settings_are_edited_overridden_or_a_boundary(tmp_path):
    report = refactored(models(tmp_path, IN_FOLDERS))
    expected = SETTINGS.replace("by: amount", "by: total").replace("}.amount", "}.total")
    assert read(tmp_path, "dbt_project.yml") == expected.replace("sum(amount)", "sum(total)")
    assert model(tmp_path, "marts/m1").startswith("{{ config(cluster_by=['total']) }}\n")
    assert [each.name for each in report.boundaries] == ["h1"]


@pytest.mark.parametrize(
    ("tested", "other", "alias", "columns"),
    [
        ("base", "a", "", None),
        ("a", "kept", "amount as total", ["id", "total", "status"]),
        ("kept", "a", "total as amount", ["id", "amount", "status"]),
    ],
)
def test_a_compared_table_gets_the_tested_ones_names(tmp_path, tested, other, alias, columns):
    files = under_test(tested, f"dbt_utils.equality:\n          compare_model: ref('{other}')")
    refactored(models(tmp_path, files, a=PASSED, kept=KEPT))
    arguments = entries(tmp_path)[tested]["data_tests"][0]["dbt_utils.equality"]
    query = f"(select *, {alias} from {{{{ ref('{other}') }}}}) as compared"
    assert arguments["compare_model"] == (query if alias else f"ref('{other}')")
    assert arguments.get("compare_columns") == columns


def test_a_column_that_is_left_out_of_a_comparison_is_so_by_both_names(tmp_path):
    test = "equality: {compare_model: \"ref('other')\", exclude_columns: [amount]}"
    refactored(models(tmp_path, under_test("base", test)))
    assert test.replace("[", "[total, ") in read(tmp_path, "models/s.yml")


def test_a_comparison_leaves_out_one_renamed_column_and_compares_another(tmp_path):
    test = "equality: {compare_model: \"ref('kept')\", exclude_columns: [amount]}"
    models(tmp_path, under_test("base", test), kept=KEPT)
    refactored(tmp_path, renames=("amount:total", "status:state"))
    assert "compare_columns: [id, state]}" in read(tmp_path, "models/s.yml")


def test_a_comparison_loses_its_alias_once_both_tables_are_renamed(tmp_path):
    test = "equality: {compare_model: \"ref('other')\", compare_columns: [amount]}"
    refactored(models(tmp_path, under_test("base", test)))
    refactored(tmp_path, table="other")
    expected = under_test("base", test.replace("amount", "total"))
    assert read(tmp_path, "models/s.yml") == expected["models/s.yml"]


@pytest.mark.parametrize(
    "target",
    [
        "to: \"ref('base')\", to_columns: [%s]",
        "expression: '{{ target.schema }}.base (%s)'",
        "expression: \"{{ ref('base') }} (%s)\"",
    ],
)
def test_a_foreign_key_follows_the_table_that_it_points_to(tmp_path, target):
    key = f"{{type: foreign_key, columns: [amount], {target}}}"
    listed = f"models:\n- name: other\n  constraints: [{key}]\n"
    refactored(models(tmp_path, {"models/s.yml": listed % "amount"}))
    assert read(tmp_path, "models/s.yml") == listed % "total"


def test_a_generic_test_follows_a_table_that_it_calls(tmp_path):
    macro = "{%% test t(model) %%} select * from {{ model }} where x in (select %s from @a)"
    macro += " {%% endtest %%}"
    refactored(models(tmp_path, {"macros/t.sql": with_refs(macro % "amount")}, a=PASSED))
    assert read(tmp_path, "macros/t.sql") == with_refs(macro % "total as amount")


def test_an_own_generic_test_follows_if_all_its_tables_do(tmp_path):
    refactored(
        models(tmp_path, {"macros/t.sql": POSITIVE, **under_test("a", "positive")}, a=PASSED)
    )
    assert read(tmp_path, "macros/t.sql") == POSITIVE.replace("amount", "total")


def test_an_own_generic_test_that_others_need_is_a_boundary(tmp_path):
    tested = "models:\n- {name: a, tests: [positive]}\n- {name: other, tests: [positive]}\n"
    models(tmp_path, {"macros/t.sql": POSITIVE, "models/s.yml": tested}, a=PASSED)
    assert [each.path for each in refactor(tmp_path, table="other").manual] == ["macros/t.sql"]
    assert [each.name for each in refactored(tmp_path).boundaries] == ["a"]


def test_an_argument_is_a_column_only_outside_quotes(tmp_path):
    macro = "{% test t(model, x, y) %} from {{ model }} where {{ x }} = '{{ y }}' {% endtest %}"
    files = {"macros/t.sql": macro, **under_test("base", "t: {x: amount, y: amount}")}
    refactored(models(tmp_path, files))
    assert "{x: total, y: amount}" in read(tmp_path, "models/s.yml")


def test_a_snapshot_in_yaml_is_a_boundary(tmp_path):
    report = refactored(models(tmp_path, {"snapshots/s.yml": SNAPSHOT}, a=PASSED))
    assert [(each.name, each.kind) for each in report.boundaries] == [("history", "history")]
    assert read(tmp_path, "snapshots/s.yml") == SNAPSHOT.replace("'a'", "'history_input'")


def test_a_doc_block_follows_if_only_renamed_columns_use_it(tmp_path):
    used = {"base": "base_amount", "a": "amount", "other": "amount"}
    listed = "models:\n" + "".join(
        f"- name: {name}\n  columns:\n  - name: amount\n    description: '{{{{ doc(\"{e}\") }}}}'\n"
        for name, e in used.items()
    )
    blocks = "{% docs base_amount %}A{% enddocs %}\n{% docs amount %}B{% enddocs %}\n"
    report = refactored(models(tmp_path, {"models/s.yml": listed, "models/d.md": blocks}, a=PASSED))
    assert read(tmp_path, "models/d.md") == blocks.replace("base_amount", "base_total")
    assert 'doc("base_total")' in read(tmp_path, "models/s.yml")
    assert not report.notes


def test_prose_about_a_changed_table_is_noted(tmp_path):
    files = {
        "models/s.yml": "models:\n- name: base\n  description: Has the `amount`.\n",
        "models/t.yml": "models:\n- name: other\n  description: Has the `amount`.\n",
        "README.md": "# other\n`amount`\n# base\nA large amount.\nSee `amount`.\n",
        "etc/diagram.txt": "Table base {\n  amount int\n}\n",
    }
    report = refactored(models(tmp_path, files, a=f"-- base.amount is net\n{PASSED}"))
    noted = {(each.path, each.line) for each in report.notes}
    assert noted == {
        ("models/s.yml", 3),
        ("README.md", 5),
        ("etc/diagram.txt", 2),
        ("models/a.sql", 1),
    }


@pytest.mark.slow
def test_dbt_builds_before_and_after(tmp_path):
    profile = {"target": "t", "outputs": {"t": {"type": "duckdb", "path": "shop.duckdb"}}}
    files = (
        IN_FOLDERS
        | FIXTURE
        | {
            "profiles.yml": yaml.dump({"shop": profile}),
            "models/s.yml": ANCHORS,
            "models/v.yml": VERSIONS,
            "snapshots/s.yml": SNAPSHOT,
        }
    )
    base = "select 1 as id, 5::double as amount, 'x' as status"
    one = "select 1 as amount"
    models(tmp_path, files, base=base, a=PASSED, kept=KEPT, rich=one, v_v1=one, v_v2=PASSED)

    def build():
        dbt = Path(sys.executable).with_name("dbt")
        command = [dbt, "build", "--no-send-anonymous-usage-stats"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout

    build()
    refactored(tmp_path)
    build()
