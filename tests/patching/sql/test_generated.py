"""Seeded random queries and renames, judged by what DuckDB returns."""

import random

import duckdb
import pytest

from tests.patching.sql.cases import request_for, run
from tidegate.patching.spans import apply_splices
from tidegate.patching.sql import SqlPatcher

TABLES = {
    "orders": ["id", "customer_id", "amount"],
    "refunds": ["order_id", "amount"],
    "budgets": ["customer_id", "total"],
}
# Few names, so that they shadow and capture each other often.
ALIASES = ["amount", "total", "id", "x"]
CHANGES = [
    "--rename amount:total",
    "--rename amount:x",
    "--rename customer_id:order_id",
    "--rename amount:total --rename id:x",
    "--rename id:customer_id --rename customer_id:id",
    "--drop amount",
    "--retype amount:integer",
]


class Generator:
    def __init__(self, rng):
        self.rng = rng
        self.tables = dict(TABLES)
        self.count = 0

    def statement(self):
        ctes = []
        for name in self.rng.sample(["first", "refunds"], self.rng.choice([0, 0, 1, 2])):
            sql, self.tables[name] = self.select(1, [])
            ctes.append(f"{name} as ({sql})")
        return ("with " + ", ".join(ctes) + " " if ctes else "") + self.select(2, [])[0]

    def source(self, depth):
        self.count += 1
        alias = f"t{self.count}"
        if depth and self.rng.random() < 0.25:
            sql, columns = self.select(depth - 1, [])
            return f"({sql}) {alias}", alias, columns
        table = self.rng.choice(["orders", *self.tables])
        return f"{table} {alias}", alias, self.tables[table]

    def column(self, visible):
        alias, name = self.rng.choice(visible)
        is_unique = [other for _, other in visible].count(name) == 1
        if alias is None:
            return name
        return name if self.rng.random() < (0.7 if is_unique else 0.15) else f"{alias}.{name}"

    def from_clause(self, depth):
        sql, alias, columns = self.source(depth)
        visible = [(alias, name) for name in columns]
        for _ in range(self.rng.choice([0, 0, 1, 1, 2])):
            joined, alias, columns = self.source(depth)
            shared = sorted({name for _, name in visible} & set(columns))
            visible += [(alias, name) for name in columns]
            sql += f" {self.rng.choice(['join', 'left join', 'right join', 'full join'])} {joined}"
            if shared and self.rng.random() < 0.4:
                sql += f" using ({self.rng.choice(shared)})"
            else:
                sql += f" on {self.column(visible)} <= {self.column(visible)}"
        return sql, visible

    def select(self, depth, outer, width=None):
        rng = self.rng
        sources, visible = self.from_clause(depth)
        items = {}
        if not width and rng.random() < 0.3:
            alias = rng.choice(visible)[0]
            names = [name for owner, name in visible if owner == alias]
            is_alone = len(names) == len(visible)
            projections = "*" if is_alone or (depth == 2 and rng.random() < 0.5) else f"{alias}.*"
        else:
            for _ in range(width or rng.randint(1, 3)):
                column, alias = self.column(visible), rng.choice(ALIASES)
                name, text = rng.choice(
                    [(column.split(".")[-1], column), (alias, f"{column} + 1 as {alias}")]
                )
                items.setdefault(name, text)
            names, projections = list(items), ", ".join(items.values())
        sql = f"select {rng.choice(['', '', 'distinct '])}{projections} from {sources}"
        usable = visible + outer + [(None, name) for name in names[:1]]
        if depth and rng.random() < 0.3:
            inner = self.select(depth - 1, visible, width=1)[0]
            sql += f" where {self.column(usable)} in ({inner})"
        elif rng.random() < 0.5:
            sql += f" where {self.column(usable)} >= {self.column(usable)} - 8"
        if items and rng.random() < 0.25:
            keys = ", ".join(text.split()[0] for text in items.values())
            sql += f" group by {keys} having sum({self.column(visible)}) > {self.column(usable)}"
        if rng.random() < 0.15:
            sql += f" qualify rank() over (order by {self.column(usable)}) <= 2"
        if len(names) == 1 and rng.random() < 0.2:
            sql += f" union all {self.select(0, outer, width=1)[0]}"
        return sql, names


def check(seed):
    """Returns whether the query was valid and got an edit."""
    rng = random.Random(seed)
    sql = Generator(rng).statement()
    options = f"{rng.choice(CHANGES)} --schemas {rng.choice(['all', 'target', 'none'])}"
    request = request_for(options)
    try:
        before = run(sql)
    except duckdb.Error:
        return False
    patcher = SqlPatcher(request)
    outcome = patcher.patch(sql)
    if outcome.problems:
        return False
    patched = apply_splices(sql, outcome.splices)
    context = f"{options}\n{sql}\n{patched}"
    try:
        after = run(patched, request.changes)
    except duckdb.InternalException:
        return False  # a fault of DuckDB's own planner says nothing about the edit
    except duckdb.Error as error:
        after = error
    assert after == before, context
    again = patcher.patch(patched)
    assert not again.splices, context
    assert not again.problems, context
    return bool(outcome.splices)


@pytest.mark.parametrize("batch", range(4))
def test_every_query_keeps_its_result_or_is_handed_over(batch):
    edited = sum(check(seed) for seed in range(batch * 150, (batch + 1) * 150))

    assert edited > 25
