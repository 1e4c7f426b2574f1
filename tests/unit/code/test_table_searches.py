"""Which searches of a warehouse's catalog may find raw.orders."""

import pytest

from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.code.dbt.searches import CatalogRow, may_search_tables
from tidegate.code.sql.dialects import rules_to_try

TABLES = "select table_name from information_schema.tables"


@pytest.mark.parametrize(
    ("query", "finds"),
    [
        (TABLES, True),
        (f"{TABLES} where table_schema = 'RAW'", True),
        (f"{TABLES} where table_schema = 'staging'", False),
        (f"{TABLES} where 'staging' = table_schema", False),
        (f"{TABLES} where table_schema = '{UNKNOWN}'", True),
        (f"{TABLES} where table_schema <> '{UNKNOWN}'", True),
        (f"{TABLES} where table_schema = '{UNKNOWN}_marts'", False),
        (f"{TABLES} where lower(table_schema) in ('a', 'raw') and table_type = 'VIEW'", True),
        (f"{TABLES} where table_schema not in ('a', 'raw')", False),
        (f"{TABLES} where table_name in (select name from wanted)", True),
        (f"{TABLES} where table_name ilike 'ord%' and table_name not ilike ''", True),
        (f"{TABLES} where table_name ilike '%' and table_name not ilike 'ord%'", False),
        (f"{TABLES} where (table_name like 'ref%' or table_name like '%ers')", True),
        (f"{TABLES} where table_name like 'orders_%'", False),
        (f"{TABLES} where regexp_like(table_name, 'o.*')", True),
        (f"{TABLES} where table_schema = 'a' union all {TABLES} where table_schema = 'raw'", True),
        (f"{TABLES} where where", True),
        ("select tablename from pg_catalog.pg_tables where schemaname = 'a'", False),
        ("select table_name from duckdb_tables() where schema_name = 'a'", False),
        ("show tables in schema db.raw", True),
        ("show tables in schema db.staging", False),
        ("show terse tables like 'ref%' in database db", False),
    ],
)
def test_a_search_is_judged_by_its_filter(query, finds):
    assert CatalogRow("raw", "orders").may_be_found_by(query, rules_to_try("snowflake")) == finds


@pytest.mark.parametrize(
    ("place", "finds"), [("`my-project`.raw", True), ("marts", False), ("`region-us`", True)]
)
def test_bigquery_has_a_catalog_in_each_dataset(place, finds):
    query = f"select table_name from {place}.INFORMATION_SCHEMA.TABLES"
    assert CatalogRow("raw", "orders").may_be_found_by(query, rules_to_try("bigquery")) == finds


def test_a_walk_of_the_graph_counts_only_if_it_reads_tables():
    walk = "{% for n in graph.nodes.values() %}"
    assert may_search_tables(walk + "select 1 from {{ n.relation_name }}")
    assert not may_search_tables(walk + "select '{{ n.name }}' from {{ ref('days') }}")
