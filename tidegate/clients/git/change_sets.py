"""Analyses one commit of a repository for many tables, in one checkout. Every call blocks."""

from collections.abc import Sequence
from pathlib import Path

from tidegate.clients.git.analyzer import RepoAnalyzer, with_lessons
from tidegate.patching.lessons import Lesson
from tidegate.runs.joint_repair import JointRepair, TableRepair, joined
from tidegate.runs.repo_change import RepoAnalysis


def repair_tables(
    analyzer: RepoAnalyzer,
    commit: str,
    tables: Sequence[TableRepair],
    lessons: Sequence[Lesson],
    *,
    verify: bool,
) -> tuple[RepoAnalysis, list[RepoAnalysis]]:
    """Patch the commit for all the tables. Returns the whole, and each table's part in it."""
    parts: list[RepoAnalysis] = []

    def edit(folder: Path) -> RepoAnalysis:
        repair = JointRepair(folder, tables, honour_ignores=bool(analyzer.repository.prepare))
        for table, part in zip(tables, repair.parts(), strict=True):
            report = part.report
            if lessons and not (table.place or table.choices):
                report = with_lessons(folder, table.origin, report, lessons, repair.untaught(table))
            parts.append(part.replace(report=report))
        return RepoAnalysis(report=joined([each.report for each in parts]))

    whole = analyzer.examine(commit, edit, verify=verify)
    if whole.objection and any(file.learned for file in whole.report.patched):
        return repair_tables(analyzer, commit, tables, (), verify=verify)
    return whole, [_as_examined(each, whole) for each in parts]


def _as_examined(part: RepoAnalysis, whole: RepoAnalysis) -> RepoAnalysis:
    """`examine` runs `verify`, and hands over the files that `prepare` wrote."""
    editable = {file.path for file in whole.report.patched}
    by_hand = {file.path: file for file in whole.report.manual if file.path not in editable}
    files = (by_hand.get(e.path, e) if e.status == "patched" else e for e in part.report.files)
    report = part.report.replace(files=tuple(files))
    return part.replace(report=report, verification=whole.verification)
