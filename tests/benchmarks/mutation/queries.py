"""A folder of queries, with its tables in a `*.duckdb` file or made by `setup.sql`."""

import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from tests.benchmarks.mutation.subject import Mutation, Result, Results, moves_of, mutations_of
from tests.benchmarks.mutation.tables import mutated
from tidegate.core.changes import Schemas
from tidegate.core.encoding import decode

SETUP = "setup.sql"


@contextmanager
def open_subject(folder: Path, _kinds: object = ()) -> Iterator["Queries"]:
    database = next(folder.glob("*.duckdb"), None)
    if not database and not (folder / SETUP).exists():
        raise SystemExit(f"{folder} has no tables. Add a *.duckdb file or a {SETUP}.")
    with tempfile.TemporaryDirectory() as scratch:
        root, copy = Path(scratch, "queries"), Path(scratch, "tables.duckdb")
        shutil.copytree(folder, root, ignore=shutil.ignore_patterns("*.duckdb", SETUP, ".git"))
        if database:
            shutil.copyfile(database, copy)
        # One thread, so that ties and floating-point sums come out the same each time.
        settings = {"threads": 1, "file_search_path": str(folder)}
        with duckdb.connect(copy, config=settings) as connection:
            if not database:
                connection.execute(decode((folder / SETUP).read_bytes())[0])
            yield Queries(root, connection)


class Queries:
    def __init__(self, root: Path, connection: duckdb.DuckDBPyConnection) -> None:
        self.root = root
        self._connection = connection
        self.schemas = _schemas(connection)
        self._texts = {
            path.relative_to(root).as_posix(): decode(path.read_bytes())[0]
            for path in sorted(root.rglob("*.sql"))
        }
        self._words = {
            path: set(re.findall(r"\w+", text.lower())) for path, text in self._texts.items()
        }
        self._results: dict[tuple[Mutation | None, str], Result] = {}

    def mutations(self) -> Sequence[Mutation]:
        found: list[Mutation] = []
        for table, columns in self.schemas.items():
            readers = [self._words[path] for path in self._readers(table)]
            for column in columns:
                users = [words for words in readers if _mentions(words, column)]
                if users:
                    found += mutations_of(table, column, columns, self._neighbours(users))
        return found

    def moves(self) -> Sequence[Mutation]:
        sql = {each: " ".join(map(self._texts.get, self._readers(each))) for each in self.schemas}
        return list(moves_of({table: text for table, text in sql.items() if text}))

    def before(self) -> Results:
        return {path: self._result(None, text) for path, text in self._texts.items()}

    def after(self, mutation: Mutation, patches: Mapping[str, bytes]) -> Results:
        tables = mutation.tables(self.schemas)
        texts = {path: self._texts[path] for each in tables for path in self._readers(each)}
        texts |= {path: decode(content)[0] for path, content in patches.items()}
        with mutated(self._connection, mutation, self.schemas):
            return {path: self._result(mutation, text) for path, text in texts.items()}

    def _readers(self, table: str) -> list[str]:
        name = table.rpartition(".")[2]
        return [path for path, words in self._words.items() if _mentions(words, name)]

    def _neighbours(self, users: list[set[str]]) -> list[str]:
        """The columns that those queries use, the commonest first: the likeliest to be captured."""
        counts = Counter(
            column
            for words in users
            for table, columns in self.schemas.items()
            if _mentions(words, table.rpartition(".")[2])
            for column in columns
            if _mentions(words, column)
        )
        return [column for column, _ in counts.most_common()]

    def _result(self, mutation: Mutation | None, text: str) -> Result:
        if (mutation, text) not in self._results:
            self._connection.begin()
            try:
                self._results[mutation, text] = self._execute(text)
            finally:
                self._connection.rollback()
        return self._results[mutation, text]

    def _execute(self, text: str) -> Result:
        """The names and rows of all the file's statements together."""
        names: list[str] = []
        rows: list[object] = []
        try:
            for index, statement in enumerate(self._connection.extract_statements(text)):
                cursor = self._connection.execute(statement)
                names += [name for name, *_ in cursor.description or ()]
                rows += [(index, row) for row in cursor.fetchall()]
        except duckdb.Error as error:
            return Result.failure(error)
        return Result.of(names, rows)


def _schemas(connection: duckdb.DuckDBPyConnection) -> Schemas:
    schemas: Schemas = {}
    listing = connection.execute(
        "select schema_name, table_name, column_name, data_type"
        " from duckdb_columns() join duckdb_tables() using (schema_name, table_name, table_oid)"
        " order by schema_name, table_name, column_index"
    )
    for schema, table, column, kind in listing.fetchall():
        schemas.setdefault(table if schema == "main" else f"{schema}.{table}", {})[column] = kind
    return schemas


def _mentions(words: set[str], name: str) -> bool:
    return words.issuperset(re.findall(r"\w+", name.lower()))
