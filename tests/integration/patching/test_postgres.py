"""The PostgreSQL rules, judged by what PostgreSQL returns and writes."""

import random

import psycopg
import pytest

from tests.unit.patching.sql.cases import FIXTURES, read_cases, request_for
from tests.unit.patching.sql.test_generated import CHANGES, Generator
from tidegate.code.edits import apply_splices
from tidegate.patching.sql import SqlPatcher


@pytest.fixture
def shop(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True, options="-c jit=off") as connection:
        connection.execute((FIXTURES / "shop.sql").read_text().partition("-- DuckDB only")[0])
        yield connection


def run(shop, sql, renames=()):
    """The last statement's names, types and rows, and what the tables hold afterwards."""
    with shop.transaction(force_rollback=True):
        # In two steps, for swaps.
        for index, rename in enumerate(renames):
            shop.execute(f"alter table orders rename {rename.column} to _{index}")
        for index, rename in enumerate(renames):
            shop.execute(f'alter table orders rename _{index} to "{rename.new_name}"')
        cursor = shop.execute(sql, prepare=False)
        while cursor.nextset():
            pass
        header = [(column.name, column.type_code) for column in cursor.description or ()]
        rows = sorted(map(repr, cursor)) if header else []
        stored = "select o::text from orders o union all select a::text from archive a order by 1"
        return header, rows, shop.execute(stored).fetchall()


def test_the_cases_return_and_write_the_same(shop):
    cases = [case for case in read_cases() if case.runs_on_postgres]

    assert len(cases) > 10
    for case in cases:
        request = request_for(case.options)
        patched = apply_splices(case.sql, SqlPatcher(request).patch(case.sql).splices)
        assert run(shop, patched, request.changes) == run(shop, case.sql), case.title


def check(shop, seed):
    rng = random.Random(seed)
    sql = Generator(rng).statement()
    renames = rng.choice([change for change in CHANGES if change.startswith("--rename")])
    options = f"--dialect postgres {renames} --schemas {rng.choice(['all', 'target', 'none'])}"
    try:
        before = run(shop, sql)
    except (psycopg.ProgrammingError, psycopg.NotSupportedError):
        return False
    request = request_for(options)
    outcome = SqlPatcher(request).patch(sql)
    if not outcome.problems:
        patched = apply_splices(sql, outcome.splices)
        assert run(shop, patched, request.changes) == before, f"{options}\n{sql}\n{patched}"
    return bool(outcome.splices)


def test_generated_queries_keep_their_results(shop):
    assert sum(check(shop, seed) for seed in (*range(300), 643, 4932)) > 25
