"""Which decisions are about a column, under any name that it has had."""

from collections.abc import Sequence

from tidegate.model.changes import Rename
from tidegate.model.decisions import Decision


def about_column(decisions: Sequence[Decision], column: str) -> list[Decision]:
    """A decision on the whole table is about each of its columns."""
    names = names_of(decisions, column)
    return [
        each
        for each in decisions
        if not each.columns or not names.isdisjoint(map(str.casefold, each.columns))
    ]


def names_of(decisions: Sequence[Decision], column: str) -> set[str]:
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
