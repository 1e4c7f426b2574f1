"""Folders of numbered SQL migrations. An applied migration is never edited: a new one follows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tidegate.code.files import SourceFile, Unreadable, read_source
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.script import Statement, read_script
from tidegate.code.words import name_parts

_NUMBERED = re.compile(r"(?P<mark>[VU]?)(?P<version>\d+(?:[._]\d+)*)(?P<gap>__|[_-]).+", re.S)
_SAYS_MIGRATIONS = re.compile(r"migrat|changelog|flyway|versions", re.I)
_UNDO = re.compile(r"^U\d|[._]down\.sql$")
_UNDO_SECTION = re.compile(r"^--\s*(\+goose down|migrate:down|\+migrate down)", re.I | re.M)
_OPENING = re.compile(r"^--\s*(\+goose up|migrate:up|\+migrate up|liquibase formatted sql)", re.I)
_VIEW = re.compile(r"(create|drop) (?:\w+ ){0,4}?view (?:if (?:not )?exists )?((?:\S+ \. )*\S+)")
_NOTHING = re.compile("(?!)")


@dataclass(frozen=True)
class Step:
    """One statement of a file."""

    file: SourceFile
    statement: Statement

    @property
    def start(self) -> int:
        return self.statement.tokens[0].start

    @property
    def end(self) -> int:
        return self.statement.tokens[-1].end + 1

    @property
    def text(self) -> str:
        return self.file.text[self.start : self.end]


class History:
    def __init__(self, locations: Sequence[Path], dialects: Sequence[Rules]) -> None:
        self._dialects = dialects
        self._applied = sorted(filter(_is_migration, locations), key=_order)
        self._members = set(self._applied)
        self._issued: Counter[Path] = Counter()

    def __contains__(self, location: Path) -> bool:
        return location in self._members

    def forward(self) -> list[Path]:
        return [each for each in self._applied if not _UNDO.search(each.name)]

    def steps(self, location: Path, mention: re.Pattern[str] = _NOTHING) -> Iterator[Step]:
        """The file's statements, those that match parsed, without its section that undoes them."""
        with suppress(Unreadable):
            file = read_source(location)
            if mention is _NOTHING or mention.search(file.text):
                yield from steps_of(file, self._dialects, mention)

    @cached_property
    def views(self) -> list[Step]:
        """The last definition of each view that has not been dropped."""
        found: dict[tuple[str, ...], Step] = {}
        for step in (step for location in self.forward() for step in self.steps(location)):
            if view := _VIEW.match(" ".join(step.statement.words[:16]).lower()):
                name = name_parts(view[2])
                found.pop(name, None)
                if view[1] == "create":
                    found[name] = step
        return list(found.values())

    def issue(self, folder: Path, title: str, sql: str) -> tuple[Path, str]:
        """The next migration of a folder, named and headed like the last one."""
        last = [each for each in self.forward() if each.parent == folder][-1]
        parts = _NUMBERED.fullmatch(last.name)
        assert parts
        self._issued[folder] += 1
        version = re.sub(
            r"\d+$",
            lambda digits: str(int(digits[0]) + self._issued[folder]).zfill(len(digits[0])),
            parts["version"],
        )
        suffix = re.search(r"([._]up)?\.\w+$", last.name)
        assert suffix
        with suppress(Unreadable):
            if opening := _OPENING.match(read_source(last).text):
                sql = _headed(opening[0], version, sql)
        return folder / f"{parts['mark']}{version}{parts['gap']}{title}{suffix[0]}", sql


def steps_of(file: SourceFile, dialects: Sequence[Rules], mention: re.Pattern[str]) -> list[Step]:
    text = _UNDO_SECTION.split(file.text)[0]
    return [Step(file, each) for each in read_script(text, dialects, mention) if each.tokens]


def replacing(definition: str, rules: Rules) -> str:
    """A CREATE VIEW that also works where the view exists."""
    verb = "create or alter" if rules.family == "tsql" else "create or replace"
    cased = verb.upper() if definition[:6].isupper() else verb
    definition = re.sub(r"(?i)\Acreate(\s+or\s+\w+)?", cased, definition)
    return re.sub(r"(?i)(\bview\s+)if\s+not\s+exists\s+", r"\1", definition, count=1)


def _headed(opening: str, version: str, sql: str) -> str:
    if "liquibase" in opening.lower():
        return f"{opening}\n--changeset tidegate:{version}\n{sql}"
    closing = "\n-- migrate:down\n" if "migrate:up" in opening else ""  # dbmate insists on one
    return f"{opening}\n{sql}{closing}"


def _is_migration(location: Path) -> bool:
    """Scripts of a pipeline are often numbered too, but they are run again and again."""
    parts = _NUMBERED.fullmatch(location.name)
    if not parts:
        return False
    is_flyway = parts["mark"] and parts["gap"] == "__"
    is_paired = re.search(r"[._](up|down)\.sql$", location.name)
    return bool(is_flyway or is_paired or _SAYS_MIGRATIONS.search(location.parent.name))


def _order(location: Path) -> tuple[Path, list[int], str]:
    parts = _NUMBERED.fullmatch(location.name)
    assert parts
    return location.parent, [*map(int, re.findall(r"\d+", parts["version"]))], location.name
