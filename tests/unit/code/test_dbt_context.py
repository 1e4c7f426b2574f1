"""Templates can use what dbt gives them, and override it."""

import pytest

from tests.unit.checking.branches import check
from tests.unit.code.templates import renderer_of, renderings, texts
from tests.unit.patching.folders import ORDERS, SOURCES, patched, project
from tidegate.code.dbt.messages import in_plain_words, unknown_macro

QUERY = (
    "{% set table = run_query('select 1') %}{% set value = table.columns[0].values()[0] %}"
    "{% set dates = modules.datetime %}"
)


@pytest.mark.parametrize(
    "override",
    [
        "not should_full_refresh()",
        "dbt.is_incremental() and not var('rebuild', false)",
        "builtins.is_incremental()",
        "adapter.get_relation(this.database, this.schema, this.table) is not none",
    ],
)
def test_both_builds_are_patched_under_an_override_of_is_incremental(tmp_path, override):
    macro = f"{{% macro is_incremental() %}}{{{{ return({override}) }}}}{{% endmacro %}}"
    model = f"select id from {ORDERS} {{% if is_incremental() %}}where amount > 1{{% endif %}}"
    project(tmp_path, {"macros/m.sql": macro, "models/m.sql": model})
    assert patched(tmp_path) == {"models/m.sql": model.replace("amount", "total")}


@pytest.mark.parametrize(
    "moved",
    [
        "found.replace_path(database='lake')",
        "found.incorporate(path={'schema': 'copy_' ~ found.schema})",
        "found.include(database=false)",
        "api.Relation.create('lake', 'mirror', found.identifier)",
        "' lake__' ~ found.identifier if target.name == 'local' else found",
    ],
)
def test_a_source_that_an_override_moves_is_the_same_table(tmp_path, moved):
    macro = (
        "{% macro source() %}{% set found = builtins.source(*varargs) %}"
        f"{{{{ return({moved}) }}}}{{% endmacro %}}"
    )
    model = f"select amount from {ORDERS}"
    project(tmp_path, {"macros/m.sql": macro, "models/m.sql": model})
    assert patched(tmp_path) == {"models/m.sql": model.replace("amount", "total as amount")}


@pytest.mark.parametrize(
    ("in_ci", "tables"),
    [("builtins.ref(name).include(database=false)", ["a"]), ("builtins.ref('few')", ["a", "few"])],
)
def test_an_override_of_ref_makes_variants_only_if_it_changes_the_table(tmp_path, in_ci, tables):
    macro = (
        f"{{% macro ref(name) %}}{{% if target.name == 'ci' %}}{{{{ return({in_ci}) }}}}"
        "{% endif %}{{ return(builtins.ref(name, version=kwargs.get('v'))) }}{% endmacro %}"
    )
    assert texts(tmp_path, "{{ ref('a') }}", macro) == [f"tidegate_model.{each}" for each in tables]


def test_an_override_of_config_reaches_dbts_own(tmp_path):
    macro = "{% macro config() %}{{ builtins.config(tags=['x'], **kwargs) }}{% endmacro %}"
    [rendering] = renderings(tmp_path, "{{ config(alias='a') }} select 1", macro)
    assert rendering.effects.config == {"tags": ["x"], "alias": "a"}


@pytest.mark.parametrize(
    "expression",
    [
        "value - dates.timedelta(days=1)",
        "(dates.date.today() - value).days // 7 + 1",
        "dates.datetime.strptime(value | string, '%Y').strftime('%m')",
        "value.replace(day=1).isoformat()[:10]",
        "dates.date(value.year, 1, 1)",
        "run_started_at + dates.timedelta(hours=value | int)",
        "(value | float * 2) | round(1) | abs",
        "'%05d' % value",
        "'%.2f' | format(value)",
        "'{:,.2f}'.format(value)",
        "value.split('_')[2]",
        "fromjson(value)['a'][0]",
        "{'a': 1}[value]",
        "table.rows[0]['total']",
        "table[0].total",
        "table.columns['total'].values() | max",
        "table.columns.total[3]",
        "table.rows | map(attribute=1) | join(', ')",
        "table.rows[0].dict()['total']",
        "table.order_by('a').limit(1).column_names | first",
        "adapter.execute('select 1', fetch=true)[1][0][0]",
        "load_result('a')['data'][0][1]",
        "var('unset') + 1",
    ],
)
def test_a_value_of_a_real_run_flows_through(tmp_path, expression):
    assert texts(tmp_path, f"{QUERY}{{{{ {expression} }}}}") == ["?"]


@pytest.mark.parametrize(
    "loop",
    ["a, b in table", "a, b in table.columns.items()", "a, b in value.items()", "a in value"],
)
def test_a_loop_over_a_result_runs_once(tmp_path, loop):
    assert texts(tmp_path, f"{QUERY}{{% for {loop} %}}x{{% endfor %}}") == ["x"]


def test_a_result_that_is_compared_with_a_date_stops_neither_patch_nor_check(tmp_path):
    model = (
        f"{QUERY}select id, amount from {ORDERS} "
        "where day > '{{ [value, dates.date.today()] | min }}'"
    )
    files = {"models/m.sql": model, "models/n.sql": "select id from {{ ref('m') }}"}
    edited = patched(project(tmp_path / "patch", files))
    assert edited == {"models/m.sql": model.replace("amount", "total as amount")}
    base = {"dbt_project.yml": "name: shop", "models/sources.yml": SOURCES, **files}
    added = {"models/m.sql": model.replace("amount", "amount, 1 as one")}
    assert check(tmp_path / "check", base, added).verdict == "harmless"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("function('tax')", "tidegate_function.tax"),
        ("this.without_identifier()", "tidegate_model"),
        ("this.information_schema('columns')", "information_schema.columns"),
        ("make_temp_relation(this).name", "m__dbt_tmp"),
        ("api.Column.create('a', 'int').is_number()", "True"),
        ("api.Column('a', 'text').quoted", '"a"'),
        ("adapter.dispatch('own', 'no_such_package')()", "own"),
        ("dbt.default__length('a')", "length(a)"),
        ("context['default__own']()", "own"),
        ("render('{{ 1 + 1 }}')", "2"),
        ("config.get('materialized') ~ model.config.meta.owner", "tableme"),
        ("model.unique_id ~ model.columns.id.data_type", "model.shop.mint"),
        ("graph.sources.values() | map(attribute='identifier') | join(',')", "orders,refunds"),
        ("graph.sources['source.shop.shop.orders'].relation_name", "tidegate_sources.shop.orders"),
        ("modules.datetime.date(2024, 1, 2)", "2024-01-02"),
        ("modules.itertools.product([1], [2, 3]) | list", "[(1, 2), (1, 3)]"),
        ("modules.pytz.timezone('CET').localize(modules.datetime.datetime.now()).year", "2020"),
        ("fromyaml(toyaml([1]))", "[1]"),
        ("fromjson('{', 'fallback')", "fallback"),
        ("local_md5('a')[:4]", "0cc1"),
        ("var.has_var('a')", "False"),
    ],
)
def test_dbts_context(tmp_path, expression, expected):
    files = {
        "dbt_project.yml": "name: shop\nmodels: {+materialized: table, +meta: {owner: me}}",
        "models/m.yml": "models: [{name: m, columns: [{name: id, data_type: int}]}]",
    }
    macro = "{% macro default__own() %}own{% endmacro %}"
    assert texts(tmp_path, f"{{{{ {expression} }}}}", macro, files=files) == [expected]


def test_a_mistake_with_known_values_is_still_a_failure(tmp_path):
    [rendering] = renderings(tmp_path, "{{ modules.datetime.timedelta(days='x') }}")
    assert "timedelta" in rendering.failure.reason


def test_a_product_without_end_is_refused(tmp_path):
    [rendering] = renderings(tmp_path, "{{ modules.itertools.product(range(99), repeat=9) }}")
    assert "over the limit" in rendering.failure.reason


def test_a_failure_keeps_the_searches_before_it(tmp_path):
    [rendering] = renderings(tmp_path, "{{ adapter.list_relations('db', 'raw') }}{{ 1 / 0 }}")
    assert rendering.failure
    assert "table_schema = 'raw'" in rendering.effects.queries[0]


@pytest.mark.parametrize(
    ("message", "plain"),
    [
        ("near 'TIDEGATE_UNKNOWN'.", "near a value that is only known when dbt runs."),
        ("near 'tidegate_unknown_setting'.", "near a var or env_var that has no value here."),
        ("in tidegate_model.orders", "in orders"),
        ("in orders_tidegate_unknown", "in orders_…"),
    ],
)
def test_messages_show_no_placeholder(message, plain):
    assert in_plain_words(message) == plain


@pytest.mark.parametrize("declared", ["", "packages: [{package: someone/tools, version: 1.0.0}]"])
def test_dbt_deps_is_advised_only_for_a_missing_package(tmp_path, declared):
    manifest = renderer_of(tmp_path, {"packages.yml": declared}).manifest
    assert ("dbt deps" in unknown_macro("tools.x", manifest.project)) == bool(declared)
