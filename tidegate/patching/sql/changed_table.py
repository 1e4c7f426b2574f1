"""The tables of a request, with the changed one as it is before or after any of the changes."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from sqlglot import exp

from tidegate.code.sql.analysis import Reference
from tidegate.code.sql.dialects import Rules, read_type
from tidegate.code.sql.relations import FIXED, Column, Relation
from tidegate.code.sql.schemas import Lookup, Tables, among_unknown, schema_lookup, unlisted
from tidegate.code.sql.widenings import Widening, widening
from tidegate.core.changes import Change, Loss, Rename, Retype, Supersede
from tidegate.core.errors import BadInput, did_you_mean
from tidegate.core.table_name import TableName
from tidegate.patching.fills import typed_fill
from tidegate.patching.model import PatchRequest

# Ends the term of a column whose type has changed, until a cast to the old type takes it off.
# That of a superseded column has it too, until a coalesce with its successor does.
RETYPED = "~"
NEW_ROWS = "+"
InferredColumns = frozenset[tuple[TableName, str]]
"""Pairs of a table and a lower-case column name that queries show it to have."""


@dataclass(eq=False)
class ColumnChange:
    """Everything that happens to one column of the table."""

    old_name: str
    new_name: str
    changes: tuple[Change, ...] = ()
    added: bool = False
    dropped: bool = False
    """Its old values are gone: it is dropped or redefined."""
    retyped: bool = False
    old_type: str | None = None
    new_type: str | None = None
    widening: Widening | None = None
    """Set if the new type is wider. Then only the uses that can notice count."""
    fields: tuple[tuple[str, ...], ...] = ()
    """Paths of the nested fields that change, where the column itself stays."""
    field_names: dict[tuple[str, ...], str] = field(default_factory=dict)
    """The new names of those that are only renamed."""
    successor: "ColumnChange | None" = None
    """The added column that new rows fill in this one's place."""
    succeeds: bool = False
    """It is such a successor."""
    fill: str = ""
    """The SQL that a person gave for a dropped column, as it stands in a use."""
    fill_tree: exp.Expr | None = None
    retired: bool = False
    """It is gone, and its successor has all the values that are left."""

    @property
    def renamed(self) -> bool:
        return self.old_name != self.new_name

    @property
    def recased(self) -> bool:
        """Whether its name changes only in case, and the engine tells the two apart."""
        return self.renamed and self.old_name.lower() == self.new_name.lower()

    @property
    def mark(self) -> str:
        """Ends the term of a retyped column's old values, so that it shows under any alias."""
        return f"^{self.old_name!r}"

    def __str__(self) -> str:
        return " and ".join(map(str, self.changes))


Applied = frozenset[ColumnChange]
"""The changes that have been made so far."""


class ChangedTables(Tables):
    """The tables of a request, with the changed one as the target, after the `applied` changes."""

    is_model = False
    """Whether a query's result is a table, whose readers are judged in turn."""

    def __init__(self, request: PatchRequest, rules: Rules, lookup: Lookup | None) -> None:
        if not TableName.parse(request.table).table:
            raise BadInput(f"{request.table[:80]!r} names no table.", "Write it as schema.table.")
        given = schema_lookup(request.schemas)
        super().__init__(rules, given, request.table)
        if lookup:
            self.schema = self.schema or _schema_before(request, lookup)
            self._lookup = lambda name: given(name) or lookup(name)
        self._spellings = {TableName.parse(name).table for name, c in request.schemas.items() if c}
        self.changes = self._gather(request)
        self.applied: Applied = frozenset()
        self.everything: Applied = frozenset(self.changes)
        self.new_names = {c.new_name.lower(): c for c in self.changes if c.renamed or c.added}
        self.old_names = {c.old_name.lower(): c for c in self.changes if not c.added}
        self.watched = {*self.old_names, *self.new_names}
        self.follows_fields = any(change.fields for change in self.changes)
        self.has_fixed_values = any(change.fill for change in self.changes)
        self.follows_casts = any(change.retyped for change in self.changes)
        reused = self.new_names.keys() & self.old_names.keys()
        self.recased = {c.new_name.lower() for c in self.changes if c.recased}
        """The names, in lower case, of the columns that change only in case."""
        self.reuses_names = bool(reused - self.recased)
        """Whether a name means one column before the change and another after it."""
        self._refuse_taken_names()
        self._inferred: InferredColumns = frozenset()
        self._target_columns: dict[Applied, list[Column]] = {}

    def after(self, applied: Applied) -> Self:
        changed = copy.copy(self)
        changed.applied = applied
        return changed

    def knowing(self, inferred: InferredColumns) -> Self:
        """The same tables, with the columns that queries show some of them to have."""
        informed = copy.copy(self)
        informed._inferred = inferred
        return informed

    def asking(self, lookup: Lookup) -> Self:
        """The same tables, with the columns of all but the changed one from another lookup."""
        other = copy.copy(self)
        other._lookup = lookup
        return other

    def is_target(self, path: Sequence[str]) -> bool:
        """Whether this may be the changed table, and not a given one that differs only in case."""
        name, ours = path[-1], self._name.table
        is_twin = name != ours and name.lower() == ours.lower() and {name, ours} <= self._spellings
        return not is_twin and super().is_target(path)

    def arriving_as(self, identifier: exp.Expr) -> ColumnChange | None:
        """The change that gives a column the name which is written here."""
        change = self.new_names.get(identifier.name.lower())
        if change and change.recased:
            is_new = self.rules.key_of(identifier) == self.rules.catalog_key(change.new_name)
            return change if is_new else None
        return change

    def target_columns(self) -> list[Column]:
        """The changed table's columns, each labelled with its `ColumnChange` if it has one."""
        applied = self.applied
        if applied not in self._target_columns:
            by_name = {change.old_name: change for change in self.changes}
            added = [change.new_name for change in self.changes if change.added]
            names = dict.fromkeys([*(self.schema or by_name), *added])
            columns = [
                self._changed(column, change, change in applied)
                if (change := by_name.get(column.spelling))
                else column
                for column in self._columns(list(names))
            ]
            if not self.schema:
                columns = among_unknown(columns, self.watched)
            self._target_columns[applied] = columns + unlisted(self.schema, self.watched)
        return self._target_columns[applied]

    def relation(self, name: TableName) -> Relation:
        """Another table, with its inferred columns if it has no schema."""
        relation = super().relation(name)
        if not (self._inferred and relation.columns[0].is_unknown):
            return relation
        # Only under the very same name: `raw.budgets` says nothing about `budgets`.
        seen = sorted({n for t, n in self._inferred if len(t) == len(name) and t.matches(name)})
        return relation._replace(columns=among_unknown(self._columns(seen), seen))

    def _columns(self, names: list[str]) -> list[Column]:
        # Where a name changes in case, only its exact spelling finds a column, in any table.
        return [
            column._replace(from_catalog=False) if column.name.lower() in self.recased else column
            for column in super()._columns(names)
        ]

    def _changed(self, column: Column, change: ColumnChange, applied: bool) -> Column:
        column = column._replace(label=change, struct_label=change if change.fields else None)
        if change.fill:
            column = column._replace(value=FIXED + change.fill)
        if change.succeeds:
            old = next(each for each in self.changes if each.successor is change)
            term = repr(old.old_name.lower()) + old.mark
            column = column._replace(value=term if old.retired else term + NEW_ROWS)
        if change.added:
            # With `former` set, the resolver knows that valid code may mean another column.
            former = column.spelling.lower() if applied else None
            return column._replace(gone=not applied, former=former)
        if change.retyped or change.successor:
            column = column._replace(value=column.value + change.mark)
        if applied and change.retired:
            return column._replace(former=change.old_name.lower(), gone=True)
        is_altered = change.retyped and not change.widening
        if applied and (change.successor or is_altered or change.fields):
            column = column._replace(value=column.value + RETYPED)
        if applied and (change.renamed or change.dropped):
            name = self.rules.catalog_key(change.new_name)
            column = column._replace(name=name, former=change.old_name.lower(), gone=change.dropped)
        return column

    def _gather(self, request: PatchRequest) -> tuple[ColumnChange, ...]:
        gathered: dict[str, ColumnChange] = {}
        for change in request.changes:
            name, nested = self._locate(change.column)
            column = gathered.setdefault(
                name if self.schema else name.lower(), ColumnChange(name, name)
            )
            column.changes += (change,)
            if nested:
                column.fields += (nested,)
                if isinstance(change, Rename) and (leaf := _new_leaf(change)):
                    column.field_names[nested] = leaf
            elif isinstance(change, Supersede):
                self._supersede(column, change)
            elif isinstance(change, Loss):
                column.dropped = True
                if sql := request.fills.get(name.lower()):
                    column.fill = typed_fill(name, sql, (self.schema or {}).get(name), self.rules)
                    column.fill_tree = exp.condition(column.fill, dialect=self.rules.parser)
            elif isinstance(change, Retype):
                column.old_type = change.old_type or (self.schema or {}).get(name)
                column.new_type = change.new_type
                old, new = (read_type(t, self.rules) for t in (column.old_type, column.new_type))
                column.retyped = old is None or old != new
                column.widening = widening(old, new, self.rules)
            elif self.rules.catalog_key(change.new_name) != self.rules.catalog_key(name):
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
        added = (ColumnChange(each.column, each.column, added=True) for each in request.additions)
        successors = filter(None, (each.successor for each in gathered.values()))
        return (*gathered.values(), *successors, *added)

    def _supersede(self, column: ColumnChange, change: Supersede) -> None:
        schema = self.schema or {}
        listed = (each for each in schema if each.lower() == change.new_name.lower())
        name = next(listed, change.new_name)
        column.successor = ColumnChange(name, name, (change,), added=True, succeeds=True)
        column.old_type, column.new_type = schema.get(column.old_name), schema.get(name)
        column.retired = change.is_dropped

    def _locate(self, wanted: str) -> tuple[str, tuple[str, ...]]:
        """The column as the schema spells it, and the path of the nested field that is meant."""
        root, *nested = wanted.split(".")
        if not self.schema:
            return root, tuple(part.lower() for part in nested)
        by_lower = self._by_lower
        if nested and root.lower() in by_lower:
            return by_lower[root.lower()], tuple(part.lower() for part in nested)
        if wanted.lower() not in by_lower:
            raise BadInput(
                f"The schema of {self.table} has no column {wanted!r}.",
                did_you_mean(wanted, self.schema, "Give the schema as it was before the change."),
            )
        return (wanted if wanted in self.schema else by_lower[wanted.lower()]), ()

    @cached_property
    def _by_lower(self) -> dict[str, str]:
        return {name.lower(): name for name in self.schema or ()}

    def _refuse_taken_names(self) -> None:
        renames = (each for c in self.changes for each in c.changes if isinstance(each, Rename))
        recased = {
            each.new_name
            for each in renames
            if each.only_changes_case
            and self.rules.catalog_key(each.column) != self.rules.catalog_key(each.new_name)
        }
        for name in self.schema or ():
            holder = self.old_names.get(name.lower())
            is_freed = holder and (holder.renamed or holder.dropped)
            arrival = self.new_names.get(name.lower())
            if arrival and arrival.succeeds:
                continue  # the schema may be today's, which has both
            if name in recased or (name.lower() in self.new_names and not is_freed):
                raise BadInput(
                    f"{self.table} already has a column {name!r}.",
                    "Give the schema as it was before the change, or drop or rename that column.",
                )


def change_of(column: Column | None) -> ColumnChange | None:
    """What happens to a column that still goes by the name that the changed table gives it."""
    return column.label if column else None


def current_name(column: Column) -> str:
    """The name that a column goes by once the applied changes are made."""
    return str(column.label.new_name) if column.label and column.former else column.spelling


def changes_of(reference: Reference) -> list[ColumnChange]:
    """What happens to the columns that a name may mean, or to fields in them."""
    labels = (column.label or column.struct_label for column in reference.match.columns)
    return list(filter(None, labels))


def _schema_before(request: PatchRequest, lookup: Lookup) -> Mapping[str, str] | None:
    """Look the table up. A lookup that already shows it as it is after the change is no use."""
    schema = lookup(request.table)
    names = {name.lower() for name in schema or ()}
    old = {change.column.lower() for change in request.changes}
    recased = {each.new_name for each in request.renames if each.only_changes_case}
    new = {name.lower() for name in request.new_names if name not in recased}
    new -= {each.new_name.lower() for each in request.supersessions}
    return schema if old <= names and not new & names and recased.isdisjoint(schema or ()) else None


def _new_leaf(rename: Rename) -> str | None:
    """The `c` of `a.b:a.c` or `a.b:c`; None if the field moves to another struct."""
    parent, _, leaf = rename.new_name.rpartition(".")
    return leaf if parent.lower() in ("", rename.column.rpartition(".")[0].lower()) else None
