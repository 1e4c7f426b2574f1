"""The tables that a statement is resolved against, and the `--schema` file that may list them."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.relations import Column, Relation, unknown_columns
from tidegate.core.changes import Schemas
from tidegate.core.encoding import decode
from tidegate.core.errors import BadInput
from tidegate.core.table_name import TableName

Lookup = Callable[[str], Mapping[str, str] | None]
"""Gives all the columns of the table with this dotted name, and their types; None if unknown."""

_WILDCARD = re.compile(r"\*(?:`|(?<=\w\*))")
_PLACEHOLDER = re.compile(r"[:&{<]|[$#][({]")
# BigQuery's partition decorator, and Delta Lake's version.
_SNAPSHOT_SUFFIX = re.compile(r"(\$\d{4,10}|@v?\d+)$")
MAX_SCHEMA_BYTES = 256 * 1024 * 1024
_NOT_SCHEMAS = (ValueError, KeyError, TypeError, AttributeError)
_REMEDY = 'Give JSON such as {"raw.orders": {"id": "integer"}}, or dbt\'s catalog.json.'


class LeadingColumns(dict[str, str]):
    """The first columns of a table, in order, with their types. Others may follow them."""


class Tables:
    """The tables that SQL may name, one of which may be the target of a question.

    The resolver records where the target is used, and each use of the names in `watched`. The
    target's watched columns carry a label; all of its columns do if none is watched.
    """

    records_every_name = False
    """Whether the use of any name is recorded, and not only that of a watched one."""
    lists_partly = False
    """Whether a table's unknown columns may include those that it lists."""
    follows_fields = False
    """Whether some columns have a `struct_label`."""
    follows_casts = False
    """Whether the analysis is asked for the term of each cast of a column."""
    has_fixed_values = False
    """Whether the analysis is asked if each expression is the value of a filled column."""
    ignores_output_names = False
    """Whether a statement's form leaves out the names of its result, for the caller to compare."""

    def __init__(
        self,
        rules: Rules,
        lookup: Lookup | None = None,
        table: str = "",
        watched: Iterable[str] = (),
    ) -> None:
        self.table = table
        self.schema = lookup(table) if lookup and table else None
        self.watched = {name.lower() for name in watched}
        self._name = TableName.parse(table)
        self.rules = rules
        self._lookup = lookup
        self._listed: dict[tuple[str, ...], list[Column]] = {}
        wildcard = _wildcards_over(self._name.table) if rules.family in ("bigquery", "") else ""
        self.mention = re.compile(rf"(?<!\w){re.escape(self._name.table)}(?!\w){wildcard}", re.I)
        """Finds the text that may name the target."""

    def is_mentioned_in(self, text: str) -> bool:
        """Whether `mention` is found in a text. This is much faster where it is not."""
        may_hold = self._name.table.lower() in text.lower() or _WILDCARD.search(text)
        return bool(may_hold and self.mention.search(text))

    def is_target(self, path: Sequence[str]) -> bool:
        """Whether a table that the code names with these parts may be the target."""
        qualifiers = ["" if is_placeholder(part) else part for part in path[:-1]]
        name = _SNAPSHOT_SUFFIX.sub("", path[-1])
        ours = self._name.table
        if name.endswith("*") and _is_within(ours, name[:-1]):
            name = ours
        return bool(name and ours) and self._name.is_written_as((*qualifiers, name))

    def is_wildcard(self, path: Sequence[str]) -> bool:
        """Whether a name that may be the target's stands for other tables or shards as well."""
        return path[-1].endswith("*") and path[-1].lower() != self._name.table.lower()

    def target_columns(self) -> list[Column]:
        """The target's columns. Without a schema, it is taken to have the watched ones."""
        columns = self._columns(list(self.schema or sorted(self.watched)))
        if not self.schema:
            columns = among_unknown(columns, self.watched)
        columns += unlisted(self.schema, self.watched)
        return [
            column._replace(label=self.table)
            if not self.watched or column.spelling.lower() in self.watched
            else column
            for column in columns
        ]

    def columns_of(self, dotted: str) -> Mapping[str, str] | None:
        """What the lookup says of a table."""
        return self._lookup(dotted) if self._lookup else None

    def relation(self, name: TableName) -> Relation:
        """The rows and columns of a table other than the target."""
        schema = self.columns_of(str(name))
        names = tuple(schema or ())
        if names not in self._listed:
            self._listed[names] = self._columns(list(names)) or [unknown_columns()]
        return Relation(repr(name.folded()), self._listed[names] + unlisted(schema), path=name)

    def stands_for_columns(self, name: str) -> bool:
        """Whether an output of this name is a stand-in for any number of unknown columns."""
        return False

    def _columns(self, names: list[str]) -> list[Column]:
        # DataHub lists the fields of a struct beside the struct, under dotted names.
        known = set(names)
        names = [name for name in names if "." not in name or name.split(".")[0] not in known]
        spellings = Counter(name.lower() for name in names)
        return [
            Column(name, repr(name), spelling=name)
            if spellings[name.lower()] > 1
            else Column(
                self.rules.catalog_key(name), repr(name.lower()), None, name, from_catalog=True
            )
            for name in names
        ]


def schema_lookup(schemas: Schemas) -> Lookup:
    """Find a table among `schemas`, which may qualify its name more or less than the code does."""
    by_table = defaultdict(list)
    for dotted, columns in schemas.items():
        if columns:
            name = TableName.parse(dotted)
            by_table[name.table.lower()].append((name, columns))

    def lookup(dotted: str) -> Mapping[str, str] | None:
        wanted = TableName.parse(dotted)
        found = [each for each in by_table.get(wanted.table.lower(), ()) if wanted.matches(each[0])]
        if len(found) > 1:
            exact = [each for each in found if each[0] == wanted]
            found = exact or [each for each in found if len(each[0]) == len(wanted)]
        return found[0][1] if len(found) == 1 else None

    return lookup


def among_unknown(columns: Sequence[Column], lacks: Iterable[str]) -> list[Column]:
    """The columns of a table that has these in some place, and others not called as in `lacks`."""
    rest = Column("", "", lacks=frozenset(lacks))
    return [*(column._replace(floating=True) for column in columns), rest]


def unlisted(schema: Mapping[str, str] | None, lacks: Iterable[str] = ()) -> list[Column]:
    """What follows the columns that a schema lists: nothing, or any number of others."""
    if not (schema and isinstance(schema, LeadingColumns)):
        return []
    return [Column("", "", lacks=frozenset([*map(str.lower, schema), *lacks]))]


def _is_within(table: str, prefix: str) -> bool:
    """Whether BigQuery's `prefix*` covers the table, or date shards that go by its name."""
    shards = re.fullmatch(rf"{re.escape(table)}_\d*", prefix, re.I)
    return bool(shards) or table.lower().startswith(prefix.lower())


def _wildcards_over(table: str) -> str:
    """Alternatives for `mention`. "` " is what stands between tokens when those are searched."""
    prefixes = "|".join(re.escape(table[:end]) for end in range(1, len(table) + 1))
    return rf"|(?:[.`]|` )(?:{prefixes}|{re.escape(table)}_\d*)(?:` )?\*(?![\w(])|\.(?:`|` )?\*`"


def is_placeholder(name: str) -> bool:
    """Whether a client fills this part of a table's name in, as with psql's `:schema`."""
    return _PLACEHOLDER.match(name) is not None


def read_schemas(path: Path) -> Schemas:
    """Read each table's columns and their types. Raises BadInput."""
    try:
        if path.stat().st_size > MAX_SCHEMA_BYTES:
            raise BadInput(f"{path} is over the limit of {MAX_SCHEMA_BYTES >> 20} MiB.", _REMEDY)
        document = json.loads(decode(path.read_bytes())[0])
    except OSError as error:
        raise BadInput(f"{path} cannot be read: {error.strerror}.", _REMEDY) from error
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not JSON: {error}.", _REMEDY) from error
    try:
        return _as_schemas(document)
    except _NOT_SCHEMAS as error:
        raise BadInput(f"{path} does not list tables with their columns.", _REMEDY) from error


def is_schema_file(text: str, schemas: Schemas) -> bool:
    """Whether `read_schemas` gives just these schemas for a file with this text."""
    try:
        return bool(schemas) and _as_schemas(json.loads(text)) == schemas
    except (*_NOT_SCHEMAS, RecursionError):
        return False


def _as_schemas(document: Any) -> Schemas:
    if "metadata" in document and "nodes" in document:
        document = _from_catalog(document)
    return TypeAdapter(Schemas).validate_python(document)


def _from_catalog(catalog: dict[str, Any]) -> Schemas:
    schemas = {}
    for table in (*catalog["nodes"].values(), *catalog.get("sources", {}).values()):
        parts = (table["metadata"].get(part) for part in ("database", "schema", "name"))
        columns = sorted(table["columns"].values(), key=lambda column: column["index"])
        schemas[".".join(filter(None, parts))] = {each["name"]: each["type"] for each in columns}
    return schemas


def columns_of(table: str, schemas: Schemas) -> dict[str, str] | None:
    """The columns of the one entry that names `table`, with more or fewer qualifiers."""
    wanted = TableName.parse(table).folded()
    matches = []
    for name, columns in schemas.items():
        parts = TableName.parse(name).folded()
        if parts == wanted:
            return columns
        if parts.matches(wanted):
            matches.append(columns)
    return matches[0] if len(matches) == 1 else None
