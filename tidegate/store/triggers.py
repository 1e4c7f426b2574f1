"""What the triggers have yet to look into, how far they have read, and what they have started."""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import cast

from sqlalchemy import Connection, delete, func, select, update

from tidegate.runs.triggers import PendingTrigger, TriggerKind
from tidegate.store.database import Database
from tidegate.store.tables import cues, feed_offsets, schema_marks, triggered_runs

Merge = Callable[[PendingTrigger, PendingTrigger], PendingTrigger]
"""Given the cue that is kept and a new one about its subject, the one to keep."""


class PendingTriggers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, new: Iterable[PendingTrigger], merge: Merge) -> None:
        with self._database.transaction() as connection:
            # In one order, so that two processes cannot wait for each other's rows.
            for cue in sorted(new, key=lambda cue: cue.subject):
                self._add(connection, cue, merge)

    def due(self, kind: TriggerKind, now: datetime, most: int) -> list[PendingTrigger]:
        query = select(cues.c.cue).filter_by(kind=kind).where(cues.c.due_ms <= _ms(now))
        with self._database.transaction() as connection:
            saved: Iterable[str] = connection.scalars(query.order_by(cues.c.due_ms).limit(most))
            return [PendingTrigger.model_validate_json(each) for each in saved]

    def waiting(self, kind: TriggerKind) -> tuple[int, datetime | None]:
        """How many there are, and when the first is due."""
        query = select(func.count(), func.min(cues.c.due_ms)).where(cues.c.kind == kind)
        with self._database.transaction() as connection:
            number, first = connection.execute(query).one()
        return cast(int, number), _moment(cast(int, first)) if number else None

    def postpone(self, cue: PendingTrigger, until: datetime) -> None:
        statement = update(cues).filter_by(subject=cue.subject)
        with self._database.transaction() as connection:
            connection.execute(statement.values(due_ms=_ms(until)))

    def remove(self, cue: PendingTrigger) -> None:
        """Unless something has been merged into it since it was read."""
        statement = delete(cues).filter_by(subject=cue.subject, cue=cue.model_dump_json())
        with self._database.transaction() as connection:
            connection.execute(statement)

    def offset(self, feed: str) -> str | None:
        with self._database.transaction() as connection:
            return connection.scalar(select(feed_offsets.c.position).filter_by(feed=feed))

    def save_offset(self, feed: str, offset: str) -> None:
        row = self._database.insert(feed_offsets).values(feed=feed, position=offset)
        with self._database.transaction() as connection:
            connection.execute(
                row.on_conflict_do_update(index_elements=["feed"], set_={"position": offset})
            )

    def marks(self, urns: Collection[str], since: datetime) -> dict[str, int]:
        """The schema version that each dataset was last seen at, if that was recently."""
        marks = schema_marks.c
        query = select(marks.dataset_urn, marks.version).where(
            marks.dataset_urn.in_(urns), marks.seen_ms >= _ms(since)
        )
        with self._database.transaction() as connection:
            return {row.dataset_urn: row.version for row in connection.execute(query)}

    def mark(self, versions: Mapping[str, int], now: datetime) -> None:
        insert = self._database.insert(schema_marks)
        newer = {"version": insert.excluded.version, "seen_ms": insert.excluded.seen_ms}
        rows = [
            {"dataset_urn": urn, "version": versions[urn], "seen_ms": _ms(now)}
            for urn in sorted(versions)
        ]
        if rows:
            with self._database.transaction() as connection:
                connection.execute(
                    insert.on_conflict_do_update(index_elements=["dataset_urn"], set_=newer), rows
                )

    def count_start(self, kind: TriggerKind, run_id: str, now: datetime) -> None:
        row = self._database.insert(triggered_runs).values(
            run_id=run_id, kind=kind, started_ms=_ms(now)
        )
        with self._database.transaction() as connection:
            connection.execute(row.on_conflict_do_nothing())

    def starts(self, kind: TriggerKind, since: datetime) -> list[datetime]:
        started = triggered_runs.c.started_ms
        query = select(started).filter_by(kind=kind).where(started > _ms(since))
        with self._database.transaction() as connection:
            return list(map(_moment, connection.scalars(query)))

    def _add(self, connection: Connection, cue: PendingTrigger, merge: Merge) -> None:
        # Writing the row to itself locks it, so that nobody removes it under the merge.
        insert = self._database.insert(cues).values(subject=cue.subject, **_columns(cue))
        lock = insert.on_conflict_do_update(index_elements=["subject"], set_={"cue": cues.c.cue})
        kept = PendingTrigger.model_validate_json(
            connection.execute(lock.returning(cues.c.cue)).scalar_one()
        )
        if (both := merge(kept, cue)) != kept:
            connection.execute(update(cues).filter_by(subject=cue.subject).values(**_columns(both)))


def _columns(cue: PendingTrigger) -> dict[str, object]:
    return {"kind": cue.kind, "due_ms": _ms(cue.due_at), "cue": cue.model_dump_json()}


def _ms(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


def _moment(ms: int) -> datetime:
    return datetime.fromtimestamp(ms / 1000, UTC)
