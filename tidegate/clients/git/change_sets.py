"""Analyses one commit of a repository for many tables, in one checkout. Every call blocks."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tidegate.clients.git.analyzer import RepoAnalyzer, with_lessons
from tidegate.patching.change_set import ChangeSetReport, TableChange, patch_change_set
from tidegate.patching.lessons import Lesson
from tidegate.patching.merged import without_our_own
from tidegate.patching.model import FilePatch, Finding, PatchReport, PatchRequest
from tidegate.patching.past_schemas import PastSchema
from tidegate.runs.repo_change import RepoAnalysis


@dataclass(frozen=True)
class TableRepair:
    """What `RepoAnalyzer.repair` takes for one table."""

    request: PatchRequest
    past: Sequence[PastSchema]
    offered: PatchReport | None

    @property
    def change(self) -> TableChange:
        request = self.past[0].request(self.request) if self.past else self.request
        return TableChange(request=request, others=tuple(self.past[1:]))


def repair_tables(
    analyzer: RepoAnalyzer,
    commit: str,
    tables: Sequence[TableRepair],
    lessons: Sequence[Lesson],
    *,
    verify: bool,
) -> tuple[RepoAnalysis, list[RepoAnalysis]]:
    """Patch the commit for all the tables. Returns the whole, and each table's part in it."""
    reports: list[PatchReport] = []

    def edit(folder: Path) -> RepoAnalysis:
        prepared = bool(analyzer.repository.prepare)
        found = patch_change_set(folder, [e.change for e in tables], honour_ignores=prepared)
        reports.extend(_report_of(each, found, folder, lessons) for each in tables)
        return RepoAnalysis(report=found.whole.replace(files=_once_each(reports)))

    whole = analyzer.examine(commit, edit, verify=verify)
    if whole.objection and any(file.learned for file in whole.report.patched):
        return repair_tables(analyzer, commit, tables, (), verify=verify)
    editable = {file.path for file in whole.report.patched}
    by_hand = {file.path: file for file in whole.report.manual if file.path not in editable}
    parts = []
    for report in reports:  # `examine` hands over the files that `prepare` wrote
        files = (by_hand.get(e.path, e) if e.status == "patched" else e for e in report.files)
        parts.append(whole.replace(report=report.replace(files=tuple(files))))
    return whole, parts


def _report_of(
    table: TableRepair, found: ChangeSetReport, folder: Path, lessons: Sequence[Lesson]
) -> PatchReport:
    name = table.request.table
    if refusal := found.refused.get(name):
        finding = Finding(line=1, reason=f"{name}: {refusal}", code=name)
        return PatchReport(files=(FilePatch(path=".", status="manual", findings=(finding,)),))
    report = without_our_own(found.tables[name], table.offered, folder, table.past)
    if not lessons:
        return report
    # A lesson is proved for one table, so it stays out of the files that concern another.
    shared = {f.path for other, each in found.tables.items() if other != name for f in each.files}
    untaught = shared.union(found.signed.get(name, ()))
    return with_lessons(folder, table.change.request, report, lessons, untaught)


def _once_each(reports: Iterable[PatchReport]) -> tuple[FilePatch, ...]:
    """A file's edits are the same in every table's report, and its findings add up."""
    files: dict[tuple[str, str], FilePatch] = {}
    for file in (file for report in reports for file in report.files):
        known = files.setdefault((file.path, file.status), file)
        findings = tuple(dict.fromkeys((*known.findings, *file.findings)))
        files[file.path, file.status] = known.replace(findings=findings)
    return tuple(files[key] for key in sorted(files))
