"""Resolves a statement against the known tables, before or after any of the changes."""

from dataclasses import dataclass, field

from sqlglot import exp

from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import Analysis, Reference, Scope, start_of
from tidegate.code.sql.casts import casts_alike, type_cast_to
from tidegate.code.sql.dialects import read_type, type_name
from tidegate.code.sql.expressions import resolve_column
from tidegate.code.sql.queries import resolve_into, resolve_query
from tidegate.code.sql.relations import FIXED
from tidegate.code.sql.script import Statement
from tidegate.core.findings import FindingKind
from tidegate.patching.sql.changed_table import (
    NEW_ROWS,
    RETYPED,
    Applied,
    ChangedTables,
    ColumnChange,
)
from tidegate.patching.sql.superseded import merged_columns, stands_beside


@dataclass(eq=False)
class PatchAnalysis(Analysis):
    """An analysis in which a use that undoes a change has the term that it had before."""

    catalog: ChangedTables
    shielded: set[Reference] = field(default_factory=set)
    """Uses where a cast back, or the choice of another field, hides a change of type."""
    merges: dict[Reference, exp.Coalesce] = field(default_factory=dict)
    """The uses of a retired column that only fill the gaps in its successor."""
    renamed_fields: dict[Reference, tuple[exp.Expr, str]] = field(default_factory=dict)
    """For each use of a renamed nested field, its old name there and its new one."""

    def value_of(self, reference: Reference) -> str:
        """The term for a use. A renamed field has its new name on both sides of the change."""
        struct: ColumnChange | None = reference.column.struct_label if reference.column else None
        if struct is None:
            return self._as_meant(reference, super().value_of(reference))
        fields = tuple(each.name.lower() for each in reference.fields)
        for path, new_name in struct.field_names.items():
            if fields[: len(path)] != path:
                continue
            if struct in self.catalog.applied:
                reference.match = reference.match._replace(stale=True)
            else:
                self.renamed_fields[reference] = (reference.fields[len(path) - 1], new_name)
                fields = (*path[:-1], new_name.lower(), *fields[len(path) :])
        value = reference.match.columns[0].value
        if not any(path[: len(fields)] == fields[: len(path)] for path in struct.fields):
            self.shielded.add(reference)
            value = value if struct.retyped else value.removesuffix(RETYPED)
        return value + "".join(f".{name!r}" for name in fields)

    def _as_meant(self, reference: Reference, value: str) -> str:
        """Beside its successor, a superseded column stands for just the values that it has."""
        change = self.catalog.old_names.get(reference.identifier.name.lower())
        applied = self.catalog.applied
        if not (change and change.successor) or change.retired or change in applied:
            return value
        is_known = change.successor in applied and value.endswith(change.mark)
        if is_known and stands_beside(reference.identifier, change.successor.new_name):
            self.shielded.add(reference)
            return value + RETYPED
        return value

    def value_of_coalesce(self, call: exp.Coalesce, scope: Scope) -> str | None:
        """The term that a superseded column had, for `coalesce(new, old)` over one row."""
        changes = [each for each in self.catalog.changes if each.successor]
        if not (changes and (pair := merged_columns(call))):
            return None
        noted = len(self.references)
        (new, _), (_, old) = (resolve_column(self, each.parts, scope) for each in pair)
        values = {c.value.removesuffix(RETYPED) for c in old.match.columns} if old else set()
        whole = new.removesuffix(NEW_ROWS)
        change = next((each for each in changes if whole.endswith(each.mark)), None)
        if old and change and values == {whole} and self._keeps_type(call.this, change):
            if change.retired:
                self.merges[old] = call
            else:
                self.shielded.add(old)
            return whole
        del self.references[noted:]
        return None

    def _keeps_type(self, operand: exp.Expr, change: ColumnChange) -> bool:
        if not isinstance(operand, exp.Cast):
            return True
        return type_cast_to(operand, self.rules) == read_type(change.old_type, self.rules)

    def fixed_value(self, node: exp.Expr) -> str | None:
        """The term of a filled column, for an expression that is its value."""
        alike = (each for each in self.catalog.changes if type(each.fill_tree) is type(node))
        return next((FIXED + each.fill for each in alike if each.fill_tree == node), None)

    def value_of_cast(self, reference: Reference, value: str, cast: exp.Expr) -> str | None:
        """One term for before and after the change, if the cast gives the same values in both."""
        before = value.removesuffix(RETYPED)
        retyped = (each for each in self.catalog.changes if each.retyped)
        change = next((each for each in retyped if before.endswith(each.mark)), None)
        kind = type_cast_to(cast, self.rules)
        if change is None or kind is None:
            return None
        old, new = (read_type(each, self.rules) for each in (change.old_type, change.new_type))
        is_undone = type(cast) is exp.Cast and kind == old
        if not (is_undone or casts_alike(old, new, kind)):
            return None
        self.shielded.add(reference)
        return before if is_undone else f"{before}::{cast.key} {type_name(kind)}"


def analyse(statement: Statement, catalog: ChangedTables, applied: Applied) -> PatchAnalysis:
    """Resolve a statement against the tables as they are once `applied` is made."""
    tables = catalog.after(applied)
    analysis = PatchAnalysis(tables, statement.rules, statement.script, resolve_query)
    resolve_into(analysis, statement)
    for name, node, _ in analysis.misread:
        if name.lower() in catalog.old_names:
            reason = f"{name} may be the changed column here, but it does not parse as a column."
            analysis.doubts.append(Problem.unknown(FindingKind.COLUMN, start_of(node), reason))
    return analysis
