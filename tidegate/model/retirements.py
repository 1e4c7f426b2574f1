"""Where the retirement of a table stands."""

from datetime import datetime

from tidegate.model.base import Value
from tidegate.model.finops import Judgement, Producer


class Deprecations(Value):
    """A table's siblings, by who has deprecated them."""

    ours: dict[str, str] = {}  # noqa: RUF012 - pydantic copies defaults
    """The run that did it, by URN."""
    theirs: dict[str, str] = {}  # noqa: RUF012
    """The actor, by URN."""
    unmarked: tuple[str, ...] = ()

    @property
    def is_retired(self) -> bool:
        return bool(self.ours) or not self.unmarked


class Retirement(Value):
    judgement: Judgement
    """The gate's latest answer, with its lists cut short."""
    currency: str = ""
    producer: Producer | None = None
    """The last that DataHub named. It may forget a model that is disabled."""
    statement: str | None = None
    """Drops the table, for a person to run. None on a platform whose SQL is not known."""
    notice_ends: datetime | None = None
    notice_passed: bool = False
    drop_after: datetime | None = None
    """The deprecation's date. It is fixed before the first attempt to write it."""
    deprecations: Deprecations | None = None
    """As read back once the run had written its own."""
