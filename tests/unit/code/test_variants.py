"""Every branch that can run is rendered, and no other counts."""

import pytest

from tests.unit.code.templates import renderings, texts
from tests.unit.patching.folders import ORDERS, patched, project

WINDOW = """{% macro window(days=none) -%}
{% if not days or target.name == 'live' %}0
{% else %}{{ modules.datetime.timedelta(days=days).days }}{% endif %}
{%- endmacro %}"""
BY_ADAPTER = "select {% if target.type == 'fabric' %}{{ odd }}{% else %}1{% endif %}"


def profile(*adapters):
    outputs = ", ".join(f"t{number}: {{type: {each}}}" for number, each in enumerate(adapters))
    return {
        "dbt_project.yml": "name: shop\nprofile: shop\n",
        "profiles.yml": f"shop: {{target: t0, outputs: {{{outputs}}}}}",
    }


def test_a_known_argument_rules_a_branch_out(tmp_path):
    assert texts(tmp_path, "select {{ window() }}", WINDOW) == ["select 0"]
    assert texts(tmp_path, "select {{ window(3) }}", WINDOW) == ["select 0", "select 3"]


def test_a_branch_that_cannot_run_does_not_stop_a_patch(tmp_path):
    model = f"select amount from {ORDERS} where id > {{{{ window() }}}}"
    project(tmp_path, {"models/m.sql": model, "macros/m.sql": WINDOW})
    assert patched(tmp_path) == {"models/m.sql": model.replace("amount", "total as amount")}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("target.name == 'a'", "target.name == 'b'", ["", "1", "2"]),
        ("target.name == 'a'", "target.name != 'a'", ["1", "2"]),
        ("target.name == 'a'", "target.name in ['a', 'b']", ["", "12", "2"]),
        ("target.name in ('a', 'b')", "target.name not in ['a', 'b', 'c']", ["", "1", "2"]),
        ("var('x', false) == true", "not var('x', false) | as_bool", ["1", "2"]),
        ("var('x', false) and var('y', false)", "var('x', false)", ["", "12", "2"]),
        ("var('x', false)", "var('y', false)", ["", "1", "12", "2"]),
        ("is_incremental()", "should_full_refresh()", ["1", "2"]),
    ],
)
def test_two_conditions_never_contradict_each_other(tmp_path, first, second, expected):
    model = f"select 0{{% if {first} %}}1{{% endif %}}{{% if {second} %}}2{{% endif %}}"
    assert texts(tmp_path, model) == [f"select 0{each}" for each in expected]


@pytest.mark.parametrize(
    "model",
    [
        "{{ pick(var('on', false)) }}",
        "{{ pick(on=target.name == 'live') }}",
        "{% set on = var('on', false) %}{{ pick(on) }}",
        "{{ pick(is_live()) }}",
        "{{ pick(run_query('select 1')[0][0] > 5) }}",
        "{{ by_name() }}",
    ],
)
def test_a_setting_is_followed_into_a_macro(tmp_path, model):
    macros = """
    {% macro pick(on) %}select {% if on %}1{% else %}2{% endif %}{% endmacro %}
    {% macro is_live() %}{{ return(target.name == 'live') }}{% endmacro %}
    {% macro by_name() %}{% set t = target.name %}select {{ 1 if t == 'x' else 2 }}{% endmacro %}"""
    assert texts(tmp_path, model, macros) == ["select 1", "select 2"]


@pytest.mark.parametrize("test", ["days", "days is not none", "days != none"])
def test_a_var_that_is_assumed_to_be_set_has_a_value(tmp_path, test):
    model = (
        f"{{% set days = var('days', none) %}}select {{% if {test} %}}"
        "{{ run_started_at - modules.datetime.timedelta(days=days) }}{% else %}0{% endif %}"
    )
    assert texts(tmp_path, model) == ["select 0", "select ?"]


def test_another_adapters_branch_is_patched_only_if_it_is_valid_here(tmp_path):
    valid, invalid = (BY_ADAPTER.replace("{{ odd }}", each) for each in ("2", "2 from from"))
    assert texts(tmp_path, valid) == ["select 1"]
    assert texts(tmp_path, valid, dead=True) == ["select 1", "select 2"]
    assert texts(tmp_path, invalid, dead=True) == ["select 1"]


@pytest.mark.parametrize(
    ("adapters", "count"),
    [(["postgres"], 1), (["postgres", "fabric"], 2), (["duckdb"], 2), ([], 2)],
)
def test_an_adapter_is_ruled_out_only_by_a_real_profile(tmp_path, adapters, count):
    assert len(renderings(tmp_path, BY_ADAPTER, files=profile(*adapters), dialect=None)) == count


def test_a_branch_that_a_literal_switches_off_is_no_failure(tmp_path):
    model = "{% set n = none %}select 1 {% if n %} + {{ n + 1 }}{% endif %}"
    assert texts(tmp_path, model, dead=True) == ["select 1"]


def test_a_list_that_a_setting_fills_is_no_literal(tmp_path):
    model = (
        "{% set more = [] %}{% for each in var('more', []) %}{% do more.append(each) %}{% endfor %}"
        "select {{ 1 if more else 2 }}"
    )
    assert texts(tmp_path, model) == ["select 1", "select 2"]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("{% if var('a', false) %}select 1{% endif %}", "select 1"),
        ("select * from ({% if var('a', false) %}select 1{% endif %})", "select * from (select 1)"),
        (
            "{{ config(enabled=var('a', false)) }}select 1 +{% if var('a', false) %}1{% endif %}",
            "select 1 +1",
        ),
    ],
)
def test_settings_under_which_a_model_is_no_query_are_left_out(tmp_path, model, expected):
    assert texts(tmp_path, model) == [expected]


def test_a_branch_that_can_run_is_kept_though_it_fails(tmp_path):
    model = "select {% if target.name == 'live' %}{{ 1 / 0 }}{% else %}1{% endif %}"
    assert [bool(each.failure) for each in renderings(tmp_path, model, dead=True)] == [False, True]


def test_too_many_variants_are_marked_as_a_sample(tmp_path):
    switches = [f"{{{{ 1 if var('v{number}', false) else 0 }}}}" for number in range(7)]
    assert all(each.is_sample for each in renderings(tmp_path, "select " + "".join(switches)))
    assert len(set(texts(tmp_path, "select " + "".join(switches[:6])))) == 64
