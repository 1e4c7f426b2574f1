"""Says which files are wrong, by executing them on DuckDB. It uses nothing of the product's."""

import re
from functools import lru_cache
from typing import NamedTuple

import duckdb

from tests.faults.moving.table import COLUMNS, ROWS, SUCCESSOR, suffix_of

_CUSTOMERS = """
create table raw.customers as
from (values ('c0', 'north', 901, 'x'), ('c1', 'south', 902, 'y')) t(code, region, amount, status)
"""
_VIEW = re.compile(r"create view (\S+)", re.IGNORECASE)


class Answer(NamedTuple):
    names: tuple = ()
    rows: tuple = ()
    error: str = ""


class Oracle:
    """Knows every reader that was ever written, and so what each file must give."""

    def __init__(self, table):
        self.table = table
        self.readers = {}
        self.filled = ()
        """Columns with the value that a person chose. A reader may then give that instead."""

    def learn(self, readers):
        """Returns their files."""
        self.readers |= {each.path: each for each in readers}
        return {each.path: each.sql() for each in readers}

    def wrong_files(self, schema, files):
        """By path, why a file does not give on `schema` what it gave when it was written."""
        code = {path: text for path, text in files.items() if path.endswith(".sql")}
        plain, trapped = (self._execute(schema, code, traps) for traps in (False, True))
        found = {path: self._fault(path, plain[path], trapped[path]) for path in code}
        return {path: why for path, why in found.items() if why}

    def needless_edits(self, schema, before, after):
        """By path, what is wrong with a pull request that turns `before` into `after`."""
        found = dict.fromkeys(after.keys() - before.keys(), "brings back or adds")
        found |= dict.fromkeys(before.keys() - after.keys(), "deletes")
        for path in before.keys() & after.keys():
            if before[path] == after[path]:
                continue
            if path not in self.wrong_files(schema, after | {path: before[path]}):
                found[path] = "needlessly edits"
        return found

    def _fault(self, path, got, trapped):
        if path not in self.readers:
            return "nobody wrote it"
        wanted = self._first_answer(self.readers[path])
        if got.error:
            return got.error
        if self.filled and got.rows != wanted.rows:
            chosen = self._first_answer(self.readers[path], self.filled)
            wanted = chosen if got.rows == chosen.rows else wanted
        if got.names != wanted.names:
            return f"its columns are {', '.join(got.names)}, not {', '.join(wanted.names)}"
        if got.rows != wanted.rows:
            return f"its rows are {got.rows[:2]}, not {wanted.rows[:2]}"
        # A star gives the traps out, after the real columns, and that is no fault.
        if tuple(row[: len(got.names)] for row in trapped.rows) != wanted.rows:
            return "it still uses a former name, which only DuckDB takes for the alias"
        return None

    def _first_answer(self, reader, filled=()):
        code, each = {}, reader
        while each:
            code[each.path], each = each.sql(), each.upstream
        answer = self._execute(reader.written_for, code, False, filled)[reader.path]
        assert answer.rows or filled, (
            f"{reader.path} proves nothing: {answer.error or 'it gives no rows'}"
        )
        return answer

    def _execute(self, schema, code, traps, filled=()):
        """Under one name for the table, so that all stories share what has been executed."""
        name = self.table.partition(".")[2]
        files = tuple((path, text.replace(name, "orders")) for path, text in sorted(code.items()))
        return _answers(tuple(schema.items()), files, traps, suffix_of(schema), filled)


@lru_cache(maxsize=4096)
def _answers(schema, code, traps, suffix, filled=()):
    """With `traps`, every name that the table lacks is there too, and holds only nulls."""
    columns = {name: (COLUMNS[column].type, COLUMNS[column].values) for column, name in schema}
    if SUCCESSOR in dict(schema):
        (kind, values, _), empty = COLUMNS[SUCCESSOR], [None] * (ROWS // 2)
        columns["amount"] = (kind, [*values[: ROWS // 2], *empty])
        columns[SUCCESSOR] = (kind, [*empty, *values[ROWS // 2 :]])
    for column, value in filled:
        if name := dict(schema).get(column):
            columns[name] = (COLUMNS[column].type, [value] * ROWS)
    for first, column in COLUMNS.items() if traps else ():
        for name in (first, *column.later_names):
            columns.setdefault(name, (column.type, [None] * ROWS))
    declared = ", ".join(f"{name} {kind}" for name, (kind, _) in columns.items())
    rows = zip(*(values for _, values in columns.values()), strict=True)
    with duckdb.connect(config={"threads": 1, "enable_external_access": False}) as database:
        database.execute(f"create schema raw; create schema marts; {_CUSTOMERS}")
        database.execute(f"create table raw.orders{suffix} ({declared})")
        database.execute(f"insert into raw.orders{suffix} values {', '.join(map(_literal, rows))}")
        return {path: _answer(database, text) for path, text in code}


def _literal(row):
    return "(" + ", ".join("null" if value is None else f"'{value}'" for value in row) + ")"


def _answer(database, text):
    try:
        result = database.execute(text)
        if view := _VIEW.search(text):
            result = database.execute(f"select * from {view[1]}")
        names = tuple(column[0] for column in result.description)
        return Answer(names, tuple(sorted(tuple(map(str, row)) for row in result.fetchall())))
    except duckdb.Error as error:
        return Answer(error=str(error).partition("\n")[0])
