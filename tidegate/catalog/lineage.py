"""Who is downstream of a dataset, and how well we know it."""

from typing import Literal, NamedTuple, Self

from tidegate.core.value import Value

Precision = Literal["column", "endpoint", "dataset"]
"""How far column lineage reaches a consumer: every step, with a step unmapped, or not at all."""


class Relationship(NamedTuple):
    """An edge as DataHub stores it: from the entity that declares it to the one it names."""

    type: str
    source: str
    destination: str


class Consumer(Value):
    """One asset downstream of a dataset, and the route that leads to it."""

    urn: str
    entity_type: str
    name: str
    platform: str = ""
    route: tuple[str, ...]
    """URNs from the dataset (or a sibling of it) to this consumer, both ends included."""
    precision: Precision
    columns: tuple[str, ...] = ()
    """Its own columns that are known to come from the columns asked about."""
    owners: tuple[str, ...] = ()
    siblings: tuple[str, ...] = ()
    direct: bool = False
    """It reads the dataset or one of its siblings itself, and is not such a sibling."""
    ghost: bool = False
    """An edge names it, but DataHub holds nothing about it."""
    source_path: str | None = None
    """Where DataHub says that its code is. Untrusted, and relative to an unknown folder."""
    dbt_unique_id: str | None = None
    """The dbt node that builds it or a sibling of it."""


class Impact(Value):
    """All the consumers of a dataset that a lineage walk found."""

    dataset: str
    columns: tuple[str, ...] = ()
    consumers: tuple[Consumer, ...] = ()
    gaps: tuple[str, ...] = ()
    """Why the walk is partial, one sentence each."""
    removed: tuple[str, ...] = ()
    """Soft-deleted assets that the walk passed through. They are not among the consumers."""

    @property
    def complete(self) -> bool:
        return not self.gaps

    @property
    def unowned(self) -> tuple[Consumer, ...]:
        return tuple(consumer for consumer in self.consumers if not consumer.owners)

    def without(self, urn: str | None) -> Self:
        """Return a copy that lacks this consumer."""
        return self.replace(consumers=tuple(each for each in self.consumers if each.urn != urn))
