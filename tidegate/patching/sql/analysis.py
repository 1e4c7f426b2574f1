"""Resolves a statement against the changed table, before or after any of its changes."""

from dataclasses import dataclass, field

from sqlglot import exp

from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import Analysis, Reference, start_of
from tidegate.code.sql.casts import read_type
from tidegate.code.sql.queries import resolve_query
from tidegate.code.sql.relations import Column
from tidegate.code.sql.script import Statement
from tidegate.code.sql.statements import resolve_into
from tidegate.core.findings import FindingKind
from tidegate.patching.sql.changed_table import RETYPED, Applied, ChangedTables, ColumnChange


@dataclass(eq=False)
class PatchAnalysis(Analysis):
    """An analysis in which a use that undoes a change has the term that it had before."""

    catalog: ChangedTables
    shielded: set[Reference] = field(default_factory=set)
    """Uses where a cast back, or the choice of another field, hides a change of type."""
    renamed_fields: dict[Reference, tuple[exp.Expr, str]] = field(default_factory=dict)
    """For each use of a renamed nested field, its old name there and its new one."""

    def value_of(self, reference: Reference) -> str:
        """The term for a use. A renamed field has its new name on both sides of the change."""
        struct: ColumnChange | None = reference.column.struct_label if reference.column else None
        if struct is None:
            return super().value_of(reference)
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

    def value_of_cast(self, reference: Reference, value: str, kind: exp.Expr) -> str | None:
        """The term that a retyped column had, if it is cast to its old type."""
        change = change_of(reference.column)
        if not (change and change.retyped and kind == read_type(change.old_type, self.rules)):
            return None
        self.shielded.add(reference)
        return value.removesuffix(RETYPED)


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


def change_of(column: Column | None) -> ColumnChange | None:
    """What happens to a column that still goes by the name that the changed table gives it."""
    return column.label if column else None


def changes_of(reference: Reference) -> list[ColumnChange]:
    """What happens to the columns that a name may mean, or to fields in them."""
    labels = (column.label or column.struct_label for column in reference.match.columns)
    return list(filter(None, labels))
