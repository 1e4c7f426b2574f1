"""The tables that the base, or the branch, defines, and the shapes of those that list columns."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

from sqlglot import exp

from tidegate.checking.shapes import Shape, ShapeColumn, UnlistedColumns, digest
from tidegate.code.dbt.relations import MODEL_SCHEMA, SOURCE_DATABASE
from tidegate.code.dbt.yaml_nodes import Node, child, items, text_of
from tidegate.code.ddl.schema import Schema
from tidegate.code.ddl.tables import Table, TableColumn
from tidegate.code.problems import Problem, unreadable
from tidegate.code.sql.dialects import Rules, read_type, rules_to_try, type_name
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
    disabled: bool = False
    appended: tuple[str, ...] = ()
    """The columns that dbt adds to those of the query, as it does in a snapshot."""
    keeps_columns: bool = False
    """Its stored table may still have columns that its query gave in the past."""

    @cached_property
    def reads(self) -> list[Key]:
        """The tables that it may read."""
        found = list(self.opaque_reads)
        for query in self.queries:
            tables = query.tree.find_all(exp.Table)
            found += [table_path(each).folded() for each in tables if not is_cte(each, query.rules)]
        return [key for key in dict.fromkeys(found) if key]

    @property
    def code(self) -> object:
        """A value that is equal for two bodies that differ only in layout and comments."""
        return [query.tree for query in self.queries], self.hidden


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

    @cached_property
    def body(self) -> Body:
        return self.read()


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
                if each.kind == kind and TableName.parse(each.table()).matches(name):
                    return each.key
        return None


def source_shape(key: Key, stored_as: Sequence[str], table: Node) -> Shape:
    """The shape of a source's table. It stays open, since YAML seldom lists every column."""
    rest = UnlistedColumns(digest(key))
    columns = tuple(
        _typed(rest, text_of(column, "name"), text_of(column, "data_type"))
        for column in items(child(table, "columns"))
    )
    return Shape(digest(*(part.lower() for part in stored_as)), columns, (rest,))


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
        columns.append(_typed(rest, column.strip(), str(types.get(column, inferred))))
    return Body(declared=Shape(rest.term, tuple(columns)))


def ddl_definitions(base: Schema, branch: Schema) -> tuple[list[Definition], list[Definition]]:
    """The tables that DDL leaves in the base, and those in the branch.

    The base is taken to have each table that the branch alters although no DDL creates it.
    """
    olds, news = (
        {name: _ddl_definition(name, table) for name, table in schema.tables.items()}
        for schema in (base, branch)
    )
    for name in olds.keys() & news.keys():
        # A new definition that does not parse is reported as such, and is not compared.
        old, new = base.tables[name].definition, branch.tables[name].definition
        if new and not new.statement.tree and not (old and old.text == new.text):
            news[name] = olds[name]
    for name in sorted((branch.assumed & news.keys()) - olds.keys()):
        unlisted = partial(Body, declared=Shape.unlisted(digest(name)))
        olds[name] = replace(news[name], read=unlisted, identity=None)
    return list(olds.values()), list(news.values())


def _ddl_definition(name: TableName, table: Table) -> Definition:
    code = ""
    if table.is_dropped:
        body = Body(disabled=True)
    elif table.query and table.definition:
        statement = table.definition.statement
        body, code = Body((Query(table.query, statement.rules, int),)), statement.text
    else:
        rest = UnlistedColumns(digest(table.origin), table.former_names)
        columns = tuple(map(_ddl_column, table.columns))
        body = Body(declared=Shape(rest.term, columns, () if table.is_complete else (rest,)))
    file, identity = table.file, (body.declared, body.disabled, code)
    return Definition(
        name, "ddl", file.location, file.text, name.__str__, lambda: body, identity, code
    )


def _ddl_column(column: TableColumn) -> ShapeColumn:
    table, first_name = column.origin
    found = UnlistedColumns(digest(table), places=column.rewrites).pick(first_name)
    if column.cast_to:
        # With no type to compare, the statement itself shows that the type changes.
        found = replace(found, term=digest(column.cast_to, found.term), uncast=found.term)
    return replace(found, name=column.name, type=column.type, required=column.required)


def _typed(rest: UnlistedColumns, name: str, kind: str) -> ShapeColumn:
    parsed = read_type(kind, rules_to_try(None)[0]) if kind else None
    return ShapeColumn(name, rest.pick(name).term, type_name(parsed) if parsed else kind.lower())
