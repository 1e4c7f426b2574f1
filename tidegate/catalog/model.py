"""Datasets and their schemas, as DataHub describes them."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple, Self

from pydantic import Field

from tidegate.catalog.roles import is_queried, queried_name
from tidegate.core.changes import Ambiguity, Change, Move
from tidegate.core.urns import platform_of, short_name
from tidegate.core.value import Value


class Aspect(NamedTuple):
    """One versioned part of an entity's metadata, such as its schema or its owners."""

    value: dict[str, Any]
    """As DataHub sent it, so that fields we do not know survive a rewrite."""
    version: int


class Column(Value):
    """One column, or one field nested in a column."""

    name: str
    """The field path without v2 annotations, in the stored case."""
    type: str
    description: str = ""


class SchemaVersion(Value):
    """A table's columns in one version of its schema."""

    version: int
    columns: tuple[Column, ...]
    case_sensitive: bool = False
    """Whether `Amount` and `amount` are two names on the platform that this was ingested from."""
    shown_by: str | None = Field(default=None, exclude_if=lambda urn: urn is None)
    """The sibling that alone shows this so far. The number is then the one that is to come."""


class Dataset(Value):
    """One table, whichever of its siblings was asked for."""

    urn: str
    """The warehouse sibling, or the only one. Runs are keyed by it."""
    siblings: tuple[str, ...] = ()
    table: str
    """The dotted name that SQL uses, without a platform instance."""
    platform: str
    owners: tuple[str, ...] = ()

    @property
    def urns(self) -> tuple[str, ...]:
        """The URNs of all its siblings, the warehouse's first."""
        return (self.urn, *self.siblings)

    @property
    def other_names(self) -> tuple[str, ...]:
        """What else SQL calls it: its names in query engines and shares."""
        names = {queried_name(urn).casefold(): urn for urn in self.siblings if is_queried(urn)}
        names.pop(self.table.casefold(), None)
        return tuple(map(queried_name, names.values()))

    def under_other_keys(self) -> list[Self]:
        """The table under each sibling that may have stood for it when an earlier run began."""
        return [
            self.replace(
                urn=urn,
                siblings=tuple(sorted(set(self.urns) - {urn})),
                table=short_name(urn),
                platform=platform_of(urn),
            )
            for urn in self.siblings
            if platform_of(urn) != "dbt"
        ]


class Drift(Value):
    """Breaking changes, and the schema version in which they first appeared."""

    version: int
    changes: tuple[Change, ...] = ()
    ambiguities: tuple[Ambiguity, ...] = ()
    columns_before: tuple[Column, ...] = ()
    move: Move | None = Field(default=None, exclude_if=lambda move: move is None)
    """Only in what a person has stated."""


def may_write(dataset: Dataset, allowlist: Sequence[str]) -> bool:
    """Whether the dataset, or any of its siblings, matches the write allow-list."""
    return any(
        urn == pattern or fnmatchcase(urn, pattern) for urn in dataset.urns for pattern in allowlist
    )
