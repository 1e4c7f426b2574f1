"""The proof: a statement under the new schema has the form that its original had under the old."""

from collections import Counter
from collections.abc import Iterator

from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import Reference, start_of
from tidegate.code.sql.script import Statement
from tidegate.core.findings import FindingKind
from tidegate.patching.sql.analysis import PatchAnalysis, analyse, change_of, changes_of

METHOD = (
    "With every name resolved to its source, the patched SQL under the new schema is the same "
    "query as the original under the old one, with the same output names in the same order."
)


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
    after.doubts += variable_conflicts(patched, after)
    if after.doubts:
        return after.doubts[0]
    # A broken name fails the statement even where nothing uses its value.
    tolerated = Counter(r.identifier.name.lower() for r in before.references if _is_unresolved(r))
    for reference in after.references:
        name = reference.identifier.name
        if reference.match.stale:
            return Problem.breaks(
                FindingKind.COLUMN,
                start_of(reference.identifier),
                f"{name} is no longer a column here.",
            )
        if _is_unresolved(reference):
            tolerated[name.lower()] -= 1
            if tolerated[name.lower()] < 0:
                fault = "ambiguous" if reference.match.ambiguous else "not a column"
                return Problem.breaks(
                    FindingKind.CLASH, start_of(reference.identifier), f"{name} is {fault} here."
                )
    for name, identifier in after.taken_on_trust.items():
        if name not in before.taken_on_trust:
            return Problem.unknown(
                FindingKind.COLUMN,
                start_of(identifier),
                f"{identifier.name} is not known to be a column.",
            )
    # A star may not pass on an added column, even in code that already uses it by name.
    shows_addition = any(each.star and each.label and each.label.added for each in after.outputs)
    if after.form == before.form and not shows_addition:
        return None
    suspects = [start_of(r.identifier) for r in after.references if changes_of(r)]
    suspects += [start_of(star) for star, _ in after.stars.values()]
    suspects += [start_of(table) for table in after.reads]
    return Problem.unknown(
        FindingKind.STAR,
        next(iter(suspects), patched.tokens[0].start),
        "After the change this may give other columns or rows than it did before.",
    )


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


def _is_unresolved(reference: Reference) -> bool:
    return reference.match.ambiguous or not reference.match.columns
