"""The lessons that runs share. A retired one keeps its row, so that no retry teaches it again."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import ValidationError
from sqlalchemy import select, update

from tidegate.patching.lessons import Lesson, Lessons
from tidegate.store.database import Database
from tidegate.store.tables import lessons

MAX_ON_OFFER = 500


@dataclass(frozen=True)
class Entry:
    lesson: Lesson
    learned_at: datetime
    retired_because: str | None


class LessonBook:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, lesson: Lesson, at: datetime) -> None:
        """A shape that is known already keeps its first origin."""
        row = self._database.insert(lessons).values(
            id=lesson.shape.id,
            learned_ms=int(at.timestamp() * 1000),
            lesson=lesson.model_dump_json(),
        )
        with self._database.transaction() as connection:
            connection.execute(row.on_conflict_do_nothing())

    def retire(self, ids: Iterable[str], because: str) -> None:
        on_offer = lessons.c.id.in_(sorted(ids)) & lessons.c.retired_because.is_(None)
        with self._database.transaction() as connection:
            connection.execute(update(lessons).where(on_offer).values(retired_because=because))

    def entries(self) -> list[Entry]:
        """Newest first, without those in a format that this version cannot read."""
        query = select(lessons).order_by(lessons.c.learned_ms.desc(), lessons.c.id)
        with self._database.transaction() as connection:
            rows = connection.execute(query).all()
        entries = []
        for row in rows:
            with suppress(ValidationError):
                at = datetime.fromtimestamp(row.learned_ms / 1000, UTC)
                entries.append(
                    Entry(Lesson.model_validate_json(row.lesson), at, row.retired_because)
                )
        return entries

    def on_offer(self) -> Lessons:
        offered = [entry.lesson for entry in self.entries() if entry.retired_because is None]
        return Lessons(lessons=tuple(offered[:MAX_ON_OFFER]))
