"""A plain mistake in a changed model breaks it; a gap in our parser does not."""

import pytest

from tests.unit.checking.branches import PROJECT, check, verdicts
from tidegate.checking.syntax import jinja_mistake

BASE = PROJECT | {"models/m.sql": "select a, b from raw.t"}


@pytest.mark.parametrize(
    ("dialect", "sql", "words"),
    [
        ("duckdb", "select a,\n(b from raw.t", "never closed"),
        ("duckdb", "select a,\nb) from raw.t", "closes nothing"),
        ("duckdb", "select a,\n, b from raw.t", "Nothing stands before this comma"),
        ("postgres", "select a,\nb, from raw.t", "cannot stand before FROM"),
        ("bigquery", "select a, b\nfrom raw.t, where a", "cannot stand before WHERE"),
        ("bigquery", "with c as\n(select 1), select a, b from raw.t", "before SELECT"),
        ("snowflake", "select a as a\nb as b from raw.t", "A comma is missing before b"),
        ("snowflake", "select a\nt.b from raw.t", "A comma is missing before t"),
        (
            "snowflake",
            "with c as (select 1)\nd as (select 2) select a, b from t",
            "comma is missing",
        ),
        ("duckdb", "select a, b from raw.t\nwhere order by a", "No condition follows this WHERE"),
        ("duckdb", "select a,\ncase when a then b from raw.t", "CASE has no END"),
        ("duckdb", "select a, b from raw.t t\nwehre a > 0", "Write WHERE"),
        ("duckdb", "select a,\n{{ ref('x' }} from raw.t", "Jinja here is not valid"),
        ("duckdb", "select a, b from raw.t\n{% if x %} where a", "Jinja here is not valid"),
    ],
)
def test_a_plain_mistake_breaks(tmp_path, dialect, sql, words):
    report = check(tmp_path, BASE, {"models/m.sql": sql}, dialect)
    assert verdicts(report) == {"m": ("breaks", 2)}
    assert words in report.consumers[0].findings[0].reason


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("snowflake", "select a, b from raw.t\nresample (using a increment by 1) novel (clause)"),
        ("postgres", "select top 5 a, b from raw.t"),
        ("duckdb", "select a, b from raw.t {{ unheard_of() }} (x y z)"),
    ],
)
def test_what_we_merely_cannot_parse_is_unknown_and_at_no_risk(tmp_path, dialect, sql):
    [consumer] = check(tmp_path, BASE, {"models/m.sql": sql}, dialect).consumers
    assert (consumer.verdict, consumer.at_risk) == ("unknown", False)


@pytest.mark.parametrize("dialect", ["bigquery", "duckdb", "snowflake"])
def test_a_trailing_comma_where_the_platform_allows_it(tmp_path, dialect):
    assert (
        verdicts(check(tmp_path, BASE, {"models/m.sql": "select a, b, from raw.t"}, dialect)) == {}
    )


def test_a_file_that_was_broken_on_the_base_is_unknown(tmp_path):
    base = PROJECT | {"models/m.sql": "select (a from raw.t"}
    report = check(tmp_path, base, {"models/m.sql": "select (a, b from raw.t"})
    assert verdicts(report) == {"m": ("unknown", 1)}


def test_dbts_own_tags_are_no_mistake():
    text = "{% test t(model) %}a{% endtest %}{%- materialization m, default -%}"
    assert jinja_mistake(text + "{% endmaterialization %}") is None
    assert jinja_mistake(text) is not None
