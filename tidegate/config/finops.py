"""When a table counts as unused, and what storage costs."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from tidegate.config.base import Duration, Section, Text

Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class FinOpsSettings(Section):
    """[finops]: what storage costs, and the rules by which a table counts as unused."""

    prices: dict[Annotated[str, StringConstraints(to_lower=True)], Price] = Field(
        default_factory=dict
    )
    """By platform, for one terabyte (10^12 bytes) stored for a month."""
    currency: Text = "USD"
    window: Duration = timedelta(days=90)
    """How long the statistics must show no read, without a gap."""
    look_back: Duration = timedelta(days=397)
    """How long a read still counts, where statistics reach that far: 13 months."""
    stale_after: Duration = timedelta(days=3)
    """Statistics that end longer ago say nothing about today."""
    minimum_age: Duration = timedelta(days=90)
    hold_tags: tuple[Text, ...] = ("hold", "legal-hold", "do-not-delete", "keep")
    """Names or URNs of the tags and glossary terms that protect a table."""
    notice_tag: str = Field("pending-retirement", pattern=r"^[\w.-]+$")
    """The tag that a table carries while its retirement is under way."""
    scope: tuple[Text, ...] = ("*",)
    exclude: tuple[Text, ...] = ()
    """Globs over URNs and table names. They choose what a scan lists, not what it consults."""

    @property
    def reach(self) -> timedelta:
        """How far back statistics are read."""
        return max(self.window, self.look_back, self.minimum_age)

    @model_validator(mode="after")
    def _window_has_a_day(self) -> Self:
        if self.window < timedelta(days=1):
            raise ValueError('usage is counted by the day, so `window` must be at least "1d"')
        return self
