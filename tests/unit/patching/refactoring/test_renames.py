import pytest

from tests.unit.patching.folders import ORDERS
from tests.unit.patching.refactoring.projects import model, models, refactor, refactored
from tidegate.core.errors import BadInput

PASSES, STAYS = "total", "amount"
INCREMENTAL = "{{ config(materialized='incremental') }} "


@pytest.mark.parametrize(
    ("before", "after", "onwards"),
    [
        ("select id, amount from @base", "select id, total from @base", PASSES),
        ("select * from @base", "select * from @base", PASSES),
        ("select b.amount as amount from @base b", "select b.total from @base b", PASSES),
        (
            "with a as (select AMOUNT from @base), b as (select * from a) "
            "select amount from b order by amount",
            "with a as (select TOTAL from @base), b as (select * from a) "
            "select total from b order by total",
            PASSES,
        ),
        (
            "select sum(amount) as amount from @base",
            "select sum(total) as amount from @base",
            STAYS,
        ),
        (
            "select amount from @base join @rival using (id)",
            None,
            PASSES,
        ),
        (
            "select b.amount from @base b join @other o using (amount)",
            "select b.total from @base b join @other o on b.total = o.amount",
            PASSES,
        ),
        (
            "select amount from @base union all select null as amount",
            "select total from @base union all select null as total",
            PASSES,
        ),
        (
            "select amount from @other union all select amount from @base",
            "select amount from @other union all select total from @base",
            STAYS,
        ),
        (
            "select amount from @base union all by name select amount from @other",
            "select total from @base union all by name select amount as total from @other",
            PASSES,
        ),
        (
            "select amount, id as total from @base",
            "select base.total as amount, id as total from @base",
            STAYS,
        ),
        (
            "select {% for c in ['id', 'amount'] %}{{ c }}, {% endfor %}1 as n from @base",
            "select {% for c in ['id', 'total'] %}{{ c }}, {% endfor %}1 as n from @base",
            PASSES,
        ),
        (
            "{{ config(cluster_by=['amount'], tags=['amount']) }} select * from @base",
            "{{ config(cluster_by=['total'], tags=['amount']) }} select * from @base",
            PASSES,
        ),
        (
            f"{INCREMENTAL}select amount from @base {{% if is_incremental() %}}"
            "where amount > (select max(amount) from {{ this }}){% endif %}",
            f"{INCREMENTAL}select total as amount from @base {{% if is_incremental() %}}"
            "where total > (select max(amount) from {{ this }}){% endif %}",
            STAYS,
        ),
        (
            f"{INCREMENTAL}select * from @base",
            f"{INCREMENTAL}select * rename (total as amount) from @base",
            STAYS,
        ),
    ],
)
def test_the_name_goes_on_while_a_column_passes_unchanged(tmp_path, before, after, onwards):
    refactored(models(tmp_path, middle=before, last="select amount from @middle"))
    assert after is None or model(tmp_path, "middle") == after
    assert model(tmp_path, "last") == f"select {onwards} from @middle"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"select amount from {ORDERS}", f"select amount as total from {ORDERS}"),
        (f"select total as amount from {ORDERS}", f"select total from {ORDERS}"),
        (f"select * from {ORDERS}", f"select * rename (amount as total) from {ORDERS}"),
        (
            "with a as (select 1 as amount), b as (select a.amount from a) select * from b",
            "with a as (select 1 as total), b as (select a.total from a) select * from b",
        ),
        (
            "select 1 as amount union select 2 as amount order by amount",
            "select 1 as total union select 2 as total order by total",
        ),
        (
            f"select -cents as amount from {ORDERS} where total > 0 group by 1 order by amount",
            None,
        ),
    ],
)
def test_the_table_gets_the_name_where_it_is_defined(tmp_path, before, after):
    refactored(models(tmp_path, base=before, last="select amount from @base"))
    assert after is None or model(tmp_path, "base") == after
    assert model(tmp_path, "last") == "select total from @base"


def test_two_paths_meet_under_the_new_name(tmp_path):
    both = "select amount from @a join @b using (amount)"
    star = "select * from @base"
    report = refactored(models(tmp_path, a=star, b="select amount from @a", both=both))
    assert model(tmp_path, "both") == both.replace("amount", "total")
    assert [each.table for each in report.tables] == ["base", "a", "b", "both"]


def test_a_source_is_followed_without_being_defined(tmp_path):
    models(tmp_path, a=f"select amount from {ORDERS}", b="select amount from @a")
    report = refactored(tmp_path, table="raw.orders")
    assert model(tmp_path, "b") == "select total from @a"
    assert not report.defines_table


def test_yaml_follows_each_table(tmp_path):
    described = "  - name: {0}\n    columns: [{{name: {1}, tests: [not_null]}}]\n".format
    listed = "models:\n" + "".join(described(each, "amount") for each in ("base", "a", "other"))
    refactored(models(tmp_path, {"models/schema.yml": listed}, a="select * from @base"))
    assert (tmp_path / "models/schema.yml").read_text() == listed.replace("amount", "total", 2)


@pytest.mark.parametrize(
    ("properties", "fields", "kind"),
    [
        ("models: [{name: a, config: {materialized: incremental}}]", {}, "history"),
        (
            "models: [{name: a, access: public, config: {contract: {enforced: true}}}]",
            {},
            "contract",
        ),
        ("exposures: [{name: board, depends_on: [ref('a')]}]", {}, "exposure"),
        ("", {"read_outside": {"shop.marts.a": "A dashboard"}}, "outside reader"),
    ],
)
def test_the_name_stops_at_a_boundary(tmp_path, properties, fields, kind):
    models(tmp_path, {"models/a.yml": properties}, a="select amount from @base")
    report = refactored(tmp_path, **fields)
    assert model(tmp_path, "a") == "select total as amount from @base"
    assert [(each.name, each.kind) for each in report.boundaries] == [("a", kind)]


def test_other_code_keeps_its_names_behind_an_alias(tmp_path):
    job = 'import duckdb\nduckdb.sql("select amount from marts.a").df()["amount"]\n'
    report = refactored(models(tmp_path, {"job.py": job}, a="select * from @base"))
    assert "select total as amount from" in (tmp_path / "job.py").read_text()
    assert [each.kind for each in report.boundaries] == ["other code"]


def test_a_stored_table_is_not_renamed_under_its_rows(tmp_path):
    report = refactor(models(tmp_path, base=f"{INCREMENTAL}select 1 as amount"))
    assert [each.path for each in report.manual] == ["models/base.sql"]


@pytest.mark.parametrize(
    ("renames", "message"),
    [
        (["amont:total"], "no column 'amont'"),
        (["amount:status"], "already has"),
        (["amount:status", "status:amount"], "two steps"),
    ],
)
def test_a_change_that_cannot_be_made_is_refused(tmp_path, renames, message):
    with pytest.raises(BadInput, match=message):
        refactor(models(tmp_path), renames=renames)


def test_a_bare_name_means_the_model_and_not_the_source_that_it_reads(tmp_path):
    refactored(models(tmp_path, orders=f"select amount from {ORDERS}"), table="orders")
    assert model(tmp_path, "orders") == f"select amount as total from {ORDERS}"
