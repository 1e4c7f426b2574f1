"""A corpus is a folder with `database.sql`, and scripts as `.py` files or in `.cases` files.

In a `.cases` file, `=== name` starts a script and `--- path` starts a file that lies beside it.
A script that has only files under `models/` is a dbt project whose source is called `shop`.
"""

import re
import sqlite3
from contextlib import closing
from dataclasses import dataclass

ENTRY = "job.py"


@dataclass(frozen=True)
class Script:
    name: str
    files: dict

    @property
    def is_dbt(self):
        return ENTRY not in self.files

    @property
    def needs_spark(self):
        return self.spells("pyspark")

    @property
    def dialect(self):
        if self.needs_spark:
            return "spark"
        return "duckdb" if self.is_dbt or self.spells("shop.duckdb") else "sqlite"

    def spells(self, word):
        pattern = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)", re.I)
        return any(pattern.search(text) for text in self.files.values())


@dataclass(frozen=True)
class Mutation:
    table: str
    old: str
    new: str

    def __str__(self):
        return f"{self.table}.{self.old} -> {self.new}"


def read_schemas(database_sql):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(database_sql)
        tables = connection.execute("select name from sqlite_master where type = 'table'")
        describe = "select name, lower(type) from pragma_table_info(?)"
        return {name: dict(connection.execute(describe, [name])) for (name,) in tables.fetchall()}


def read_scripts(folder, schemas):
    for path in sorted(folder.glob("*.py")):
        yield Script(path.stem, {ENTRY: path.read_text("utf-8")})
    for path in sorted(folder.glob("*.cases")):
        for name, body in _sections("===", path.read_text("utf-8"))[1].items():
            entry, files = _sections("---", body)
            files |= {ENTRY: entry} if entry else _dbt_project(schemas)
            yield Script(f"{path.stem}/{name}", files)


def mutations_of(script, schemas):
    """In each table that the script names: every column that it spells, and one that it does not.

    Where it names a second table, the spelled columns also take a name that this one has.
    """
    code = Script(script.name, {p: t for p, t in script.files.items() if not p.endswith(".yml")})
    tables = [table for table in schemas if code.spells(table)]
    for table in tables:
        spelled = [column for column in schemas[table] if code.spells(column)]
        unspelled = [column for column in schemas[table] if column not in spelled]
        taken = [c for other in tables for c in schemas[other] if c not in schemas[table]]
        taken.sort(key=lambda column: not code.spells(column))
        for column in spelled + unspelled[-1:]:
            yield Mutation(table, column, f"{column}_v2")
        if taken:
            yield from (Mutation(table, column, taken[0]) for column in spelled)


def _sections(marker, text):
    head, *rest = re.split(rf"^{marker} (\S+)\n", text, flags=re.M)
    return head, dict(zip(rest[::2], rest[1::2], strict=True))


def _dbt_project(schemas):
    tables = "".join(f"      - name: {table}\n" for table in schemas)
    return {
        "dbt_project.yml": "name: corpus\n",
        "models/sources.yml": f"sources:\n  - name: shop\n    schema: main\n    tables:\n{tables}",
    }
