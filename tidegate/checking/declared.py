"""The shapes of seeds and sources, whose columns are listed and not computed."""

import csv
import io
import re
from collections.abc import Mapping, Sequence

from ruamel.yaml.nodes import Node

from tidegate.checking.definitions import Body, Key
from tidegate.checking.expressions import Note, type_name
from tidegate.checking.shapes import Field, Rest, Shape, digest
from tidegate.code.dbt.yaml_nodes import child, items, text_of
from tidegate.code.sql.casts import read_type
from tidegate.code.sql.dialects import rules_to_try

_CELL_TYPES = {
    "int": re.compile(r"[-+]?\d+"),
    "double": re.compile(r"[-+]?\d*\.?\d+(e[-+]?\d+)?", re.I),
    "boolean": re.compile("true|false", re.I),
    "date": re.compile(r"\d{4}-\d\d-\d\d"),
    "timestamp": re.compile(r"\d{4}-\d\d-\d\d([ T][\d:.+Z-]+)?"),
}


def source_shape(key: Key, stored_as: Sequence[str], table: Node) -> Shape:
    """YAML seldom lists every column."""
    rest = Rest(digest(key))
    fields = tuple(
        _field(rest, text_of(column, "name"), text_of(column, "data_type"))
        for column in items(child(table, "columns"))
    )
    return Shape(digest(*(part.lower() for part in stored_as)), fields, (rest,))


def seed_body(name: str, text: str, types: Mapping[str, object]) -> Body:
    """A seed's rows are data, as a source's are, so only its columns and their types count."""
    header = re.split("[\r\n]", text, maxsplit=1)[0]
    try:
        delimiter = max(",;\t|", key=header.count)
        names, *rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
    except (csv.Error, ValueError):
        doubt = Note(0, "The seed is empty, too large or no valid CSV.")
        return Body(doubt=doubt, hidden=digest(text))
    rest = Rest(digest(name.lower()))
    fields = []
    for at, column in enumerate(names):
        cells = {row[at].strip() for row in rows if at < len(row)} - {""}
        fits = (kind for kind, form in _CELL_TYPES.items() if all(map(form.fullmatch, cells)))
        inferred = next(fits, "text") if cells else ""
        fields.append(_field(rest, column.strip(), str(types.get(column, inferred))))
    return Body(declared=Shape(rest.term, tuple(fields)))


def _field(rest: Rest, name: str, kind: str) -> Field:
    parsed = read_type(kind, rules_to_try(None)[0]) if kind else None
    return Field(name, rest.pick(name).term, type_name(parsed) if parsed else kind.lower())
