"""Tells a person where a statement breaks, when no edit could be proved."""

from dataclasses import replace
from typing import NamedTuple

from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import start_of
from tidegate.code.sql.scope import Role
from tidegate.core.findings import FindingKind
from tidegate.patching.model import TAKES_ALL_COLUMNS, remedy_for_loss
from tidegate.patching.sql.analysis import PatchAnalysis, changes_of
from tidegate.patching.sql.changed_table import ColumnChange
from tidegate.patching.sql.spelling import Speller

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


class _Use(NamedTuple):
    change: ColumnChange
    problem: Problem
    """Its reason says only what the use affects."""


def explain(analysis: PatchAnalysis, speller: Speller, failure: Problem) -> list[Problem]:
    """List every use of a column that cannot be restored or, if there is none, of a renamed one."""
    uses = list(dict.fromkeys(_uses(analysis)))
    if all(change.added for change in analysis.catalog.changes):
        places = [use.problem for use in uses] or [failure]
        return [replace(each, reason=TAKES_ALL_COLUMNS, kind=FindingKind.STAR) for each in places]
    lost = [use for use in uses if _is_lost(use.change, speller)]
    problems = [
        replace(
            use,
            reason=f"Column {change}: {use.reason}. {_remedy(change, analysis, speller)}".rstrip(),
        )
        for change, use in lost or uses
    ]
    changes = ", ".join(map(str, analysis.catalog.changes))
    general = f"{failure.reason} It depends on the columns of {analysis.catalog.table} ({changes})."
    return problems or [replace(failure, reason=general)]


def _is_lost(change: ColumnChange, speller: Speller) -> bool:
    is_retyped = change.retyped and not speller.can_cast_back(change)
    return change.dropped or is_retyped or bool(change.fields)


def _uses(analysis: PatchAnalysis) -> list[_Use]:
    uses = []
    for reference in analysis.references:
        start, what = start_of(reference.identifier), _EFFECTS[reference.role]
        if reference.column:
            problem = Problem.breaks(FindingKind.COLUMN, start, f"this use affects {what}")
        else:
            problem = Problem.unknown(FindingKind.COLUMN, start, f"this use may affect {what}")
        is_shielded = reference in analysis.shielded
        uses += [_Use(c, problem) for c in changes_of(reference) if c.renamed or not is_shielded]
    for column in analysis.outputs:
        if column.label and column.star:
            start, effect = start_of(column.star), "this * passes it to the output"
            uses.append(_Use(column.label, Problem.breaks(FindingKind.STAR, start, effect)))
    if uses:
        return uses
    effect = "this * may pass it to the output"
    return [
        _Use(column.label, Problem.unknown(FindingKind.STAR, start_of(star), effect))
        for star, columns in analysis.stars.values()
        for column in columns
        if column.label
    ]


def _remedy(change: ColumnChange, analysis: PatchAnalysis, speller: Speller) -> str:
    if change.dropped:
        return remedy_for_loss(change.changes[0])
    if change.field_names:
        return "Only uses that pick the field with a dot are patched; edit it by hand."
    if change.fields:
        return "This change to a nested field cannot be absorbed; edit it by hand."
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
