"""The changed table and the other known tables, before or after any of the changes."""

import copy
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence

from tidegate.code.sql.casts import read_type
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.relations import RETYPED, Column, ColumnChange, unknown_columns
from tidegate.core.changes import Drop, Rename, Retype
from tidegate.core.errors import BadInput, did_you_mean
from tidegate.patching.model import PatchRequest

Lookup = Callable[[str], Mapping[str, str] | None]
Applied = frozenset[ColumnChange]
# Pairs of a table's path and a lower-case name that it is known to have.
Witnessed = frozenset[tuple[tuple[str, ...], str]]
_PLACEHOLDER = re.compile(r"[:&{<]|[$#][({]")
# BigQuery's partition decorator, and Delta Lake's version.
_SNAPSHOT_SUFFIX = re.compile(r"(\$\d{4,10}|@v?\d+)$")


def is_placeholder(name: str) -> bool:
    """Whether a client fills this part of a table's name in, as with psql's `:schema`."""
    return _PLACEHOLDER.match(name) is not None


def written_parts(dotted: str) -> tuple[str, ...]:
    """Unquoted, with their case and any empty part kept, since a dialect gives both meaning."""
    return tuple(part.strip(' "`[]') for part in dotted.split("."))


def same_table(one: Sequence[str], other: Sequence[str]) -> bool:
    """Whether the names agree as far as both go. T-SQL's `db..t` leaves a part empty."""
    pairs = zip(reversed(one), reversed(other), strict=False)
    return all(a.lower() == b.lower() or not a or not b for a, b in pairs)


def _new_leaf(rename: Rename) -> str | None:
    """The `c` of `a.b:a.c` or `a.b:c`; None if the field moves to another struct."""
    parent, _, leaf = rename.new_name.rpartition(".")
    return leaf if parent.lower() in ("", rename.column.rpartition(".")[0].lower()) else None


class KnownTables:
    def __init__(self, request: PatchRequest, rules: Rules, lookup: Lookup | None) -> None:
        self.table = request.table
        self._path = written_parts(request.table)
        if not self._path[-1]:
            raise BadInput(f"{request.table[:80]!r} names no table.", "Write it as schema.table.")
        self._rules = rules
        self._lookup = lookup
        self._schemas: dict[str, list[tuple[tuple[str, ...], Mapping[str, str]]]]
        self._schemas = defaultdict(list)
        for name, columns in request.schemas.items():
            if columns:
                path = written_parts(name)
                self._schemas[path[-1].lower()].append((path, columns))
        self.schema = self._given(self._path) or self._looked_up(request)
        self.changes = self._gather(request)
        self.everything: Applied = frozenset(self.changes)
        self.new_names = {c.new_name.lower(): c for c in self.changes if c.renamed}
        self.old_names = {c.old_name.lower(): c for c in self.changes}
        self.has_nested_changes = any(change.fields for change in self.changes)
        self.reuses_names = bool(self.new_names.keys() & self.old_names.keys())
        """Whether a name means one column before the change and another after it."""
        self._refuse_taken_names()
        wildcard = r"|\w\*`" if rules.family in ("bigquery", "") else ""
        self.mention = re.compile(rf"(?<!\w){re.escape(self._path[-1])}(?!\w){wildcard}", re.I)
        self._witnessed: Witnessed = frozenset()
        self._other_columns: dict[tuple[str, ...], list[Column]] = {}
        self._target_columns: dict[Applied, list[Column]] = {}

    def knowing(self, witnessed: Witnessed) -> "KnownTables":
        informed = copy.copy(self)
        informed._witnessed = witnessed
        return informed

    def is_target(self, path: Sequence[str]) -> bool:
        qualifiers = ["" if is_placeholder(part) else part for part in path[:-1]]
        name = _SNAPSHOT_SUFFIX.sub("", path[-1])
        ours = self._path[-1]
        if name.endswith("*") and f"{ours}_".lower().startswith(name[:-1].lower()):
            name = ours
        twins = {known[-1] for known, _ in self._schemas.get(ours.lower(), ())}
        if not name:
            return False
        if name != ours and {name, ours} <= twins:
            return False
        return same_table((*qualifiers, name), self._path)

    def target_columns(self, applied: Applied) -> list[Column]:
        if applied not in self._target_columns:
            by_name = {change.old_name: change for change in self.changes}
            columns = [
                self._changed(column, change, change in applied)
                if (change := by_name.get(column.spelling))
                else column
                for column in self._columns(list(self.schema or by_name))
            ]
            if not self.schema:
                rest = Column("", "", lacks=frozenset(self.old_names | self.new_names))
                columns = [*(column._replace(floating=True) for column in columns), rest]
            self._target_columns[applied] = columns
        return self._target_columns[applied]

    def other_columns(self, path: Sequence[str]) -> list[Column]:
        schema = self._given(path) or (self._lookup and self._lookup(".".join(path)))
        if not schema:
            # Only under the very same name: `raw.budgets` says nothing about `budgets`.
            seen = sorted(
                {n for t, n in self._witnessed if len(t) == len(path) and same_table(t, path)}
            )
            known = [column._replace(floating=True) for column in self._columns(seen)]
            return [*known, unknown_columns()._replace(lacks=frozenset(seen))]
        names = tuple(schema)
        if names not in self._other_columns:
            self._other_columns[names] = self._columns(list(names))
        return self._other_columns[names]

    def _columns(self, names: list[str]) -> list[Column]:
        # DataHub lists the fields of a struct beside the struct, under dotted names.
        known = set(names)
        names = [name for name in names if "." not in name or name.split(".")[0] not in known]
        spellings = Counter(name.lower() for name in names)
        return [
            Column(name, repr(name), spelling=name)
            if spellings[name.lower()] > 1
            else Column(
                self._rules.catalog_key(name), repr(name.lower()), None, name, from_catalog=True
            )
            for name in names
        ]

    def _changed(self, column: Column, change: ColumnChange, applied: bool) -> Column:
        column = column._replace(change=change, struct=change if change.fields else None)
        if applied and (change.retyped or change.fields):
            column = column._replace(value=column.value + RETYPED)
        if applied and (change.renamed or change.dropped):
            name = self._rules.catalog_key(change.new_name)
            column = column._replace(name=name, former=change.old_name.lower(), gone=change.dropped)
        return column

    def _given(self, path: Sequence[str]) -> Mapping[str, str] | None:
        named = self._schemas.get(path[-1].lower(), ())
        matches = [(known, columns) for known, columns in named if same_table(known, path)]
        if len(matches) > 1:
            matches = [match for match in matches if match[0] == tuple(path)] or [
                match for match in matches if len(match[0]) == len(path)
            ]
        return matches[0][1] if len(matches) == 1 else None

    def _looked_up(self, request: PatchRequest) -> Mapping[str, str] | None:
        """A lookup may already show the table as it is after the change; then it is no use."""
        schema = self._lookup(request.table) if self._lookup else None
        names = {name.lower() for name in schema or ()}
        old = {change.column.lower() for change in request.changes}
        new = {change.new_name.lower() for change in request.changes if isinstance(change, Rename)}
        return schema if old <= names and not new & names else None

    def _gather(self, request: PatchRequest) -> tuple[ColumnChange, ...]:
        gathered: dict[str, ColumnChange] = {}
        for change in request.changes:
            name, field = self._locate(change.column)
            column = gathered.setdefault(name.lower(), ColumnChange(name, name))
            column.changes += (change,)
            if field:
                column.fields += (field,)
                if isinstance(change, Rename) and (leaf := _new_leaf(change)):
                    column.field_names[field] = leaf
            elif isinstance(change, Drop):
                column.dropped = True
            elif isinstance(change, Retype):
                column.old_type = change.old_type or (self.schema or {}).get(name)
                column.new_type = change.new_type
                old, new = (read_type(t, self._rules) for t in (column.old_type, column.new_type))
                column.retyped = old is None or old != new
            elif self._rules.catalog_key(change.new_name) != self._rules.catalog_key(name):
                column.new_name = change.new_name
        for column in gathered.values():
            # A field that also changes type, or takes another's name, is left to a person.
            column.field_names = {
                path: name
                for path, name in column.field_names.items()
                if sum(other[: len(path)] == path[: len(other)] for other in column.fields) == 1
                and (*path[:-1], name.lower()) not in column.fields
                and not any((*p[:-1], n.lower()) == path for p, n in column.field_names.items())
            }
        return tuple(gathered.values())

    def _locate(self, wanted: str) -> tuple[str, tuple[str, ...]]:
        """The column as the schema spells it, and the path of the nested field that is meant."""
        root, *field = wanted.split(".")
        if not self.schema:
            return root, tuple(part.lower() for part in field)
        by_lower = {name.lower(): name for name in self.schema}
        if field and root.lower() in by_lower:
            return by_lower[root.lower()], tuple(part.lower() for part in field)
        if wanted.lower() not in by_lower:
            raise BadInput(
                f"The schema of {self.table} has no column {wanted!r}.",
                did_you_mean(wanted, self.schema, "Give the schema as it was before the change."),
            )
        return (wanted if wanted in self.schema else by_lower[wanted.lower()]), ()

    def _refuse_taken_names(self) -> None:
        for name in self.schema or ():
            holder = self.old_names.get(name.lower())
            if name.lower() in self.new_names and not (
                holder and (holder.renamed or holder.dropped)
            ):
                raise BadInput(
                    f"{self.table} already has a column {name!r}.",
                    "Give the schema as it was before the change, or drop or rename that column.",
                )
