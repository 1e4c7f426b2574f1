"""Folders of numbered SQL migrations. An applied migration is never edited: a new one follows."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from tidegate.code.ddl.migrations import forward, is_migration, is_numbered, next_name
from tidegate.code.ddl.schema import Schema, steps_of
from tidegate.code.ddl.tables import Step
from tidegate.code.files import Unreadable, read_source
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.script import read_script

_OPENING = re.compile(r"^--\s*(\+goose up|migrate:up|\+migrate up|liquibase formatted sql)", re.I)
_VIEW = re.compile(r"\bview\b", re.I)


class History:
    """The numbered migrations among the SQL files under `root`."""

    def __init__(self, locations: Sequence[Path], dialects: Sequence[Rules], root: Path) -> None:
        self._dialects = dialects
        self._members = {
            each for each in locations if is_numbered(each.name) and is_migration(each, root)
        }
        self._issued: dict[Path, list[str]] = defaultdict(list)

    def __contains__(self, location: Path) -> bool:
        return location in self._members

    def forward(self) -> list[Path]:
        """The migrations that undo no other, in their order."""
        return forward(self._members)

    def steps(self, location: Path, mention: re.Pattern[str]) -> Iterator[Step]:
        """The statements of a file that holds `mention`. Only those that hold it are parsed."""
        with suppress(Unreadable):
            file = read_source(location)
            if mention.search(file.text):
                yield from steps_of(
                    file, partial(read_script, dialects=self._dialects, mention=mention)
                )

    @cached_property
    def views(self) -> list[Step]:
        """The last definition of each view that has not been dropped."""
        schema = Schema(partial(read_script, dialects=self._dialects, mention=None))
        for location in self.forward():
            with suppress(Unreadable):
                file = read_source(location)
                if _VIEW.search(file.text):
                    schema.run(file)
        return [
            each.definition
            for name, each in schema.tables.items()
            if each.is_view and each.definition and (name in schema.doubted or not each.is_dropped)
        ]

    def issue(self, folder: Path, title: str, sql: str) -> tuple[Path, str]:
        """The place and the text of a folder's next migration, named and headed like its last."""
        last = [each for each in self.forward() if each.parent == folder][-1]
        taken = [*(each.name for each in folder.iterdir()), *self._issued[folder]]
        name, version = next_name(last.name, taken, title)
        self._issued[folder].append(name)
        with suppress(Unreadable):
            if opening := _OPENING.match(read_source(last).text):
                sql = _headed(opening[0], version, sql)
        return folder / name, sql


def replacing(definition: str, rules: Rules) -> str:
    """Rewrite a CREATE VIEW so that it also works where the view exists."""
    verb = "create or alter" if rules.family == "tsql" else "create or replace"
    cased = verb.upper() if definition[:6].isupper() else verb
    definition = re.sub(r"(?i)\Acreate(\s+or\s+\w+)?", cased, definition)
    return re.sub(r"(?i)(\bview\s+)if\s+not\s+exists\s+", r"\1", definition, count=1)


def _headed(opening: str, version: str, sql: str) -> str:
    if "liquibase" in opening.lower():
        return f"{opening}\n--changeset tidegate:{version}\n{sql}"
    closing = "\n-- migrate:down\n" if "migrate:up" in opening else ""  # dbmate insists on one
    return f"{opening}\n{sql}{closing}"
