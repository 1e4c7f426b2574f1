"""Patches a folder: hands each file to its language's patcher and collects the results."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tidegate.code.edits import Splice, apply_splices, line_of
from tidegate.code.file_view import FileView
from tidegate.code.files import SourceFile, Unreadable, may_contain
from tidegate.code.index import ProjectIndex
from tidegate.code.problems import Problem
from tidegate.code.words import table_name
from tidegate.core.errors import BadInput
from tidegate.core.findings import FindingKind
from tidegate.patching.dbt.patcher import dbt_patchers
from tidegate.patching.lookml.patcher import LookmlPatcher
from tidegate.patching.model import (
    MAX_CODE_LENGTH,
    Edit,
    FilePatch,
    Finding,
    PatchReport,
    PatchRequest,
)
from tidegate.patching.other_code import OtherCodePatcher
from tidegate.patching.patcher import FileResult, Patcher
from tidegate.patching.plain_sql import PlainSqlPatcher
from tidegate.patching.python.notebooks import NotebookPatcher
from tidegate.patching.python.patcher import PythonPatcher


def patch_folder(
    root: Path,
    request: PatchRequest,
    only: Container[Path] | None = None,
    *,
    honour_ignores: bool = True,
) -> PatchReport:
    """Work out what a change does to the code under `root`, which may be one file.

    Nothing is written. `only` has the resolved paths to judge; the other files stay in view.
    An export of a commit needs `honour_ignores=False`: its files are tracked, whatever they match.
    """
    if not table_name(request):
        raise BadInput("The table has no name.", "Give one such as raw.orders.")
    if not root.is_dir() and not root.is_file():
        raise BadInput(f"{root} is not a folder or a file.", "Give the path of your code.")
    files = FileView.of(root, honour_ignores=honour_ignores)
    return patch_project(ProjectIndex(files, request.dialect), request, only)


def patch_project(
    index: ProjectIndex, request: PatchRequest, only: Container[Path] | None = None
) -> PatchReport:
    """Like `patch_folder`, on an index that several requests can share."""
    report = ReportBuilder()
    searched = 0
    for location, patcher in assign_patchers(index, request):
        if only is not None and location not in only:
            continue
        searched += 1
        path = index.files.path(location)
        try:
            file = index.files.read(location)
        except Unreadable as error:
            if may_contain(location, table_name(request)):
                report.files.append(unreadable(path, f"{error} It may use the table."))
            continue
        result = patcher.patch(file)
        report.note(path, result)
        if not result.is_clear:
            report.files.append(file_patch(path, file, result))
    return report.build(searched)


def assign_patchers(index: ProjectIndex, request: PatchRequest) -> Iterator[tuple[Path, Patcher]]:
    """Pair each file that can hold code with the first patcher that claims it."""
    plain_sql = PlainSqlPatcher(request, index.files)
    python, other_code = PythonPatcher(request, index.files), OtherCodePatcher(request)
    patchers: list[Patcher] = [
        *dbt_patchers(index, request),
        plain_sql,
        python,
        NotebookPatcher(python, other_code),
        LookmlPatcher(request, index.files),
        other_code,
    ]
    installed = [
        location
        for manifest in index.dbt
        for location in manifest.project.installed_models
        if location.is_relative_to(index.files.root)
    ]
    for location in index.own_files + installed:
        patcher = next((patcher for patcher in patchers if patcher.claims(location)), None)
        if patcher:
            yield location, patcher
        elif location.is_dir():  # it could not be listed, and is reported as unreadable
            yield location, plain_sql


@dataclass
class ReportBuilder:
    """Collects the results for many files into one report."""

    files: list[FilePatch] = field(default_factory=list)
    _readers: set[str] = field(default_factory=set)
    _builds: set[str] = field(default_factory=set)
    _affected: set[str] = field(default_factory=set)

    def note(self, path: str, result: FileResult) -> None:
        """Record whether a file reads the table, and what it builds."""
        if result.reads_table:
            self._readers.add(path)
            self._builds.update(result.builds)
        if not result.is_clear:
            self._affected.update(result.builds)

    def build(self, files_searched: int) -> PatchReport:
        """The report, with everything in order."""
        return PatchReport(
            files=tuple(sorted(self.files, key=lambda file: file.path)),
            files_searched=files_searched,
            readers=tuple(sorted(self._readers)),
            builds=tuple(sorted(self._builds)),
            affected_builds=tuple(sorted(self._affected & self._builds)),
        )


def file_patch(path: str, file: SourceFile, result: FileResult) -> FilePatch:
    """Apply a result to a file's text, or hand the file over if the result has problems."""
    if result.problems:
        return _manual(path, file.text, result.problems)
    splices = sorted(result.splices, key=lambda splice: (splice.start, splice.end))
    try:
        patched = file.encoding.encode(apply_splices(file.text, splices))
    except UnicodeEncodeError:
        reason = "The file's encoding cannot hold the new name. Save the file as UTF-8."
        return _manual(
            path, file.text, [Problem.unknown(FindingKind.UNSUPPORTED, splices[0].start, reason)]
        )
    return FilePatch(
        path=path,
        status="patched",
        edits=tuple(_edits(file.text, splices)),
        assurance=result.assurance,
        method=result.method,
        broad=result.broad,
        original=file.encoding.encode(file.text),
        patched=patched,
    )


def finding_for(text: str, problem: Problem) -> Finding:
    """A problem in a file's text, as reports show it."""
    return Finding(
        line=line_of(text, problem.offset),
        reason=problem.reason,
        code=text[slice(*_line_span(text, problem.offset))].strip()[:MAX_CODE_LENGTH],
        kind=problem.kind,
        certainty=problem.certainty,
    )


def unreadable(path: str, reason: str) -> FilePatch:
    """Hand over a file that cannot be read."""
    problem = Problem.unknown(FindingKind.UNREADABLE, 0, reason)
    return _manual(path, "", [problem])


def _manual(path: str, text: str, problems: Iterable[Problem]) -> FilePatch:
    findings = {finding_for(text, problem) for problem in problems}
    ordered = sorted(findings, key=lambda finding: (finding.line, finding.reason))
    return FilePatch(path=path, status="manual", findings=tuple(ordered))


def _line_span(text: str, offset: int) -> tuple[int, int]:
    end = text.find("\n", offset)
    return text.rfind("\n", 0, offset) + 1, len(text) if end < 0 else end


def _edits(text: str, splices: Sequence[Splice]) -> Iterator[Edit]:
    """One edit for each run of splices that share a line."""
    groups: list[list[Splice]] = []
    for splice in splices:
        if groups and text.find("\n", groups[-1][-1].end, splice.start) < 0:
            groups[-1].append(splice)
        else:
            groups.append([splice])
    for group in groups:
        start, end = _line_span(text, group[0].start)[0], _line_span(text, group[-1].end)[1]
        before = text[start:end].removesuffix("\r")
        shifted = [each.shifted(-start) for each in group]
        yield Edit(line=line_of(text, start), before=before, after=apply_splices(before, shifted))
