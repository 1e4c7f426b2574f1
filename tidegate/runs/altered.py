"""The tables that a direct change alters, as its run and its record keep them."""

from collections.abc import Collection, Iterable

from tidegate.core.value import Value


class TableProgress(Value):
    """Whether DataHub shows one of the altered tables as the change leaves it."""

    urn: str
    table: str
    gone: tuple[str, ...] = ()
    """The columns that go, in lower case."""
    is_moved: bool = False
    new_urn: str | None = None
    """Where DataHub has a table that was moved."""
    shown_in: int | None = None
    """The schema version in which the run saw that."""
    unlabelled: bool = False
    """It is off the write allow-list, so nothing was carried over."""


def accounts_for(
    tables: Iterable[TableProgress], urn: str, version: int, gone: Collection[str]
) -> bool:
    """Whether a direct change is why these columns are gone in this version of a schema."""
    return any(
        each.urn == urn
        and (set(gone) <= set(each.gone) if gone else each.is_moved)
        and (each.shown_in is None or each.is_moved or version <= each.shown_in)
        for each in tables
    )
