"""Proves that a statement under the new schema has the form that its original had under the old.

Where no edit can be proved, `explain` tells a person what breaks.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import Reference, Role, start_of
from tidegate.code.sql.script import Statement
from tidegate.core.findings import FindingKind
from tidegate.patching.model import TAKES_ALL_COLUMNS, remedy_for_loss
from tidegate.patching.sql.changed_table import ColumnChange, change_of, changes_of
from tidegate.patching.sql.resolving import PatchAnalysis, analyse
from tidegate.patching.sql.spelling import Speller
from tidegate.patching.sql.widened import Widened

METHOD = (
    "With every name resolved to its source, the patched SQL under the new schema is the same "
    "query as the original under the old one, with the same output names in the same order."
)
_EFFECTS = {
    Role.OUTPUT: "the output",
    Role.FILTER: "a filter",
    Role.RESULT_FILTER: "a filter",
    Role.JOIN: "a join",
    Role.GROUPING: "the grouping",
    Role.DISTINCT: "which rows are distinct",
    Role.ORDERING: "the ordering",
    Role.WRITE: "what is written",
}
_DECIDE_ROWS = (Role.FILTER, Role.RESULT_FILTER, Role.JOIN, Role.GROUPING, Role.DISTINCT)
_Use = tuple[ColumnChange, Problem]
"""A use of a changed column. Its reason says only what the use affects."""


def breakage(before: PatchAnalysis, statement: Statement) -> Problem | None:
    """Why the statement, left as it is, may not survive the change; None if it does."""
    for reference in before.references:
        change = change_of(reference.column)
        # The usual case needs no second analysis.
        if change and (change.renamed or change.dropped) and change not in before.catalog.applied:
            reason = f"{reference.identifier.name} is no longer this column's name."
            return Problem.breaks(FindingKind.COLUMN, start_of(reference.identifier), reason)
    return disprove(before, statement)


def disprove(before: PatchAnalysis, patched: Statement) -> Problem | None:
    """Why `patched` may not do what the statement analysed in `before` did; None if it does."""
    after = analyse(patched, before.catalog, before.catalog.everything)
    if problem := broken_name(before, after, patched):
        return problem
    # A star may not pass on an added column, even in code that already uses it by name.
    shown = (each.label for each in after.outputs if each.star and each.label)
    shows_addition = any(each.added and not each.succeeds for each in shown)
    widened = Widened(patched, after.catalog)
    if problem := widened.objection:
        return problem
    is_same = widened.form(after.form) == before.form
    if is_same and _assumed_cases(after) <= _assumed_cases(before) and not shows_addition:
        return None
    suspects = [start_of(r.identifier) for r in after.references if changes_of(r)]
    suspects += [start_of(star) for star, _ in after.stars.values()]
    suspects += [start_of(table) for table in after.reads]
    reason = "After the change this may give other columns or rows than it did before."
    return Problem.unknown(FindingKind.STAR, next(iter(suspects), patched.tokens[0].start), reason)


def broken_name(before: PatchAnalysis, after: PatchAnalysis, patched: Statement) -> Problem | None:
    """The first name in the patched statement that no longer means one column."""
    after.doubts += variable_conflicts(patched, after)
    if after.doubts:
        return after.doubts[0]
    # A broken name fails the statement even where nothing uses its value.
    tolerated = Counter(r.identifier.name.lower() for r in before.references if _is_unresolved(r))
    for reference in after.references:
        name, start = reference.identifier.name, start_of(reference.identifier)
        if reference.match.stale:
            return Problem.breaks(FindingKind.COLUMN, start, f"{name} is no longer a column here.")
        if _is_unresolved(reference):
            tolerated[name.lower()] -= 1
            if tolerated[name.lower()] < 0:
                fault = "ambiguous" if reference.match.ambiguous else "not a column"
                return Problem.breaks(FindingKind.CLASH, start, f"{name} is {fault} here.")
    for name, identifier in after.taken_on_trust.items():
        if name not in before.taken_on_trust:
            reason = f"{identifier.name} is not known to be a column."
            return Problem.unknown(FindingKind.COLUMN, start_of(identifier), reason)
    return None


def _assumed_cases(analysis: PatchAnalysis) -> set[tuple[str, str]]:
    """How names that change in case are spelt in tables of unknown columns. Terms ignore that."""
    matches = [reference.match for reference in analysis.references]
    matches += [match for _, *sides in analysis.usings for match in sides]
    return {
        (column.value, column.name)
        for match in matches
        for column in match.columns
        if not column.spelling and column.name.lower() in analysis.catalog.recased
    }


def variable_conflicts(statement: Statement, analysis: PatchAnalysis) -> Iterator[Problem]:
    """Report bare names that may be a variable as well as a changed column.

    Engines differ on which of the two is meant, and some refuse the name.
    """
    variables = statement.variables
    if analysis.rules.family in ("postgres", "bigquery") and "use_variable" not in variables:
        # Valid code meant the column by the old name.
        variables = variables.intersection(analysis.catalog.new_names)
    for reference in analysis.references if variables else ():
        name = reference.identifier.name
        if reference.scope and changes_of(reference) and name.lower() in variables:
            yield Problem.unknown(
                FindingKind.CLASH,
                start_of(reference.identifier),
                f"{name} may be a variable of this script as well as a column of "
                f"{analysis.catalog.table}. Qualify the column, or rename the variable.",
            )


def explain(statement: Statement, analysis: PatchAnalysis, failure: Problem) -> list[Problem]:
    """List every use of a column that cannot be restored or, if there is none, of a renamed one."""
    uses = [each for each in dict.fromkeys(_uses(analysis)) if not _only_widens(each[0])]
    noticing = list(Widened(statement, analysis.catalog).problems)
    if all(change.added for change in analysis.catalog.changes):
        places = [use for _, use in uses] or [failure]
        kind, reason = FindingKind.STAR, TAKES_ALL_COLUMNS
        return [Problem(each.offset, reason, kind, each.certainty) for each in places]
    speller = Speller(statement, analysis)
    lost = [(change, use) for change, use in uses if _is_lost(change, speller)]
    problems = noticing + [
        replace(
            use,
            reason=f"Column {change}: {use.reason}. {_remedy(change, analysis, speller)}".rstrip(),
        )
        for change, use in lost or ([] if noticing else uses)
    ]
    changes = ", ".join(map(str, analysis.catalog.changes))
    general = f"{failure.reason} It depends on the columns of {analysis.catalog.table} ({changes})."
    return problems or [replace(failure, reason=general)]


def _is_unresolved(reference: Reference) -> bool:
    return reference.match.ambiguous or not reference.match.columns


def _only_widens(change: ColumnChange) -> bool:
    return bool(change.widening) and len(change.changes) == 1


def _is_lost(change: ColumnChange, speller: Speller) -> bool:
    is_retyped = change.retyped and not change.widening and not speller.can_cast_back(change)
    is_retyped |= bool(change.successor) and not speller.computes(change)
    return change.dropped or is_retyped or bool(change.fields)


def _uses(analysis: PatchAnalysis) -> list[_Use]:
    uses = []
    for reference in analysis.references:
        start, what = start_of(reference.identifier), _EFFECTS[reference.role]
        if reference.column:
            problem = Problem.breaks(FindingKind.COLUMN, start, f"this use affects {what}")
        else:
            problem = Problem.unknown(FindingKind.COLUMN, start, f"this use may affect {what}")
        problem = replace(problem, decides_rows=reference.role in _DECIDE_ROWS)
        is_shielded = reference in analysis.shielded
        uses += [(c, problem) for c in changes_of(reference) if c.renamed or not is_shielded]
    for column in analysis.outputs:
        if column.label and column.star:
            start, effect = start_of(column.star), "this * passes it to the output"
            uses.append((column.label, Problem.breaks(FindingKind.STAR, start, effect)))
    if uses:
        return uses
    effect = "this * may pass it to the output"
    return [
        (column.label, Problem.unknown(FindingKind.STAR, start_of(star), effect))
        for star, columns in analysis.stars.values()
        for column in columns
        if column.label
    ]


def _remedy(change: ColumnChange, analysis: PatchAnalysis, speller: Speller) -> str:
    if change.fill and not analysis.catalog.schema:
        return "Its place is unknown; give the table's schema, or fill it by hand."
    if change.fill:
        return "No value can stand here; edit it by hand."
    if change.dropped:
        return remedy_for_loss(change.changes[0])
    if change.field_names:
        return "Only uses that pick the field with a dot are patched; edit it by hand."
    if change.fields:
        return "This change to a nested field cannot be absorbed; edit it by hand."
    if change.successor and not speller.computes(change):
        return (
            f"The one is {change.old_type} and the other {change.new_type}, and no cast keeps "
            "every value. Write the coalesce by hand, with the cast that suits."
        )
    if change.retyped and not change.old_type:
        return "The old type is unknown; give the schema, or check the use by hand."
    if _is_lost(change, speller):
        cast = f"cast({speller.new_name(change)} as {change.old_type})"
        return f"{cast} would restore the type, but may not restore every value."
    if not analysis.rules.family:
        return "No edit could be proved; give the dialect and the schemas, or edit it by hand."
    if not analysis.catalog.schema:
        return "No edit could be proved; give the table's schema, or edit it by hand."
    return "No edit could be proved; edit it by hand."
