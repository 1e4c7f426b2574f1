"""Pending triggers: reasons to start a run, kept until they have been looked into."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from pydantic import Field

from tidegate.catalog.filling import Counts
from tidegate.catalog.model import SchemaVersion
from tidegate.config import Settings
from tidegate.config.processes import WatchSettings
from tidegate.core.value import Value, digest_of

TriggerKind = Literal["drift", "incident"]
PendingKind = TriggerKind | Literal["filling"]
"""A watch on columns waits among the triggers, but the run that it may start is a drift run."""


class Lookalike(Value):
    """An added column, and a similar one from which it may take over."""

    old: str
    new: str
    doubt: str = ""
    """Why the two may not hold the same thing. A person is then told, and no run starts."""
    is_remote: bool = False
    """They have so little in common that the warehouse is not queried for them."""


class FillWatch(Value):
    """The columns that are watched since a version of the schema added some of them."""

    version: int
    pairs: tuple[Lookalike, ...]
    counts: tuple[Counts, ...] = ()
    """What the warehouse has answered so far."""
    asked_at: datetime | None = None
    """When the warehouse was last asked, whether or not it answered."""
    looks: int = 0

    @property
    def columns(self) -> set[str]:
        return {name for each in self.pairs for name in (each.old, each.new)}

    def is_count_due(self, since: datetime, end: datetime, now: datetime) -> bool:
        """A count reads the whole table, so the pause grows to a quarter of the watch's age."""
        asked = self.asked_at
        return asked is None or asked < end <= now or now - asked >= (now - since) / 4


class PendingTrigger(Value):
    """A reason to look at a dataset. What is then done rests on what DataHub says by that time."""

    format_version: int = 1
    dataset: str
    noticed_at: datetime
    due_at: datetime
    first_version: int = 0
    """The earliest version of the schema that has not been looked into."""
    last_version: int = 0
    before: SchemaVersion | None = None
    """The schema before the earliest event, in case DataHub has not kept it."""
    incident: str | None = None
    actor: str | None = None
    """Who made the incident a critical one of this dataset. Only an event can say."""
    # Left out when empty, since a stored trigger is removed only if its text is the same.
    filling: FillWatch | None = Field(default=None, exclude_if=lambda watch: watch is None)
    status_version: int = Field(default=0, exclude_if=lambda version: not version)
    """Set if it is about the dataset's being deleted or restored, and not about its schema."""

    @property
    def kind(self) -> PendingKind:
        return "filling" if self.filling else "incident" if self.incident else "drift"

    @property
    def subject(self) -> str:
        if self.status_version:
            return digest_of([self.dataset, "status"])
        return digest_of([self.dataset, self.filling.version if self.filling else self.incident])


class Backlog(Value):
    """The state of the pending triggers after one round of looking into them."""

    started: tuple[str, ...] = ()
    waiting: int = 0
    capped: tuple[TriggerKind, ...] = ()
    next_at: datetime | None = None
    """When another round has something to do."""


def scope_of(settings: Settings) -> tuple[str, ...]:
    """The URN patterns of the datasets that are watched."""
    if settings.watch.scope is not None:
        return settings.watch.scope
    return ("*",) if settings.shadow else settings.datahub.write_allowlist


def schema_trigger(
    urn: str, first: int, last: int, watch: WatchSettings, now: datetime
) -> PendingTrigger:
    """Make the trigger for these versions of a schema, due once that has been quiet for a while."""
    due_at = now + watch.quiet
    return PendingTrigger(
        dataset=urn, noticed_at=now, due_at=due_at, first_version=first, last_version=last
    )


def status_trigger(urn: str, version: int, watch: WatchSettings, now: datetime) -> PendingTrigger:
    """Make the trigger for a dataset that was soft-deleted or restored."""
    return PendingTrigger(
        dataset=urn, noticed_at=now, due_at=now + watch.quiet, status_version=version
    )


def status_mark(urn: str) -> str:
    """The name under which the store keeps the last version of a status that was looked into."""
    return f"status:{urn}"


def merge_triggers(
    kept: PendingTrigger, new: PendingTrigger, watch: WatchSettings
) -> PendingTrigger:
    """Merge two triggers about one subject. Each new schema version starts the wait again."""
    if kept.filling and new.filling:
        return new if new.filling.looks > kept.filling.looks else kept
    if kept.incident:
        # An event knows who raised it, and the sweep does not.
        return new if new.actor else kept
    if kept.status_version:
        return new if new.status_version > kept.status_version else kept
    earliest = min(filter(None, (kept.before, new.before)), key=lambda e: e.version, default=None)
    both = kept.replace(first_version=min(kept.first_version, new.first_version), before=earliest)
    if new.last_version <= kept.last_version:
        return both
    due_at = min(new.due_at, kept.noticed_at + watch.patience)
    return both.replace(last_version=new.last_version, due_at=due_at)


def is_flapping(
    trigger: PendingTrigger, latest_version: int, watch: WatchSettings, now: datetime
) -> bool:
    """Whether the schema has changed again, and there is still time to wait for it to settle."""
    return latest_version > trigger.last_version and now < trigger.noticed_at + watch.patience


def capped_until(starts: Sequence[datetime], watch: WatchSettings) -> datetime | None:
    """When the cap allows another run, given the starts of the last `max_runs_per`. None is now."""
    if len(starts) < watch.max_runs:
        return None
    return sorted(starts)[-watch.max_runs] + watch.max_runs_per
