"""What can be done about a dropped column, and what a person has chosen."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import PurePosixPath
from typing import Literal

from tidegate.catalog.lineage import Consumer, Impact
from tidegate.core.table_name import TableName
from tidegate.core.value import Value

Way = Literal["remove", "null"]
"""The choices whose edits are known before anybody gives a value."""


class Choice(Value):
    """A person's decision on one dropped column."""

    column: str
    fill: str = ""
    """The SQL that its uses read. Empty if it is removed downstream."""
    by: str
    claimed: bool = True
    at: datetime

    def __str__(self) -> str:
        return (
            f"fill {self.column} with {self.fill}"
            if self.fill
            else f"remove {self.column} downstream"
        )


class OptionSummary(Value):
    """What one choice would do in one repository, in brief."""

    column: str
    way: Way
    files: int = 0
    obstacle: str = ""
    """Why it cannot be chosen or, for a fill, what it leaves to a person."""


class Option(OptionSummary):
    """The same with its edits. It holds code, so it stays stored."""

    repository: str = ""
    diffs: dict[str, str] = {}
    """By path, for the first files."""
    tables: tuple[str, ...] = ()
    """The tables downstream that would lose the column."""
    readers: tuple[str, ...] = ()
    """The files that were seen to read those tables."""
    outside: tuple[str, ...] = ()
    """The readers of those tables that lineage knows, and whose code was not seen."""

    @property
    def summary(self) -> OptionSummary:
        return OptionSummary(**self.model_dump(include=set(OptionSummary.model_fields)))


def outside_readers(
    impact: Impact, tables: Sequence[str], seen: Sequence[str]
) -> Iterator[tuple[Consumer, Consumer]]:
    """Each consumer that is built by no `seen` file and reads one of the tables, with that one."""
    names = [TableName.parse(each).folded() for each in tables]
    stems = {PurePosixPath(path).stem.lower() for path in seen}
    losing = {
        each.urn: each
        for each in impact.consumers
        if each.entity_type == "dataset"
        and any(TableName.parse(each.name).folded().matches(name) for name in names)
    }
    for each in impact.consumers:
        is_seen = each.entity_type == "dataset" and each.name.rpartition(".")[2].lower() in stems
        read = next((losing[urn] for urn in each.route[-2:-1] if urn in losing), None)
        if read and not (is_seen or each.urn in losing):
            yield each, read
