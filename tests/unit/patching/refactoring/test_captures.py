"""A name that only looks like the renamed column, or like its table, keeps its meaning."""

import pytest

from tests.unit.patching.refactoring.projects import model, models, refactor, refactored

PASSES = "select id, amount, status from @base"
CAPTURED = "select amount * 2 as total from @middle"


def with_hook(hook):
    return f"{{{{ config(post_hook='{hook}') }}}}\n{PASSES}"


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("alias='stored'", "select stored.total * 2 as total from @middle"),
        ("materialized='ephemeral'", "select middle.total * 2 as total from @middle as middle"),
    ],
)
def test_a_qualifier_is_one_that_dbts_sql_has(tmp_path, config, expected):
    models(tmp_path, middle=f"{{{{ config({config}) }}}}{PASSES}", mart=CAPTURED)

    refactored(tmp_path)
    assert model(tmp_path, "mart") == expected


def test_a_column_that_is_qualified_by_a_models_alias_follows(tmp_path):
    middle = "{{ config(alias='stored') }}" + PASSES
    models(tmp_path, middle=middle, mart="select stored.amount from @middle")

    refactored(tmp_path)
    assert model(tmp_path, "mart") == "select stored.total from @middle"


def test_a_hooks_values_stay(tmp_path):
    hook = r"update {{ this }} set %s = 0 where status = \'amount\'"
    models(tmp_path, mart=with_hook(hook % "amount"))

    refactored(tmp_path)
    assert hook % "total" in model(tmp_path, "mart")


@pytest.mark.parametrize(
    "hook",
    [
        "insert into audit (amount) select sum(amount) from {{ this }}",
        "alter table {{ this }} add foreign key (amount) references prices (amount)",
        "update audit set amount = 0",
    ],
)
def test_a_hook_keeps_the_column_of_another_table(tmp_path, hook):
    models(tmp_path, mart=with_hook(hook))

    refactored(tmp_path)
    assert hook in model(tmp_path, "mart")
    assert ("total as amount" in model(tmp_path, "mart")) == ("this" in hook)


def test_one_changed_table_does_not_capture_the_column_of_another(tmp_path):
    query = "select (select max(amount) from %s b where to_json(b) is not null) m from @base a"
    models(tmp_path, middle=PASSES, mart=query % "@middle")

    refactored(tmp_path)
    assert model(tmp_path, "mart") == query % "(select * rename (total as amount) from @middle)"


def test_a_test_and_a_hook_of_the_run_are_no_boundaries(tmp_path):
    hook = "on-run-end: \"select id from {{ ref('base') }} where amount > 0\"\n"
    files = {
        "dbt_project.yml": "name: shop\n" + hook,
        "tests/rows.sql": "select to_json(b) from {{ ref('base') }} b where amount < 0",
    }
    report = refactor(models(tmp_path, files))

    assert {each.path for each in report.patched} >= set(files)
    assert report.boundaries == ()


def test_a_model_with_an_alias_is_known_without_its_database(tmp_path):
    query = "select %s from {{ ref('middle').include(database=False) }}"
    models(tmp_path, middle="{{ config(alias='stored') }}" + PASSES, mart=query % "amount")

    refactored(tmp_path)
    assert model(tmp_path, "mart") == query % "total"
