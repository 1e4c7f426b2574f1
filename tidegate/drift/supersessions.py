"""Checks a supersession against a schema's history, and says what is left of it today.

No schema version shows one: the column that arrives looks like any other.
"""

from collections.abc import Iterable, Sequence

from tidegate.catalog.model import Column, Drift
from tidegate.catalog.schemas import Schema
from tidegate.core.changes import Ambiguity, Change, Drop, Rename, Supersede, as_flags
from tidegate.core.errors import BadInput, did_you_mean


def place_supersession(
    change: Supersede, history: Sequence[Schema]
) -> tuple[Supersede, Column, int]:
    """The change as the catalog spells it, the old column, and the step that shows the change.

    That is where the two columns came to stand side by side, or else where the old one went.
    """
    flag, today = as_flags([change]), history[-1]
    new = today.find(change.new_name)
    if new is None:
        names = [each.name for each in today.columns]
        raise BadInput(
            f"{flag} contradicts DataHub, which shows no column {change.new_name!r}.",
            did_you_mean(change.new_name, names, "Check the name, or ingest the table first."),
        )
    both = [i for i, e in enumerate(history) if e.column(change.column) and e.column(new.name)]
    if not both or not (old := history[both[-1]].column(change.column)):
        raise BadInput(
            f"{flag} contradicts DataHub, where the two columns never stood side by side.",
            "Use --rename for that.",
        )
    is_dropped = both[-1] < len(history) - 1
    step = both[-1] + 1 if is_dropped else max(i for i in both if i - 1 not in both)
    return change.replace(column=old.name, new_name=new.name, is_dropped=is_dropped), old, step


def without_supersessions(statement: Drift) -> Drift:
    """The part of a statement that schema versions can show."""
    others = (each for each in statement.changes if not isinstance(each, Supersede))
    return statement.replace(changes=tuple(others))


def supersessions_in(stated: Iterable[Drift]) -> list[tuple[int, Supersede]]:
    """The last one stated for each column, with the version that it was stated for."""
    found = ((each.version, change) for each in stated for change in each.changes)
    return list({e.column: (at, e) for at, e in found if isinstance(e, Supersede)}.values())


def with_supersession(net: Drift, change: Supersede, successor: Column, *, is_news: bool) -> Drift:
    """Add a supersession to the changes since some schema, if it matters to code of that time.

    It does if it `is_news` there, and also once the old column goes, which breaks the coalesce.
    """
    names = {each.name for each in net.columns_before}
    fates = [e for e in (*net.changes, *net.ambiguities) if e.column == change.column]
    ends = [each for each in fates if _ends(each, successor.name)]
    is_renamed = any(isinstance(e, Rename) and e.column == change.new_name for e in net.changes)
    if change.column not in names or is_renamed or not (is_news or ends):
        return net
    now = change.replace(new_name=successor.name, is_dropped=bool(ends))
    return net.replace(
        changes=(*(each for each in net.changes if not (ends and each in fates)), now),
        ambiguities=tuple(each for each in net.ambiguities if each not in ends),
        columns_before=(*net.columns_before, *([] if successor.name in names else [successor])),
    )


def _ends(fate: Change | Ambiguity, successor: str) -> bool:
    """Whether the old column is gone. It has its successor, so no guess can give it another."""
    if isinstance(fate, Rename):
        return fate.new_name == successor or fate.inferred_because is not None
    return isinstance(fate, Drop | Ambiguity)
