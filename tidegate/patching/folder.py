"""Patches a folder: hands each file to its language's patcher and collects the verdicts."""

from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path

from tidegate.code.dbt.project import find_projects
from tidegate.code.edits import Splice, apply_splices, line_of
from tidegate.code.files import SourceFile, Unreadable, may_contain, read_source, walk
from tidegate.code.words import name_parts, table_name
from tidegate.core.errors import BadInput
from tidegate.patching.dbt.patcher import DbtPatcher
from tidegate.patching.lookml.patcher import LookmlPatcher
from tidegate.patching.model import Edit, FilePatch, Finding, PatchReport, PatchRequest
from tidegate.patching.other_code import OtherCodePatcher
from tidegate.patching.patcher import FileResult, Patcher
from tidegate.patching.plain_sql import PlainSqlPatcher
from tidegate.patching.python.notebooks import NotebookPatcher
from tidegate.patching.python.patcher import PythonPatcher
from tidegate.patching.sql import Problem

_MAX_CODE_LENGTH = 300


def patch_folder(
    root: Path,
    request: PatchRequest,
    only: Container[Path] | None = None,
    *,
    honour_ignores: bool = True,
) -> PatchReport:
    """What the change does to the code under `root`, which may be one file. Writes nothing.

    `only` has the resolved paths to judge; the other files stay in view.
    An export of a commit needs `honour_ignores=False`: its files are tracked, whatever they match.
    """
    if not name_parts(request.table):
        raise BadInput("The table has no name.", "Give one such as raw.orders.")
    if not root.is_dir() and not root.is_file():
        raise BadInput(f"{root} is not a folder or a file.", "Give the path of your code.")
    root = root.resolve()
    base = root if root.is_dir() else root.parent
    files: list[FilePatch] = []
    readers: list[str] = []
    builds: set[str] = set()
    affected_builds: set[str] = set()
    searched = 0
    locations = list(walk(root, honour_ignores=honour_ignores)) if root.is_dir() else [root]
    for location, patcher in assign(root, locations, request):
        if only is not None and location not in only:
            continue
        searched += 1
        path = location.relative_to(base).as_posix()
        try:
            file = read_source(location)
        except Unreadable as error:
            if may_contain(location, table_name(request)):
                finding = Finding(line=1, reason=f"{error} It may use the table.")
                files.append(FilePatch(path=path, status="manual", findings=(finding,)))
            continue
        verdict = patcher.patch(file)
        if verdict.reads_table:
            readers.append(path)
            builds.update(verdict.builds)
        if verdict.problems or verdict.splices:
            files.append(file_patch(path, file, verdict))
            affected_builds.update(verdict.builds)
    return PatchReport(
        files=tuple(sorted(files, key=lambda file: file.path)),
        files_searched=searched,
        readers=tuple(sorted(readers)),
        builds=tuple(sorted(builds)),
        affected_builds=tuple(sorted(affected_builds & builds)),
    )


def assign(
    root: Path, locations: list[Path], request: PatchRequest
) -> Iterator[tuple[Path, Patcher]]:
    plain_sql = PlainSqlPatcher(request, locations)
    python, other_code = PythonPatcher(request, locations), OtherCodePatcher(request)
    projects = find_projects(root, locations)
    patchers: list[Patcher] = [
        *(DbtPatcher(project, request) for project in projects),
        plain_sql,
        python,
        NotebookPatcher(python, other_code),
        LookmlPatcher(request, locations),
        other_code,
    ]
    generated = tuple(prefix for project in projects for prefix in project.generated_prefixes)
    own = [location for location in locations if not str(location).startswith(generated)]
    installed = [
        location
        for project in projects
        for location in project.installed_models
        if location.is_relative_to(root)
    ]
    for location in own + installed:
        patcher = next((patcher for patcher in patchers if patcher.claims(location)), None)
        if patcher:
            yield location, patcher
        elif location.is_dir():  # it could not be listed, and is reported as unreadable
            yield location, plain_sql


def file_patch(path: str, file: SourceFile, verdict: FileResult) -> FilePatch:
    if verdict.problems:
        return _manual(path, file.text, verdict.problems)
    splices = sorted(verdict.splices, key=lambda splice: (splice.start, splice.end))
    try:
        patched = file.encoding.encode(apply_splices(file.text, splices))
    except UnicodeEncodeError:
        reason = "The file's encoding cannot hold the new name. Save the file as UTF-8."
        return _manual(path, file.text, [Problem(splices[0].start, reason)])
    return FilePatch(
        path=path,
        status="patched",
        edits=tuple(_edits(file.text, splices)),
        assurance=verdict.assurance,
        method=verdict.method,
        broad=verdict.broad,
        original=file.encoding.encode(file.text),
        patched=patched,
    )


def _manual(path: str, text: str, problems: Iterable[Problem]) -> FilePatch:
    findings = {
        Finding(
            line=line_of(text, problem.offset),
            reason=problem.reason,
            code=text[slice(*_line_span(text, problem.offset))].strip()[:_MAX_CODE_LENGTH],
        )
        for problem in problems
    }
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
        shifted = [Splice(each.start - start, each.end - start, each.text) for each in group]
        yield Edit(line=line_of(text, start), before=before, after=apply_splices(before, shifted))
