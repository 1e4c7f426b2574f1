"""Follows widened columns into the models and views that pass them on, and judges their readers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from tidegate.code.dbt.identity import FoundTable
from tidegate.code.dbt.manifest import DbtNode, Manifest
from tidegate.code.index import ProjectIndex
from tidegate.code.problems import Problem
from tidegate.code.sql.schemas import columns_of
from tidegate.code.sql.widenings import widening_of
from tidegate.core.findings import FindingKind
from tidegate.patching.file_patches import manual, merged
from tidegate.patching.model import FilePatch, PatchReport, PatchRequest
from tidegate.patching.patcher import PassedOn

Passing = tuple[Path, PassedOn]
"""A file, and a wider column of what it builds."""
Search = Callable[[PatchRequest, FoundTable], tuple[PatchReport, list[Passing]]]


@dataclass(frozen=True)
class Downstream:
    """Judges the readers of each relation that gets a wider column, as if that had changed."""

    index: ProjectIndex
    request: PatchRequest
    search: Search

    def added_to(self, report: PatchReport, passing: Sequence[Passing]) -> PatchReport:
        """The report with the edits and findings of all readers further on."""
        files, seen, pending = list(report.files), set(), list(passing)
        while fresh := [each for each in dict.fromkeys(pending) if each not in seen]:
            seen.update(fresh)
            pending = []
            for (location, relation), group in groupby(sorted(fresh, key=_place), _place):
                found, further = self._readers(location, relation, [each for _, each in group])
                files += [each for each in found if each not in files]
                pending += further
        if files == list(report.files):
            return report
        # A relation is not unaffected while something notices the type that it passes on.
        names = {each.relation or self._alias_at(location) for location, each in passing}
        affected = {*report.affected_builds, *names.intersection(report.builds)}
        return report.replace(files=merged(files), affected_builds=tuple(sorted(affected)))

    def problems_of(self, location: Path, columns: Sequence[PassedOn]) -> Iterator[Problem]:
        """What one file's wider columns call for further on, as problems of that file."""
        for column in columns:
            for file in self.added_to(PatchReport(), [(location, column)]).files:
                why = file.findings[0].reason if file.findings else "It needs an edit too."
                reason = f"The new type of {column.change.column} reaches {file.path}. {why}"
                yield Problem.breaks(FindingKind.COLUMN, column.offset, reason)

    def _readers(
        self, location: Path, relation: str, columns: list[PassedOn]
    ) -> tuple[list[FilePatch], list[Passing]]:
        manifest, node = (None, None) if relation else self._node_at(location)
        if not (relation or node):
            return [], []
        index = self.index
        table = index.find_built(manifest, node) if manifest and node else index.find(relation)
        name = str(table.name)
        changes = {each.change.column.lower(): each.change for each in columns}
        own = columns_of(name, self.request.schemas)
        schemas = {n: c for n, c in self.request.schemas.items() if c is not own}
        if own and changes.keys() <= set(map(str.lower, own)):
            schemas[name] = own
        request = PatchRequest(
            table=name,
            changes=tuple(changes.values()),
            dialect=self.request.dialect,
            schemas=schemas,
        )
        report, further = self.search(request, table)
        path = index.files.path(location)
        files = [_naming(each, node.name if node else relation) for each in report.files]
        is_last = not any(e != path and not e.endswith((".yml", ".yaml")) for e in report.readers)
        if is_last and (problems := self._shown_outside(columns)):
            files.append(manual(path, index.files.read(location), *problems))
        return files, further

    def _node_at(self, location: Path) -> tuple[Manifest | None, DbtNode | None]:
        manifest = self.index.dbt_holding(location)
        nodes = manifest.nodes.values() if manifest else ()
        return manifest, next((each for each in nodes if each.location == location), None)

    def _alias_at(self, location: Path) -> str:
        manifest, node = self._node_at(location)
        return manifest.alias(node) if manifest and node else ""

    def _shown_outside(self, columns: list[PassedOn]) -> list[Problem]:
        """Where no code in view reads a relation, what does read it can notice another kind."""
        problems = []
        for each in columns:
            wider = widening_of(each.change.old_type, each.change.new_type, self.index.dialects[0])
            if wider and wider.changes_kind:
                reason = f"Column {each.change}: what reads this result now gets {wider.way.value}."
                problems.append(Problem.breaks(FindingKind.COLUMN, each.offset, reason))
        return problems


def _place(passing: Passing) -> tuple[Path, str]:
    return passing[0], passing[1].relation


def _naming(file: FilePatch, relation: str) -> FilePatch:
    findings = (
        each.replace(reason=f"{each.reason} The new type comes through {relation}.")
        for each in file.findings
    )
    return file.replace(findings=tuple(findings))
