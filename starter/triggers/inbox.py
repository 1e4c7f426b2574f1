"""Turns events into cues, and keeps them."""

from collections.abc import Iterable
from datetime import UTC, datetime
from functools import partial

import structlog

from starter.triggers.change_feed import cues_in
from tidegate.config import Settings
from tidegate.core.errors import BadInput
from tidegate.runs.triggers import PendingTrigger, merged
from tidegate.store import Store

log = structlog.get_logger()


def keep_cues(store: Store, settings: Settings, pending_triggers: Iterable[PendingTrigger]) -> None:
    store.pending_triggers.add(pending_triggers, partial(merged, watch=settings.watch))


def keep_events(store: Store, settings: Settings, events: Iterable[str]) -> None:
    """Once this returns the events may be acknowledged. Keeping one twice does no harm."""
    pending_triggers = []
    for event in events:
        try:
            pending_triggers += cues_in(event, settings, datetime.now(UTC))
        except BadInput as error:
            log.warning("event_skipped", reason=str(error))
    if pending_triggers:
        keep_cues(store, settings, pending_triggers)
