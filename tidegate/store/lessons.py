"""The lessons that runs share. A retired one keeps its row, so that no retry teaches it again."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from pydantic import ValidationError
from sqlalchemy import select, update

from tidegate.patching.lessons import Lesson, Lessons
from tidegate.store.database import Records
from tidegate.store.tables import from_ms, lessons, to_ms

MAX_ON_OFFER = 500


@dataclass(frozen=True)
class StoredLesson:
    """A stored lesson, with when it was learned and why it was retired, if it was."""

    lesson: Lesson
    learned_at: datetime
    retired_because: str | None


class LessonBook(Records):
    """The edits that were learned from people's commits."""

    def add(self, lesson: Lesson, at: datetime) -> None:
        """Store a lesson. A shape that is known already keeps its first origin."""
        self._database.insert_if_absent(
            lessons, id=lesson.shape.id, learned_ms=to_ms(at), lesson=lesson.model_dump_json()
        )

    def retire(self, ids: Iterable[str], because: str) -> None:
        """Stop offering these lessons. One that is retired already keeps its first reason."""
        on_offer = lessons.c.id.in_(sorted(ids)) & lessons.c.retired_because.is_(None)
        self._database.execute(update(lessons).where(on_offer).values(retired_because=because))

    def entries(self) -> list[StoredLesson]:
        """Return all, newest first, except those in a format that this version cannot read."""
        query = select(lessons).order_by(lessons.c.learned_ms.desc(), lessons.c.id)
        entries = []
        for row in self._database.rows(query):
            with suppress(ValidationError):
                lesson = Lesson.model_validate_json(row.lesson)
                entries.append(StoredLesson(lesson, from_ms(row.learned_ms), row.retired_because))
        return entries

    def on_offer(self) -> Lessons:
        """Return the newest lessons that are not retired."""
        offered = [entry.lesson for entry in self.entries() if entry.retired_because is None]
        return Lessons(lessons=tuple(offered[:MAX_ON_OFFER]))
