"""The model that builds the changed table: its own YAML, config, hooks and reads of `this`."""

import pytest

from tests.unit.patching.folders import ORDERS, findings, patch, patched, project

OLD, NEW = "select 1 as amount", "select 1 as total"
HOOK = "delete from {{ this }} where amount < 0"
LATER_ROWS = "{% if is_incremental() %} where 1 > (select max(amount) from {{ this }}){% endif %}"


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("models/sales.sql", "{{ config(unique_key=['id', 'amount']) }} «"),
        ("models/sales.sql", f"{{{{ config(post_hook='{HOOK}') }}}} «"),
        ("models/sales.sql", "«" + LATER_ROWS),
        ("models/m.yml", f"models: [{{name: sales, config: {{post_hook: ['{HOOK}']}}}}]"),
        ("dbt_project.yml", f"name: shop\nmodels:\n  shop:\n    +post-hook: {HOOK}"),
    ],
)
def test_its_uses_of_its_own_table_break_once_it_has_changed(tmp_path, path, text):
    for query, expected in ((OLD, []), (NEW, [path])):
        project(tmp_path, {"models/sales.sql": query, path: text.replace("«", query)})
        assert [found for found, _, _ in findings(tmp_path, table="sales")] == expected


def test_a_model_that_has_yet_to_change_is_remarked_on(tmp_path):
    [remark] = patch(project(tmp_path, {"models/sales.sql": OLD}), table="sales").remarks
    assert "sales still builds amount" in remark
    assert patch(project(tmp_path, {"models/sales.sql": NEW}), table="sales").remarks == ()


def test_another_models_hook_is_not_its_own(tmp_path):
    entry = f"models: [{{name: other, config: {{post_hook: '{HOOK}'}}}}]"
    project(tmp_path, {"models/sales.sql": NEW, "models/other.sql": OLD, "models/m.yml": entry})
    assert patched(tmp_path, table="sales") == {}


@pytest.mark.parametrize(
    ("select", "has_changed"),
    [
        ("* exclude (amount), amount as total", True),
        ("* rename (amount as total)", True),
        ("*, amount as total", False),
        ("* exclude (amount), -amount as amount, 1 as total", False),
    ],
)
def test_a_star_over_unknown_columns_may_leave_the_old_one_out(tmp_path, select, has_changed):
    files = {
        "models/sales.sql": f"select {select} from {ORDERS}",
        "models/m.yml": "models: [{name: sales, columns: [{name: amount}]}]",
    }
    assert bool(patched(project(tmp_path, files), table="sales")) == has_changed
