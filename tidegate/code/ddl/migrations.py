"""Which files are migrations, and in which order those that run are run."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tidegate.checking.expressions import Note

MIGRATION = re.compile(
    r"(^|/)((\w*migrat\w*|alembic|changelogs?|liquibase)/|V\d[\d._]*__|[\w.-]*changelog[\w.-]*$)",
    re.I,
)
_ALTERS = re.compile(r"\balter\s+table\b|sp_rename", re.I)
_UNDO = re.compile(r"(^|\.)(down|rollback|undo)\.\w+$|^U\d[\d._]*__", re.I)
_UNDO_FOLDER = re.compile(r"down|rollbacks?|undo|revert", re.I)
_DIRECTION = re.compile(r"[_-](up|(down|rollback|undo))$", re.I)
_HOST_SUFFIXES = {".py", ".rb", ".js", ".ts", ".java", ".kt", ".cs", ".go", ".php"}
_CHANGELOG_SUFFIXES = {".xml", ".yml", ".yaml", ".json"}
_TAKES_AWAY = re.compile(
    r"(drop|remove|delete|rename|alter|change|modify)[ _]?(column|field|table|model|view|datatype)"
    r"(?![ \w.\"]+ add\b)",
    re.I,
)
_WAY_BACK = re.compile(
    r"\bdef (downgrade|down)\b.*?(?=\n\s*def |\Z)|<rollback>.*?</rollback>", re.S
)


def in_running_order(texts: Mapping[Path, str], new: Iterable[Path]) -> list[Path]:
    """Plain definitions, then migrations by their numbers, and last the files that are new."""
    fresh = set(new)

    def order(location: Path) -> tuple[bool, bool, str]:
        padded = re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(location))
        return location in fresh, bool(_ALTERS.search(texts[location])), padded

    return sorted(texts.keys() - set(_undoing(texts)), key=order)


def _undoing(locations: Iterable[Path]) -> Iterator[Path]:
    """`3_scale_down.sql` undoes something only beside `3_scale_up.sql` or `3_scale.sql`."""
    forward, backward = set(), {}
    for each in locations:
        direction = _DIRECTION.search(each.stem)
        step = each.parent, _DIRECTION.sub("", each.stem)
        if _UNDO.search(each.name) or _UNDO_FOLDER.fullmatch(each.parent.name):
            yield each
        elif direction and direction[2]:
            backward[each] = step
        else:
            forward.add(step)
    yield from (each for each, step in backward.items() if step in forward)


def unread_steps(path: str, before: str, after: str) -> Iterator[Note]:
    """The new lines of a migration that is no SQL, where their words say that something goes."""
    suffixes = _HOST_SUFFIXES | _CHANGELOG_SUFFIXES
    if not MIGRATION.search(path) or Path(path).suffix.lower() not in suffixes:
        return
    known = [found[0] for found in _TAKES_AWAY.finditer(_forward(before))]
    for found in _TAKES_AWAY.finditer(_forward(after)):
        if found[0] in known:
            known.remove(found[0])
        else:
            yield Note(found.start(), "This migration may change a table, and only SQL is read.")


def _forward(text: str) -> str:
    return _WAY_BACK.sub(lambda found: " " * len(found[0]), text)
