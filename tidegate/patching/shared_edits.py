"""Collects the edits that several tables make in one folder, and remembers which are whose."""

from collections.abc import Iterable, Mapping, Sequence

from tidegate.code.index import ProjectIndex
from tidegate.core.encoding import decode
from tidegate.patching.file_patches import merged
from tidegate.patching.model import MAX_CODE_LENGTH, FilePatch, PatchReport
from tidegate.patching.moving.steps import after, in_sequence, line_before


class SharedEdits:
    """Reports that each follow on the edits before them. Nothing is written.

    One table's finding holds back no edit of another, even in the same file: all of a schema's
    tables may share one file of sources.
    """

    def __init__(self, index: ProjectIndex, tables: Iterable[str]) -> None:
        self.index = index
        """The project with the edits so far."""
        self._patches: dict[str, FilePatch] = {}
        self._reports: dict[str, list[PatchReport]] = {table: [] for table in tables}

    def add(self, reports: Mapping[str, PatchReport]) -> None:
        """Take reports that were made on `index`. Those that edit one file share its patch."""
        for table, report in reports.items():
            files = (*report.patched, *map(self._by_original_lines, report.manual))
            self._reports[table].append(report.replace(files=files))
        new = {each.path: each for report in reports.values() for each in report.patched}
        earlier = [self._patches[path] for path in new if path in self._patches]
        self._patches |= {each.path: each for each in in_sequence(earlier, list(new.values()))}
        self.index = after(self.index, new.values())

    def by_table(self) -> dict[str, PatchReport]:
        """Each table's report, with one entry for each file."""
        reports = {table: self._joined(each) for table, each in self._reports.items()}
        return {table: each.replace(files=merged(each.files)) for table, each in reports.items()}

    def whole(self) -> PatchReport:
        """One report for all tables."""
        return self._joined([each for reports in self._reports.values() for each in reports])

    def _joined(self, reports: Sequence[PatchReport]) -> PatchReport:
        edited = {each.path: self._patches[each.path] for e in reports for each in e.patched}
        handed_over = merged(dict.fromkeys(each for e in reports for each in e.manual))
        files = sorted([*edited.values(), *handed_over], key=lambda each: each.path)
        paths = {each.path for each in files}
        notes = {each.path: each for e in reports for each in e.notes if each.path not in paths}
        return PatchReport(
            files=tuple(files),
            files_searched=max((each.files_searched for each in reports), default=0),
            readers=_union(each.readers for each in reports),
            builds=_union(each.builds for each in reports),
            affected_builds=_union(each.affected_builds for each in reports),
            notes=tuple(notes[path] for path in sorted(notes)),
            remarks=tuple(dict.fromkeys(each for e in reports for each in e.remarks)),
        )

    def _by_original_lines(self, file: FilePatch) -> FilePatch:
        """The findings by the lines that the file has without the edits so far."""
        patch = self._patches.get(file.path)
        if not patch or patch.action != "edit":
            return file
        before, now = decode(patch.original)[0], decode(patch.patched)[0]
        lines, findings = before.split("\n"), []
        for each in file.findings:
            line = line_before(before, now, each.line)
            findings.append(each.replace(line=line, code=lines[line - 1].strip()[:MAX_CODE_LENGTH]))
        return file.replace(findings=tuple(findings))


def _union(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted({each for group in groups for each in group}))
