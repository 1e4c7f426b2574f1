"""Looks up columns, and compares their names and types across versions of a schema."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from tidegate.catalog.model import Column, SchemaVersion
from tidegate.core.errors import BadInput, did_you_mean

_MOST_LISTED = 12
# Case matters to these engines, and their connectors keep it. Oracle's writes upper-case names in
# lower case, but always. Those of Snowflake, SQL Server, BigQuery and dbt do so by an option.
_CASE_SENSITIVE_PLATFORMS = ("clickhouse", "cockroachdb", "oracle", "postgres", "timescaledb")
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
_WORD = re.compile(r"[A-Z]+(?![^\W\dA-Z_])|[A-Z]?[^\W\dA-Z_]+|\d+")
# Words that say what kind of value a column holds, and nothing about which.
GENERIC_WORDS = frozenset(
    {"at", "by", "code", "count", "date", "flag", "has", "id", "is", "key", "of", "on", "type"}
)


class Schema:
    """One version's columns, by name and as a tree."""

    def __init__(self, version: SchemaVersion) -> None:
        self.version = version.version
        self.columns = version.columns
        self.case_sensitive = version.case_sensitive
        self.position = {column.name: index for index, column in enumerate(self.columns)}
        self._by_folded = defaultdict(list)
        self._children = defaultdict(list)
        for column in self.columns:
            self._by_folded[column.name.casefold()].append(column)
            self._children[self._parent(column.name)].append(column)

    def key(self, name: str) -> str:
        """Return the form in which names are compared. Equal keys are one name on the platform."""
        return name if self.case_sensitive else name.casefold()

    def column(self, name: str) -> Column | None:
        """Return the column that has this name on the platform, given a catalog's spelling."""
        return None if self.case_sensitive and name not in self.position else self.find(name)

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


def is_case_sensitive(platform: str) -> bool:
    """Whether a column of this DataHub platform was renamed if only its name's case changed."""
    return platform in _CASE_SENSITIVE_PLATFORMS


def history_of(versions: Iterable[SchemaVersion]) -> list[Schema]:
    """Index the versions that have columns. One without is an ingestion that saw nothing."""
    return [Schema(version) for version in versions if version.columns]


def known_column(history: Sequence[Schema], name: str) -> Column:
    """Return the column that a person means, from the newest version with it, or raise BadInput."""
    for look_up in (Schema.column, Schema.find):
        for schema in reversed(history):
            if column := look_up(schema, name):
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


def alike(one: str, other: str) -> bool:
    """Whether one name is the other with words added, joined, shortened or reordered."""
    fewer, more = sorted((words_of(one), words_of(other)), key=len)
    short, long = sorted(("".join(fewer), "".join(more)), key=len)
    if short == long or (2 * len(short) > len(long) and _shortens(short, long)):
        return True
    return not GENERIC_WORDS.issuperset(fewer) and all(
        any(_same_word(word, each) for each in more) for word in fewer
    )


@lru_cache(maxsize=8192)
def words_of(name: str) -> tuple[str, ...]:
    """Split a column's own name into lower-case words and numbers, in snake or camel case."""
    return tuple(word.casefold() for word in _WORD.findall(name.rpartition(".")[2])) or (name,)


@lru_cache(maxsize=1024)
def _normalised(native: str) -> tuple[str, str]:
    base, _, parameters = "".join(native.casefold().split()).partition("(")
    return _SYNONYMS.get(base, base), parameters.removesuffix(")")


def _same_word(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    misspelt = len(short) > 4 and short[0] == long[0] and sorted(short) == sorted(long)
    return short == long or misspelt or _shortens(short, long)


def _shortens(short: str, long: str) -> bool:
    """Whether one abbreviates the other, as `qty` does `quantity`. Digits must be the same."""
    if len(short) < 2 or short[0] != long[0] or _digits(short) != _digits(long):
        return False
    letters = iter(long)
    return all(letter in letters for letter in short)


def _digits(text: str) -> list[str]:
    return list(filter(str.isdigit, text))
