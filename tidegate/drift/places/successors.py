"""Guesses which table took the place of one that is gone."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from tidegate.catalog.model import Column
from tidegate.catalog.schemas import same_type
from tidegate.core.table_name import TableName
from tidegate.core.wording import count

_ABOUT_THEN = timedelta(days=2)
"""The old schema and the new one may have recipes of their own, each run daily."""
_FEWEST_TELLING = 3
_SET_ASIDE = re.compile(
    r"(?<![a-z])(archived?|backups?|bak|bkp|copy|deleted|deprecated|legacy|old|scratch|snapshot"
    r"|temp|tmp|trash)(?![a-z])|\d{4,}"
)
_MOST_CANDIDATES = 10


class TableLife(NamedTuple):
    """A table, and when DataHub saw it. A time that DataHub does not have is None."""

    urn: str
    name: str
    columns: tuple[Column, ...]
    created: datetime | None = None
    first_run: str | None = None
    last_seen: datetime | None = None
    last_run: str | None = None
    removed: datetime | None = None
    replaced_by: str | None = None
    """The URN to which its deprecation points."""


class Successors(NamedTuple):
    """The tables that a gone one may have become. With a reason there is one, and it is a guess."""

    names: tuple[str, ...] = ()
    because: str | None = None


def successors_of(gone: TableLife, others: Sequence[TableLife]) -> Successors:
    """Find the tables with the same columns that appeared when this one went."""
    alike = [each for each in others if gone.columns and _has_same_columns(gone, each)]
    fresh = [each for each in alike if not each.removed and _took_over(gone, each)]
    rivals = [e for e in alike if e.removed and any(_took_over(e, new) for new in fresh)]
    # Where a schema moves, tables with equal columns are told apart by their names.
    paired = {*map(_own_name, fresh)} & {*map(_own_name, rivals)} - {_own_name(gone)}
    fresh, rivals = ([e for e in some if _own_name(e) not in paired] for some in (fresh, rivals))
    names = tuple(sorted(each.name for each in fresh))[:_MOST_CANDIDATES]
    if len(fresh) != 1:
        return Successors(names)
    [new] = fresh
    if _own_name(new) == _own_name(gone):
        is_doubtful = _own_name(gone) in map(_own_name, rivals)
    else:
        is_doubtful = bool(rivals) or len(gone.columns) < _FEWEST_TELLING
    if is_doubtful or _marks(new) - _marks(gone):
        return Successors(names)
    columns = count(len(gone.columns), "column")
    return Successors(
        names, f"it is the only table with the same {columns} that appeared when {gone.name} went"
    )


def _has_same_columns(one: TableLife, other: TableLife) -> bool:
    ours, theirs = ({c.name.casefold(): c.type for c in e.columns} for e in (one, other))
    return ours.keys() == theirs.keys() and all(same_type(ours[e], theirs[e]) for e in ours)


def _took_over(gone: TableLife, new: TableLife) -> bool:
    """A table that an ingestion saw beside the old one is a copy."""
    if new.replaced_by == gone.urn:  # it had moved there, and is back
        return True
    if not (new.created and gone.removed and gone.last_seen):
        return False
    in_one_run = gone.last_run is not None and new.first_run == gone.last_run
    stood_beside = new.created <= gone.last_seen or in_one_run
    return not stood_beside and abs(new.created - gone.removed) <= _ABOUT_THEN


def _own_name(table: TableLife) -> str:
    return TableName.parse(table.name).table.casefold()


def _marks(table: TableLife) -> set[str]:
    """What in a name says that the table was set aside, or is one of a dated series."""
    return {found[0] for found in _SET_ASIDE.finditer(table.name.casefold())}
