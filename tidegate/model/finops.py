"""Whether a table is still used, how that is known, and what keeping it costs."""

from datetime import datetime
from typing import Literal

from tidegate.model.base import Value
from tidegate.model.catalog import Dataset

Verdict = Literal["candidate", "in_use", "unknown"]


class Observed(Value):
    """The newest stretch of time that a table's usage statistics cover without a gap."""

    since: datetime
    until: datetime

    @property
    def days(self) -> int:
        return (self.until - self.since).days


class Dependent(Value):
    """Somebody or something that still uses a table."""

    kind: Literal["user", "asset", "code"]
    name: str
    """A user, an asset, or `repository:path:line`."""
    urn: str | None = None


class Producer(Value):
    """The dbt node that builds a table."""

    unique_id: str
    """Such as `model.shop.orders`."""
    path: str | None = None
    """Relative to the dbt project."""


class Judgement(Value):
    """What is known about one table and all its siblings."""

    dataset: Dataset
    verdict: Verdict
    reasons: tuple[str, ...]
    """Whole sentences, the deciding ones first."""
    consumers: tuple[Dependent, ...] = ()
    observed: Observed | None = None
    after: tuple[str, ...] = ()
    """The unused tables downstream of a candidate, which have to be retired before it."""
    size_bytes: int | None = None
    monthly_cost: float | None = None
    """In `finops.currency`. None where the size is unknown, or the platform has no price."""
    is_view: bool = False
    producer: Producer | None = None
    deprecated_by: str | None = None

    @property
    def may_retire(self) -> bool:
        """The gate: only a candidate at the end of its chain passes."""
        return self.verdict == "candidate" and not self.after


class Scan(Value):
    at: datetime
    currency: str
    judgements: tuple[Judgement, ...]
    """Candidates first and the dearest first, but no candidate before those that it feeds."""

    @property
    def candidates(self) -> tuple[Judgement, ...]:
        return tuple(each for each in self.judgements if each.verdict == "candidate")
