"""How much a table is read, as far as DataHub's usage statistics show."""

from datetime import datetime

from tidegate.model.base import Value


class Bucket(Value):
    """What one ingestion counted over one stretch of time. None is a count it did not make."""

    start: datetime
    end: datetime
    queries: int | None = None
    user_count: int | None = None
    users: dict[str, int] | None = None
    """Queries by user URN."""
    columns: dict[str, int] | None = None
    """Queries by column name, case-folded."""


class Usage(Value):
    """The sum over the days that have statistics. Nothing is known about the other days."""

    urn: str
    """The sibling that holds the statistics."""
    since: datetime
    until: datetime
    """The start of the first bucket and the end of the last."""
    days: float
    """How much of that time the buckets cover."""
    queries: int
    users: tuple[str, ...] = ()
    columns: dict[str, int] | None = None
    """Queries by column name, case-folded. None where the source does not count by column."""
