"""The primary store: versioned aspects, the change log, and the journal that outlives a restart."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from devstack.standins.datahub import registry
from devstack.standins.datahub.registry import Json
from tidegate.core.errors import SetupError

RETAINED_VERSIONS = 20
ACTOR = "urn:li:corpuser:datahub"
_JOURNAL_HEADER = b'"DataHub stand-in journal, format 1"\n'


class Row(NamedTuple):
    """One version of one aspect, or its deletion."""

    urn: str
    aspect: str
    value: Json
    system_metadata: Json
    time: int
    deleted: bool = False

    @property
    def version(self) -> int:
        return int(self.system_metadata["version"])


@dataclass(frozen=True, slots=True)
class LoggedChange:
    """An entry of the change log: a row, and the one that it replaced."""

    row: Row
    previous: Row | None


class AspectStore:
    """Keeps the latest versions of each aspect, and logs every change."""

    def __init__(self, journal: Path | None, on_change: Callable[[Row], None]) -> None:
        self.entities: dict[str, dict[str, list[Row]]] = {}
        self.versioned_log: list[LoggedChange] = []
        self.timeseries_log: list[LoggedChange] = []
        self.retained_versions = RETAINED_VERSIONS
        self._journal = journal
        self._on_change = on_change
        if journal:
            try:
                self._replay(journal)
            except OSError as error:
                raise SetupError(
                    f"Cannot use {journal} as the state file: {error.strerror}.",
                    "Name a file that you can write.",
                ) from None

    def row(self, urn: str, aspect: str, version: int = 0) -> Row | None:
        """One version of an aspect. The latest is found as 0 alone, not by its own number."""
        rows = self.entities.get(urn, {}).get(aspect, [])
        if version == 0:
            return rows[-1] if rows else None
        return next((row for row in rows[:-1] if row.version == version), None)

    def value(self, urn: str, aspect: str) -> Json:
        """The latest value, which is empty if the aspect was never written."""
        row = self.row(urn, aspect)
        return row.value if row else {}

    def is_live(self, urn: str) -> bool:
        """Whether the entity exists and is not soft-deleted."""
        return urn in self.entities and not self.value(urn, "status").get("removed")

    def commit(self, rows: Sequence[Row]) -> list[Row]:
        """Store the rows as one transaction, and return those that changed something."""
        if self._journal and rows:
            with self._journal.open("ab") as journal:
                journal.write(json.dumps(rows).encode() + b"\n")
        return [row for row in rows if self._apply(row)]

    def _apply(self, row: Row) -> bool:
        if registry.is_timeseries(row.aspect):
            self.timeseries_log.append(LoggedChange(row, None))
            self._on_change(row)
            return True
        aspects = self.entities.setdefault(row.urn, {})
        versions = aspects.setdefault(row.aspect, [])
        previous = versions[-1] if versions else None
        if row.deleted:
            del aspects[row.aspect]
            if not aspects:
                del self.entities[row.urn]
        elif previous and previous.version == row.version:
            versions[-1] = row
            return False
        else:
            versions.append(row)
            del versions[: -self.retained_versions]
        self.versioned_log.append(LoggedChange(row, previous))
        self._on_change(row)
        return True

    def _replay(self, journal: Path) -> None:
        if not journal.exists() or not journal.stat().st_size:
            journal.parent.mkdir(parents=True, exist_ok=True)
            journal.write_bytes(_JOURNAL_HEADER)
        damaged = SetupError(
            f"{journal} is not a state file of the DataHub stand-in, or is damaged.",
            "Name another file, or delete it to start with an empty catalog.",
        )
        with journal.open("r+b") as lines:
            if lines.read(len(_JOURNAL_HEADER)) != _JOURNAL_HEADER:
                raise damaged
            for line in lines:
                if not line.endswith(b"\n"):
                    # Killed in mid-write, so the transaction was never acknowledged.
                    lines.truncate(lines.tell() - len(line))
                    break
                try:
                    for fields in json.loads(line):
                        self._apply(Row(*fields))
                except (LookupError, TypeError, ValueError):
                    raise damaged from None
