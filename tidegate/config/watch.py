"""The tables that start work without a person: [watch] and [schedules]."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, PositiveInt

from tidegate.config.base import Duration, Section


class WatchSettings(Section):
    """[watch]: which events in DataHub start runs, and how many."""

    scope: tuple[str, ...] | None = None
    """Globs of dataset URNs. Without any, the write allow-list, or everything in shadow mode."""
    trusted_actors: tuple[str, ...] = ()
    """Users whose critical incidents are acted on without approval."""
    quiet: Duration = timedelta(minutes=1)
    """How long a schema must stay as it is before it is believed."""
    patience: Duration = timedelta(hours=1)
    """How long a schema that never goes quiet is waited for."""
    max_runs: PositiveInt = 20
    """Of each kind, in any `max_runs_per`."""
    max_runs_per: Duration = timedelta(minutes=10)
    lookback: Duration = timedelta(days=3)
    """The sweep leaves alone whatever is older."""


def _none_if_off(value: object) -> object:
    return None if value is False or str(value).strip().lower() in ("off", "false") else value


def _a_second_or_more(every: timedelta | None) -> timedelta | None:
    if every and every < timedelta(seconds=1):
        raise ValueError('write at least "1s", or "off"')
    return every


Interval = Annotated[
    Duration | None, BeforeValidator(_none_if_off), AfterValidator(_a_second_or_more)
]


class ScheduleSettings(Section):
    """[schedules]: how often each scheduled workflow runs, by its type. None turns it off."""

    review: Interval = timedelta(hours=1)
    sweep: Interval = timedelta(hours=1)
    scan: Interval = timedelta(days=7)
