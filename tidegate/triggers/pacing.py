"""Which datasets are watched, and when a cue's time has come."""

from collections.abc import Sequence
from datetime import datetime

from tidegate.config import Settings
from tidegate.config.watch import WatchSettings
from tidegate.model.triggers import Cue


def scope_of(settings: Settings) -> tuple[str, ...]:
    if settings.watch.scope is not None:
        return settings.watch.scope
    return ("*",) if settings.shadow else settings.datahub.write_allowlist


def merged(kept: Cue, new: Cue, watch: WatchSettings) -> Cue:
    """Two cues about one subject. Each new version of a schema starts the wait again."""
    if kept.incident:
        # An event knows who raised it, and the sweep does not.
        return new if new.actor else kept
    both = kept.replace(first_version=min(kept.first_version, new.first_version))
    if new.last_version <= kept.last_version:
        return both
    due_at = min(new.due_at, kept.noticed_at + watch.patience)
    return both.replace(last_version=new.last_version, due_at=due_at)


def is_flapping(cue: Cue, latest_version: int, watch: WatchSettings, now: datetime) -> bool:
    return latest_version > cue.last_version and now < cue.noticed_at + watch.patience


def capped_until(starts: Sequence[datetime], watch: WatchSettings) -> datetime | None:
    """Given the starts of the last `max_runs_per`, when there is room for another. None: now."""
    if len(starts) < watch.max_runs:
        return None
    return sorted(starts)[-watch.max_runs] + watch.max_runs_per
