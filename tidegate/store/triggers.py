"""What the triggers have yet to look into, how far they have read, and what they have started."""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime

from sqlalchemy import Connection, delete, func, select, update

from tidegate.runs.triggers import PendingKind, PendingTrigger, TriggerKind
from tidegate.store import tables
from tidegate.store.database import Records
from tidegate.store.tables import from_ms, to_ms, triggers

Merge = Callable[[PendingTrigger, PendingTrigger], PendingTrigger]
"""Combines the stored trigger with a new one about the same subject."""


class PendingTriggers(Records):
    """The triggers that wait to be handled, and the progress of the watcher and the sweep."""

    def add(self, new: Iterable[PendingTrigger], merge: Merge) -> None:
        """Store triggers, merging each with one that has the same subject."""
        with self._database.transaction() as connection:
            # In one order, so that two processes cannot wait for each other's rows.
            for trigger in sorted(new, key=lambda each: each.subject):
                self._add(connection, trigger, merge)

    def due(self, kind: PendingKind, now: datetime, most: int) -> list[PendingTrigger]:
        """Return up to `most` of the triggers that are due, the earliest first."""
        query = select(triggers.c.cue).filter_by(kind=kind).where(triggers.c.due_ms <= to_ms(now))
        rows = self._database.rows(query.order_by(triggers.c.due_ms).limit(most))
        return [PendingTrigger.model_validate_json(row.cue) for row in rows]

    def waiting(self, kind: PendingKind) -> tuple[int, datetime | None]:
        """Return how many triggers there are, and when the first is due."""
        query = select(func.count(), func.min(triggers.c.due_ms)).where(triggers.c.kind == kind)
        number, first = self._database.rows(query)[0]
        return number, from_ms(first) if number else None

    def postpone(self, trigger: PendingTrigger, until: datetime) -> None:
        statement = update(triggers).filter_by(subject=trigger.subject)
        self._database.execute(statement.values(due_ms=to_ms(until)))

    def remove(self, trigger: PendingTrigger) -> None:
        """Delete a trigger, unless another has been merged into it since it was read."""
        as_read = trigger.model_dump_json()
        self._database.execute(delete(triggers).filter_by(subject=trigger.subject, cue=as_read))

    def offset(self, feed: str) -> str | None:
        """Return how far the feed of events has been read."""
        return self._database.scalar(select(tables.feed_offsets.c.position).filter_by(feed=feed))

    def save_offset(self, feed: str, offset: str) -> None:
        row = self._database.insert(tables.feed_offsets).values(feed=feed, position=offset)
        self._database.execute(
            row.on_conflict_do_update(index_elements=["feed"], set_={"position": offset})
        )

    def marks(self, urns: Collection[str], since: datetime) -> dict[str, int]:
        """Return the schema version at which each dataset was last seen, if after `since`."""
        marks = tables.schema_marks.c
        query = select(marks.dataset_urn, marks.version).where(
            marks.dataset_urn.in_(urns), marks.seen_ms >= to_ms(since)
        )
        return {row.dataset_urn: row.version for row in self._database.rows(query)}

    def mark(self, versions: Mapping[str, int], now: datetime) -> None:
        """Record the schema version at which each dataset was seen."""
        insert = self._database.insert(tables.schema_marks)
        newer = {"version": insert.excluded.version, "seen_ms": insert.excluded.seen_ms}
        rows = [
            {"dataset_urn": urn, "version": versions[urn], "seen_ms": to_ms(now)}
            for urn in sorted(versions)
        ]
        if rows:
            with self._database.transaction() as connection:
                connection.execute(
                    insert.on_conflict_do_update(index_elements=["dataset_urn"], set_=newer), rows
                )

    def count_start(self, kind: TriggerKind, run_id: str, now: datetime) -> None:
        """Record that a trigger started this run, for the limit on starts."""
        self._database.insert_if_absent(
            tables.triggered_runs, run_id=run_id, kind=kind, started_ms=to_ms(now)
        )

    def starts(self, kind: TriggerKind, since: datetime) -> list[datetime]:
        """Return the times at which triggers of this kind have started runs."""
        started = tables.triggered_runs.c.started_ms
        query = select(started).filter_by(kind=kind).where(started > to_ms(since))
        return [from_ms(row.started_ms) for row in self._database.rows(query)]

    def _add(self, connection: Connection, trigger: PendingTrigger, merge: Merge) -> None:
        # Writing the row to itself locks it, so that nobody removes it under the merge.
        subject = trigger.subject
        row = self._database.insert(triggers).values(subject=subject, **_columns(trigger))
        lock = row.on_conflict_do_update(index_elements=["subject"], set_={"cue": triggers.c.cue})
        saved: str = connection.execute(lock.returning(triggers.c.cue)).scalar_one()
        kept = PendingTrigger.model_validate_json(saved)
        if (both := merge(kept, trigger)) != kept:
            connection.execute(update(triggers).filter_by(subject=subject).values(**_columns(both)))


def _columns(trigger: PendingTrigger) -> dict[str, object]:
    return {"kind": trigger.kind, "due_ms": to_ms(trigger.due_at), "cue": trigger.model_dump_json()}
