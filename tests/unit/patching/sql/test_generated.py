"""Seeded random queries and renames, judged by what DuckDB returns."""

import random
import re

import duckdb

from tests.unit.patching.sql.cases import request_for, run
from tidegate.code.edits import apply_splices
from tidegate.patching.sql import SqlPatcher

TABLES = {
    "orders": ["id", "customer_id", "amount"],
    "refunds": ["order_id", "amount"],
    "budgets": ["customer_id", "total"],
}
# Few names, so that they shadow and capture each other often.
ALIASES = ["amount", "total", "id", "x"]
NEIGHBOURS = ["select total from budgets", "select r.order_id, customer_id from refunds r, budgets"]
CHANGES = [
    "--rename amount:total",
    "--rename amount:x",
    "--rename customer_id:order_id",
    "--rename amount:total --rename id:x",
    "--rename id:customer_id --rename customer_id:id",
    "--drop amount",
    "--retype amount:integer",
]
# Each must occur in a query that was edited and executed.
CONSTRUCTS = [
    *("^with ", "full join", "natural join", "lateral", r"using \(\w+\)", r"using \(\w+,"),
    *("union", "except|intersect", r"in \(select", "exists", r"select \*", r"\.\*", "exclude"),
    *("having", "qualify", "distinct"),
    r"(t\d+) where (not )?exists \(select .*\b\1\.",  # a correlated subquery
    r"budgets.* total\b",  # a name that the new one clashes with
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
            if depth and self.rng.random() < 0.15:
                inner, columns = self.select(0, visible, width=1)
                self.count += 1
                sql += f" cross join lateral ({inner}) t{self.count}"
                visible = visible + [(f"t{self.count}", name) for name in columns]
                continue
            joined, alias, columns = self.source(depth)
            shared = sorted({name for _, name in visible} & set(columns))
            visible += [(alias, name) for name in columns]
            if shared and self.rng.random() < 0.1:
                sql += f" natural join {joined}"
                continue
            sql += f" {self.rng.choice(['join', 'left join', 'right join', 'full join'])} {joined}"
            if shared and self.rng.random() < 0.4:
                keys = self.rng.sample(shared, self.rng.choice([1, 1, len(shared)]))
                sql += f" using ({', '.join(keys)})"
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
            if len(names) > 1 and rng.random() < 0.2:
                projections += f" exclude ({names.pop(rng.randrange(len(names)))})"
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
            test = rng.choice([f"{self.column(usable)} in", "exists", "not exists"])
            sql += f" where {test} ({inner})"
        elif rng.random() < 0.5:
            sql += f" where {self.column(usable)} >= {self.column(usable)} - 8"
        if items and rng.random() < 0.25:
            keys = ", ".join(text.split()[0] for text in items.values())
            sql += f" group by {keys} having sum({self.column(visible)}) > {self.column(usable)}"
        if rng.random() < 0.15:
            sql += f" qualify rank() over (order by {self.column(usable)}) <= 2"
        if len(names) == 1 and rng.random() < 0.2:
            operator = rng.choice(["union all", "union", "except", "intersect"])
            sql += f" {operator} {self.select(0, outer, width=1)[0]}"
            if depth == 2 and rng.random() < 0.5:
                sql += f" order by {names[0]} limit 3"
        return sql, names


def check(seed):
    """Returns the query if it was valid and got an edit."""
    rng = random.Random(seed)
    sql = Generator(rng).statement()
    options = f"{rng.choice(CHANGES)} --schemas {rng.choice(['all', 'target', 'none'])}"
    request = request_for(options)
    try:
        before = run(sql)
    except duckdb.Error:
        return None
    patcher = SqlPatcher(request, neighbours=rng.choice([[], NEIGHBOURS]))
    outcome = patcher.patch(sql)
    if outcome.problems:
        return None
    patched = apply_splices(sql, outcome.splices)
    context = f"{options}\n{sql}\n{patched}"
    try:
        after = run(patched, request.changes)
    except duckdb.InternalException:
        return None  # a fault of DuckDB's own planner says nothing about the edit
    except duckdb.Error as error:
        after = error
    assert after == before, context
    again = patcher.patch(patched)
    assert not again.splices, context
    assert not again.problems, context
    return sql if outcome.splices else None


def test_every_query_keeps_its_result_or_is_handed_over():
    edited = list(filter(None, map(check, range(600))))

    assert len(edited) > 100
    assert [part for part in CONSTRUCTS if not any(re.search(part, sql) for sql in edited)] == []
