"""Which decisions are about a column, under any name that it has had."""

from collections.abc import Sequence

from tidegate.errors import BadInput, did_you_mean
from tidegate.model.changes import Rename
from tidegate.model.decisions import Decision


def about_column(
    decisions: Sequence[Decision], column: str, present: Sequence[str]
) -> tuple[Decision, ...]:
    """`present` are the table's columns now. A decision on the whole table is about each."""
    known = {*present, *(name for each in decisions for name in each.columns)}
    if column.casefold() not in map(str.casefold, known):
        raise BadInput(
            f"Neither the table nor any of its decisions has a column {column[:80]!r}.",
            did_you_mean(column, known, "Leave --column out to see every decision."),
        )
    names = _names_of(decisions, column)
    return tuple(
        each
        for each in decisions
        if not each.columns or not names.isdisjoint(map(str.casefold, each.columns))
    )


def _names_of(decisions: Sequence[Decision], column: str) -> set[str]:
    """In lower case. A rename that was only proposed gives the column no other name."""
    renames = [
        {change.column.casefold(), change.new_name.casefold()}
        for each in decisions
        if each.verdict.is_done or each.kind == "drift"
        for change in each.changes
        if isinstance(change, Rename)
    ]
    names = {column.casefold()}
    while more := {name for pair in renames if pair & names for name in pair} - names:
        names |= more
    return names
