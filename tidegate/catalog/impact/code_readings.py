"""Joins what the patcher found in the repositories to the consumers that DataHub knows."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Generic, NamedTuple, TypeVar

from tidegate.catalog.lineage import Consumer, Impact
from tidegate.catalog.model import Dataset
from tidegate.core.encoding import decode
from tidegate.core.table_name import TableName
from tidegate.core.urns import platform_of
from tidegate.patching.model import FilePatch, PatchReport

T = TypeVar("T")

_DECLARATION_SUFFIXES = (".yml", ".yaml", ".csv")
_CREATES = re.compile(
    r"^[ \t]*create\s+(?:\w+\s+){0,4}?(?:table|view)\s+(?:if\s+not\s+exists\s+)?([^\s(;]+)"
    r"(?:(?!\n\s*create\s)[^;])*",
    re.I | re.M,
)


class AffectedFile(NamedTuple):
    """The places in one file that a change affects, each as repository:path:line."""

    places: tuple[str, ...]
    doubt: str
    """Why it may still work. Empty if it surely uses a changed column."""


class CodeReading(NamedTuple):
    """What one table's code showed. With no file and no doubt, the change does not touch it."""

    files: tuple[AffectedFile, ...] = ()
    doubt: str = ""

    @property
    def is_clean(self) -> bool:
        return not (self.files or self.doubt)

    @property
    def breaks(self) -> bool:
        """Whether a file surely uses a column that changes."""
        return any(not file.doubt for file in self.files)

    @property
    def places(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(place for file in self.files for place in file.places))


class CodeReadings:
    """What the patch reports show about each consumer's code."""

    def __init__(
        self,
        dataset: Dataset,
        impact: Impact,
        reports: Mapping[str, PatchReport],
        columns: Iterable[str],
    ) -> None:
        names = "|".join(map(re.escape, columns))
        self._use = re.compile(rf"(?<!\w)({names})(?!\w)|(select\s+|\.|^)\*", re.IGNORECASE)
        self._files: _SuffixIndex[CodeReading] = _SuffixIndex()
        self._relations: _SuffixIndex[CodeReading] = _SuffixIndex()
        self._platforms = set(map(platform_of, dataset.urns))
        self._by_name: _SuffixIndex[Consumer] = _SuffixIndex()
        for each in impact.consumers:
            if each.direct and each.platform in self._platforms and not each.source_path:
                self._by_name.add(_parts(each.name), each)
        self.places: list[str] = []
        """Every affected place, whoever it belongs to."""
        for repository, report in sorted(reports.items()):
            self._index(repository, report)

    def of(self, siblings: Sequence[Consumer]) -> CodeReading | None:
        """Return what this table's code showed, or None if no repository holds it.

        Of several matches, the worst counts.
        """
        if paths := [each.source_path for each in siblings if each.source_path]:
            return _worst([r for path in paths for r in self._files.find(re.split(r"[\\/]", path))])
        tables = [each for each in siblings if each.entity_type == "dataset"]
        reading = _worst([r for each in tables for r in self._relations.find(_parts(each.name))])
        if reading and reading.is_clean and not any(map(self._is_identified_by_name, tables)):
            return CodeReading(
                doubt="Code that is not affected builds a table of its name, maybe another."
            )
        return reading

    def has_code_of(self, consumer: Consumer) -> bool:
        """Whether a repository holds code that is known to be this consumer's."""
        is_named = consumer.source_path or self._is_identified_by_name(consumer)
        return bool(is_named) and self.of([consumer]) is not None

    def _is_identified_by_name(self, table: Consumer) -> bool:
        """Whether no other table can be meant. Code omits the platform, and often more."""
        own = (table.urn, *table.siblings)
        return table.platform in self._platforms and not any(
            other.urn not in own
            for name, _ in self._relations.matches(_parts(table.name))
            for other in self._by_name.find(name)
        )

    def _index(self, repository: str, report: PatchReport) -> None:
        affected = {file.path: self._affected(repository, file) for file in report.files}
        self.places += (place for file in affected.values() for place in file.places)
        untouched = CodeReading(doubt=_shared_doubt(repository, report))
        for path in dict.fromkeys((*report.readers, *affected)):
            reading = CodeReading((affected[path],)) if path in affected else untouched
            self._files.add(path.split("/"), reading)
        for relation in report.builds:
            self._relations.add(_parts(relation), untouched)
        by_stem = defaultdict(list)
        for path in sorted(affected.keys() & set(report.readers)):
            if not path.lower().endswith(_DECLARATION_SUFFIXES):
                by_stem[PurePosixPath(path).stem.casefold()].append(affected[path])
        by_statement = defaultdict(list)
        for file in report.files:
            for created, part in _by_create_statement(file):
                by_statement[created].append(self._affected(repository, part))
        for name in map(_parts, report.affected_builds):
            # The report does not say which file builds it: one of its name, or one that creates it.
            files = tuple(by_stem[name[-1]] or by_statement[name[-1]])
            doubt = "" if files else f"A file in {repository} that builds it is affected."
            self._relations.add(name, CodeReading(files, doubt))

    def _affected(self, repository: str, file: FilePatch) -> AffectedFile:
        lines = sorted({*(e.line for e in file.edits), *(e.line for e in file.findings)})
        is_sure = not file.findings or any(self._use.search(each.code) for each in file.findings)
        return AffectedFile(
            places=tuple(f"{repository}:{file.path}:{line}" for line in lines),
            doubt="" if is_sure else file.findings[0].reason,
        )


def _by_create_statement(file: FilePatch) -> Iterator[tuple[str, FilePatch]]:
    """Each table or view that the file creates, with the edits and findings in its statement."""
    text = decode(file.original)[0]
    for found in _CREATES.finditer(text):
        first = text.count("\n", 0, found.start()) + 1
        lines = range(first, first + found[0].count("\n") + 1)
        part = file.replace(
            edits=tuple(each for each in file.edits if each.line in lines),
            findings=tuple(each for each in file.findings if each.line in lines),
        )
        if part.edits or part.findings:
            yield _parts(found[1])[-1], part


def _worst(readings: Sequence[CodeReading]) -> CodeReading | None:
    if not readings:
        return None
    files = dict.fromkeys(file for reading in readings for file in reading.files)
    return CodeReading(tuple(files), next((each.doubt for each in readings if each.doubt), ""))


def _shared_doubt(repository: str, report: PatchReport) -> str:
    """Name a patched macro, if any: its callers need no edit, yet break without the patch."""
    readers = set(report.readers)
    for file in report.patched:
        if file.path not in readers and not file.path.lower().endswith(_DECLARATION_SUFFIXES):
            macro = f"{repository}:{file.path}"
            return f"Its own file needs no edit, but it may call {macro}, which does."
    return ""


def _parts(relation: str) -> list[str]:
    """Split a name at every dot, also inside quotes, since DataHub's names carry no quotes."""
    return ".".join(TableName.parse(relation.casefold())).split(".")


class _SuffixIndex(Generic[T]):
    """Values by name. Two names match when one is the other with leading parts left out."""

    def __init__(self) -> None:
        self._by_last: dict[str, list[tuple[Sequence[str], T]]] = defaultdict(list)

    def add(self, name: Sequence[str], value: T) -> None:
        self._by_last[name[-1]].append((name, value))

    def find(self, name: Sequence[str]) -> Iterator[T]:
        return (value for _, value in self.matches(name))

    def matches(self, name: Sequence[str]) -> Iterator[tuple[Sequence[str], T]]:
        for known, value in self._by_last.get(name[-1], ()):
            if all(a == b for a, b in zip(reversed(name), reversed(known), strict=False)):
                yield known, value
