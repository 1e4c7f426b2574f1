"""Renames that change only a name's case, judged by what PostgreSQL returns."""

import random
import re

import psycopg
import pytest

from tests.unit.patching.sql.cases import FIXTURES, request_for
from tests.unit.patching.sql.test_generated import Generator
from tidegate.code.edits import apply_splices
from tidegate.core.changes import Rename
from tidegate.patching.sql import SqlPatcher


def result_of(shop, sql, name):
    """The names, types and rows of a query, while `orders.amount` has this name."""
    with shop.transaction(force_rollback=True):
        if name != "amount":
            shop.execute(f'alter table orders rename amount to "{name}"')
        cursor = shop.execute(sql, prepare=False)
        return [(each.name, each.type_code) for each in cursor.description], sorted(
            map(repr, cursor)
        )


def check(shop, seed, old, new):
    rng = random.Random(seed)
    sql = Generator(rng).statement()
    request = request_for(f"--dialect postgres --schemas {rng.choice(['all', 'target', 'none'])}")
    # `refunds` keeps `amount`, so that both spellings meet in one query.
    if old != "amount":
        sql = re.sub(r"\bamount\b", lambda _: rng.choice([*[f'"{old}"'] * 4, "amount"]), sql)
    schemas = dict(request.schemas)
    if orders := schemas.get("orders"):
        schemas["orders"] = {old if name == "amount" else name: t for name, t in orders.items()}
    request = request.replace(changes=(Rename(column=old, new_name=new),), schemas=schemas)
    try:
        before = result_of(shop, sql, old)
    except (psycopg.ProgrammingError, psycopg.NotSupportedError):
        return False
    outcome = SqlPatcher(request).patch(sql)
    if not outcome.problems:
        patched = apply_splices(sql, outcome.splices)
        story = f"{seed}: {list(schemas)}\n{sql}\n{patched}"
        try:
            after = result_of(shop, patched, new)
        except psycopg.ProgrammingError as error:
            after = error
        assert after == before, story
    return bool(outcome.splices)


@pytest.mark.parametrize(
    ("old", "new"), [("Amount", "amount"), ("amount", "Amount"), ("Amount", "AMOUNT")]
)
@pytest.mark.parametrize(
    "seeds",
    [(*range(200), 914, 1374, 1906), pytest.param(range(200, 2000), marks=pytest.mark.slow)],
)
def test_generated_queries_keep_their_results(postgres_url, old, new, seeds):
    with psycopg.connect(postgres_url, autocommit=True, options="-c jit=off") as shop:
        shop.execute((FIXTURES / "shop.sql").read_text().partition("-- DuckDB only")[0])
        assert sum(check(shop, seed, old, new) for seed in seeds) > 5
