"""Looks up columns and compares their types, across ingestions that spell them differently."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tidegate.catalog.model import Column, SchemaVersion
from tidegate.core.errors import BadInput, did_you_mean

_MOST_LISTED = 12
_SYNONYMS = {
    "bool": "boolean",
    "character": "char",
    "charactervarying": "varchar",
    "doubleprecision": "double",
    "float8": "double",
    "int": "integer",
    "int4": "integer",
    "numeric": "decimal",
    "timestampwithouttimezone": "timestamp",
    "timestampwithtimezone": "timestamptz",
}
_UNKNOWN_TYPES = ("", "null", "nulltype", "unknown")
_FAMILIES = {
    "number": re.compile(r"u?(tiny|small|big|huge)?int(eger|\d*)$|decimal|num|float|double|real"),
    "text": re.compile("n?(var)?char|text|string"),
    "time": re.compile("date|time"),
}


class Schema:
    """One version's columns, by name and as a tree."""

    def __init__(self, version: SchemaVersion) -> None:
        self.version = version.version
        self.columns = version.columns
        self.position = {column.name: index for index, column in enumerate(self.columns)}
        self._by_folded = defaultdict(list)
        self._children = defaultdict(list)
        for column in self.columns:
            self._by_folded[column.name.casefold()].append(column)
            self._children[self._parent(column.name)].append(column)

    def find(self, name: str) -> Column | None:
        """Return the column of exactly that name, or else the only one that differs in case."""
        if name in self.position:
            return self.columns[self.position[name]]
        same = self._by_folded.get(name.casefold(), [])
        return same[0] if len(same) == 1 else None

    def children(self, parent: Column | None) -> list[Column]:
        """Return the fields directly inside a column or, given None, the top-level columns."""
        return self._children.get(parent.name if parent else "", [])

    def _parent(self, name: str) -> str:
        while name := name.rpartition(".")[0]:
            if name in self.position:
                break
        return name


def history_of(versions: Iterable[SchemaVersion]) -> list[Schema]:
    """Index the versions that have columns. One without is an ingestion that saw nothing."""
    return [Schema(version) for version in versions if version.columns]


def known_column(history: Sequence[Schema], name: str) -> Column:
    """Return the column from the newest version that has it, or raise BadInput."""
    for schema in reversed(history):
        if column := schema.find(name):
            return column
    current = [column.name for column in history[-1].columns]
    listed = ", ".join(current[:_MOST_LISTED]) + (", ..." if len(current) > _MOST_LISTED else "")
    ever = (column.name for schema in history for column in schema.columns)
    raise BadInput(
        f"No version of the schema in DataHub has a column {name!r}.",
        did_you_mean(name, ever, f"Its columns are: {listed}."),
    )


def same_type(one: str, other: str) -> bool:
    """Whether two spellings mean one type. A type that ingestion could not tell matches any."""
    first, second = _normalised(one), _normalised(other)
    return first == second or first[0] in _UNKNOWN_TYPES or second[0] in _UNKNOWN_TYPES


def fits_type(typed: str, stored: str) -> bool:
    """Whether what a person typed means the stored type: `varchar` fits `VARCHAR(80)`."""
    return _normalised(typed) in (_normalised(stored), (_normalised(stored)[0], ""))


def type_family(native: str) -> str:
    """Return `number`, `text` or `time`, or else the type's own base name."""
    base = _normalised(native)[0]
    return next((name for name, pattern in _FAMILIES.items() if pattern.match(base)), base)


def _normalised(native: str) -> tuple[str, str]:
    base, _, parameters = "".join(native.casefold().split()).partition("(")
    return _SYNONYMS.get(base, base), parameters.removesuffix(")")
