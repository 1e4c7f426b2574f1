"""The shapes of sources, seeds and tables that DDL makes, whose columns are mostly just listed."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from ruamel.yaml.nodes import Node

from tidegate.checking.definitions import Body, Definition, Key, Query
from tidegate.checking.shapes import Shape, ShapeColumn, UnlistedColumns, digest
from tidegate.code.dbt.yaml_nodes import child, items, text_of
from tidegate.code.ddl.schema import Schema
from tidegate.code.ddl.tables import Table, TableColumn
from tidegate.code.sql.casts import read_type, type_name
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.sql.limits import unreadable
from tidegate.core.table_name import TableName

_CELL_TYPES = {
    "int": re.compile(r"[-+]?\d+"),
    "double": re.compile(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", re.I),
    "boolean": re.compile("true|false", re.I),
    "date": re.compile(r"\d{4}-\d\d-\d\d"),
    "timestamp": re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?"),
}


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
        # A definition that does not parse is reported as such, and is not compared.
        {
            name: _ddl_definition(name, table)
            for name, table in schema.tables.items()
            if not table.definition or table.definition.statement.tree
        }
        for schema in (base, branch)
    )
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
