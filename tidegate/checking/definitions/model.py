"""The tables that the base, or the branch, defines, and the shapes of those that list columns."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from sqlglot import exp

from tidegate.checking.definitions.storage import Storage
from tidegate.checking.queries.shapes import Shape, ShapeColumn, UnlistedColumns, digest
from tidegate.checking.queries.terms import CASE_SENSITIVE
from tidegate.code.dbt.manifest import DbtNode
from tidegate.code.dbt.relations import MODEL_SCHEMA, SOURCE_DATABASE
from tidegate.code.problems import Problem, unreadable
from tidegate.code.sql.dialects import Rules, likeliest_rules, read_type, type_name
from tidegate.code.sql.script import Statement
from tidegate.code.sql.sources import is_cte, table_path
from tidegate.core.table_name import TableName

Key = tuple[str, ...]
"""The lower-case parts of the name by which SQL reads a table."""
_CELL_TYPES = {
    "int": re.compile(r"[-+]?\d+"),
    "double": re.compile(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", re.I),
    "boolean": re.compile("true|false", re.I),
    "date": re.compile(r"\d{4}-\d\d-\d\d"),
    "timestamp": re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?"),
}


@dataclass(frozen=True)
class Query:
    """One parsed query of a definition."""

    tree: exp.Expr
    rules: Rules
    locate: Callable[[int], int]
    """From an offset in the SQL to one in the file."""
    is_output: bool = True
    """False for one that a macro runs on the side."""


@dataclass(frozen=True)
class Script:
    """The SQL of a definition in one rendering, parsed or not."""

    statements: Sequence[Statement]
    locate: Callable[[int], int]
    """From an offset in the SQL to one in the file."""


@dataclass(frozen=True)
class Body:
    """What a definition's code says about its table: its queries, or its listed columns."""

    queries: tuple[Query, ...] = ()
    declared: Shape | None = None
    """For a table whose columns are listed, not computed."""
    doubt: Problem | None = None
    """Why its output cannot be worked out."""
    hidden: str = ""
    """A term for the code that bears on the output and is not in the queries."""
    opaque_reads: tuple[Key, ...] = ()
    """Tables that it reads in ways that are not followed."""
    opaque_code: str = ""
    """The code that is not followed."""
    scripts: tuple[Script, ...] = ()
    """Its own SQL in each distinct rendering, the default one first."""
    disabled: bool = False
    may_select_more: bool = False
    """It loops over what only the warehouse knows, so a real run may select other columns too."""
    storage: Storage = field(default_factory=Storage)
    dangling: tuple[tuple[Key, Problem], ...] = ()
    """What it names by `ref`, `source` or `function` that does not exist, and where."""

    @property
    def appended(self) -> tuple[str, ...]:
        """The columns that dbt adds to those of the query, as it does in a snapshot."""
        return self.storage.appended

    @property
    def keeps_columns(self) -> bool:
        """Whether its stored table may still have columns that its query gave in the past."""
        return self.storage.keeps_columns

    @cached_property
    def reads(self) -> list[Key]:
        """The tables that it may read."""
        found = list(self.opaque_reads)
        for query in self.queries:
            tables = query.tree.find_all(exp.Table)
            found += [table_path(each).folded() for each in tables if not is_cte(each, query.rules)]
        return [key for key in dict.fromkeys(found) if key]

    def has_code_of(self, other: "Body") -> bool:
        """Whether two bodies of queries differ only in layout and comments."""
        ours, theirs = ([query.tree for query in each.queries] for each in (self, other))
        if self.declared or self.hidden != other.hidden or ours != theirs:
            return False
        # Trees are equal whatever the case of their JSON paths and their special strings.
        pairs = zip(ours, theirs, strict=True)
        return all(one is two or _texts_in(one) == _texts_in(two) for one, two in pairs)


class Build(NamedTuple):
    """The parts of a body that are still needed once its queries are judged."""

    storage: Storage
    dangling: tuple[tuple[Key, Problem], ...]


@dataclass
class Definition:
    """A model, seed, source, test or DDL table, whose body is read only when it is needed."""

    key: Key
    kind: Literal["model", "seed", "source", "test", "ddl"]
    location: Path
    text: str
    table: Callable[[], str]
    """Its name in the warehouse, as far as the code shows it."""
    read: Callable[[], Body]
    identity: object = None
    """Differs between the two sides if the diff may have edited it."""
    words: str = ""
    """The code in which it names other tables."""
    home: Callable[[], object] = str
    """A term for the database and schema that it is built in; None if it is not built."""
    may_be_in: Callable[[str], bool] = bool
    """Whether a schema of this lower-case name may be the one that it is built in."""
    refs: Callable[[], tuple[Key, ...]] = tuple
    """The tables that its text names by a literal `ref` or `source`; needs no rendering."""
    unique: Callable[[], Sequence[tuple[str, ...]]] = tuple
    """The sets of lower-case columns that a key, a constraint or a test declares unique."""
    hooks: Callable[[], Body] = Body
    """The statements of its hooks that use its own table."""
    node: DbtNode | None = None

    @cached_property
    def body(self) -> Body:
        return self.read()

    @cached_property
    def build(self) -> Build:
        """Another process may supply this, and so spare this one the reading of the body."""
        return Build(self.body.storage, self.body.dangling)

    def is_called(self, name: Key) -> bool:
        """Whether SQL may mean its table by this name."""
        schema = name[-2] if name[1:] else ""
        return TableName.parse(self.table()).matches(name) and (
            not schema or self.may_be_in(schema)
        )


class Definitions:
    """All the definitions of the base, or of the branch."""

    def __init__(self, definitions: Iterable[Definition]) -> None:
        self.definitions: Mapping[Key, Definition] = {each.key: each for each in definitions}
        self._by_name: dict[str, list[Definition]] = defaultdict(list)
        for each in self.definitions.values():
            if each.kind != "test":
                self._by_name[each.key[-1]].append(each)

    def resolve(self, name: Key) -> Key | None:
        """Find the definition of a table that SQL names.

        A source stands for the seed or the DDL that makes its table, if there is one.
        """
        exact = self.definitions.get(name)
        if exact and exact.kind == "source":
            stored = self._stored(TableName.parse(exact.table()).folded(), ("ddl", "seed"))
            return stored or name
        if exact or MODEL_SCHEMA in name or SOURCE_DATABASE in name:
            return name if exact else None
        return self._stored(name, ("ddl", "source", "seed", "model"))

    def _stored(self, name: Key, kinds: Iterable[str]) -> Key | None:
        for kind in kinds:
            for each in self._by_name.get(name[-1], ()):
                if each.kind == kind and each.is_called(name):
                    return each.key
        return None


def _texts_in(tree: exp.Expr) -> list[str]:
    return [each.sql(comments=False) for each in tree.find_all(*CASE_SENSITIVE)]


def seed_body(name: str, text: str, types: Mapping[str, object]) -> Body:
    """Read a seed's columns and their types. Its rows are data, and do not count."""
    header = re.split("[\r\n]", text, maxsplit=1)[0]
    try:
        delimiter = max(",;\t|", key=header.count)
        names, *rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    except (csv.Error, ValueError):
        doubt = unreadable(0, "The seed is empty, too large or no valid CSV.")
        return Body(doubt=doubt, hidden=digest(text))
    rest = UnlistedColumns(digest(name.lower()))
    columns = []
    for at, column in enumerate(names):
        cells = {row[at].strip() for row in rows if at < len(row)} - {""}
        fits = (kind for kind, form in _CELL_TYPES.items() if all(map(form.fullmatch, cells)))
        inferred = next(fits, "text") if cells else ""
        columns.append(typed_column(rest, column.strip(), str(types.get(column, inferred))))
    return Body(declared=Shape(rest.term, tuple(columns)))


def typed_column(rest: UnlistedColumns, name: str, kind: str) -> ShapeColumn:
    """One of a table's columns, with a type as a person wrote it."""
    parsed = read_type(kind, likeliest_rules()) if kind else None
    return ShapeColumn(name, rest.pick(name).term, type_name(parsed) if parsed else kind.lower())
