"""How often the worker's scheduled workflows run."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from tidegate.config.base import Duration, Section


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
    review: Interval = timedelta(hours=1)
    sweep: Interval = timedelta(hours=1)
    scan: Interval = timedelta(days=7)
