"""Tells a person where a statement breaks, when no edit could be proved."""

from collections.abc import Iterator

from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import Analysis, start_of
from tidegate.code.sql.relations import ColumnChange
from tidegate.patching.sql.spelling import Speller

_EFFECTS = {
    "output": "the output",
    "filter": "a filter",
    "result filter": "a filter",
    "join": "a join",
    "grouping": "the grouping",
    "distinct": "which rows are distinct",
    "ordering": "the ordering",
    "write": "what is written",
}


def explain(analysis: Analysis, speller: Speller, failure: Problem) -> list[Problem]:
    """Every use of a column that cannot be restored or, if there is none, of a renamed one."""
    uses = list(dict.fromkeys(_uses(analysis)))
    lost = [use for use in uses if _is_lost(use[1], speller)]
    problems = [
        Problem(offset, f"Column {change}: {effect}. {_remedy(change, analysis, speller)}")
        for offset, change, effect in lost or uses
    ]
    changes = ", ".join(map(str, analysis.catalog.changes))
    general = f"{failure.reason} It depends on the columns of {analysis.catalog.table} ({changes})."
    return problems or [Problem(failure.offset, general)]


def _is_lost(change: ColumnChange, speller: Speller) -> bool:
    is_retyped = change.retyped and not speller.can_cast_back(change)
    return change.dropped or is_retyped or bool(change.fields)


def _uses(analysis: Analysis) -> Iterator[tuple[int, ColumnChange, str]]:
    named = set()
    for reference in analysis.references:
        for change in reference.changes:
            if not reference.is_shielded or change.renamed:
                named.add(change)
                verb = "affects" if reference.column else "may affect"
                effect = f"this use {verb} {_EFFECTS[reference.role]}"
                yield start_of(reference.identifier), change, effect
    for column in analysis.outputs:
        if column.change and column.star:
            named.add(column.change)
            yield start_of(column.star), column.change, "this * passes it to the output"
    if not named:
        for star, columns in analysis.stars.values():
            for column in columns:
                if column.change:
                    yield start_of(star), column.change, "this * may pass it to the output"


def _remedy(change: ColumnChange, analysis: Analysis, speller: Speller) -> str:
    if change.dropped:
        return "Remove the use, or take the value from elsewhere."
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
