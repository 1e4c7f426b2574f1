"""Patches LookML files, each in the light of the whole project."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tidegate.code.edits import Splice, apply_splices
from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import FileView, SourceFile, Unreadable
from tidegate.code.lookml.contexts import SqlContexts
from tidegate.code.lookml.project import LookmlProject
from tidegate.code.lookml.syntax import LookmlNode, LookmlSyntaxError, parse
from tidegate.code.problems import Problem
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind
from tidegate.patching.lookml.fragments import FragmentPatcher
from tidegate.patching.model import PatchRequest, changed_columns, table_name
from tidegate.patching.patcher import FileResult
from tidegate.patching.sql import SqlPatcher

METHOD = (
    "Each piece of SQL was put into a query like Looker's, for every view, explore and Liquid "
    "branch that uses it, and proved there to return what it did before. Looker was not run."
)


class LookmlPatcher:
    """Patches the SQL parameters of LookML files, which are read when they are first needed."""

    def __init__(self, request: PatchRequest, files: FileView) -> None:
        self._request = request
        self._files = files

    def claims(self, location: Path) -> bool:
        return kind_of(location) in (FileKind.LOOKML, FileKind.LOOKML_DASHBOARD)

    def patch(self, file: SourceFile) -> FileResult:
        if kind_of(file.location) is FileKind.LOOKML_DASHBOARD:
            return FileResult()  # it names fields, and those keep their names
        root = self._roots[file.location]
        if isinstance(root, LookmlSyntaxError):
            return self._unparsed(file, root)
        views = [view for view in self._contexts.readers if view.origin.location == file.location]
        result = FileResult.combined(list(self._results(root, file.text)))
        problems = list(result.problems)
        for view in views:
            reason = (
                f"View {view.name} reads {self._request.table} and inherits fields from "
                f"{', '.join(view.missing)}, which these files do not settle. Check them by hand."
            )
            if view.missing:
                problems.append(Problem.unknown(FindingKind.UNSUPPORTED, view.origin.start, reason))
        result = replace(result, problems=tuple(problems), assurance="checked", method=METHOD)
        return replace(result, reads_table=bool(views or problems) or result.reads_table)

    @cached_property
    def _roots(self) -> dict[Path, LookmlNode | LookmlSyntaxError]:
        lookml = (each for each in self._files.locations if kind_of(each) is FileKind.LOOKML)
        return {location: _read(self._files, location) for location in lookml}

    @cached_property
    def _engine(self) -> SqlPatcher:
        return SqlPatcher(self._request)

    @cached_property
    def _project(self) -> LookmlProject:
        roots = [root for root in self._roots.values() if isinstance(root, LookmlNode)]
        return LookmlProject(roots, self._request.table, self._engine.is_target)

    @cached_property
    def _contexts(self) -> SqlContexts:
        return SqlContexts(self._project)

    def _results(self, root: LookmlNode, text: str) -> Iterator[FileResult]:
        fragments = FragmentPatcher(self._request, self._project, self._engine)
        for node in root.descendants():
            contexts = self._contexts.of(node)
            if node.is_sql:
                result = fragments.patch(node.value, node, contexts)
                splices = [each.shifted(node.value_start) for each in result.splices]
                problems = [each.at(node.value_start + each.offset) for each in result.problems]
            elif contexts and node.body:
                implied = f"${{TABLE}}.{node.value}"
                result = fragments.patch(implied, node, contexts)
                splices, problems = [], [each.at(node.start) for each in result.problems]
                if result.splices and not problems:
                    parameter = f"sql: {apply_splices(implied, result.splices)} ;;"
                    splices = [_append(parameter, node, node.body, text)]
            else:
                continue
            yield replace(result, splices=tuple(splices), problems=tuple(problems))

    def _unparsed(self, file: SourceFile, error: LookmlSyntaxError) -> FileResult:
        words = (Words([table_name(self._request)]), changed_columns(self._request))
        if not any(each.occur_in(file.text) for each in words):
            return FileResult()
        reason = (
            f"This LookML cannot be parsed: {error}. "
            f"It may use {self._request.table}, so check it by hand."
        )
        problem = Problem.unknown(FindingKind.UNREADABLE, error.offset, reason)
        return FileResult(problems=(problem,), reads_table=True)


def _read(files: FileView, location: Path) -> LookmlNode | LookmlSyntaxError:
    try:
        return parse(location, files.read(location).text)
    except LookmlSyntaxError as error:
        return error
    except Unreadable as error:
        return LookmlSyntaxError(0, str(error))


def _append(parameter: str, field: LookmlNode, body: tuple[int, int], text: str) -> Splice:
    """Add a last parameter to a field, laid out like the rest of it."""
    inside = text[slice(*body)]
    end = body[0] + len(inside.rstrip())
    line_break = re.search(r"\r\n?|\n", inside)
    if not line_break:
        return Splice(end, end, f" {parameter}" + ("" if inside[-1:].isspace() else " "))
    indent = _indent(text, field.start)
    last = _indent(text, field.children[-1].start) if field.children else indent
    if last == indent:
        last += "\t" if "\t" in indent else "  "
    # Trailing blanks stay on their line.
    if blanks := re.match(r"[ \t]*(?=[\r\n])", text[end : body[1]]):
        end += blanks.end()
    return Splice(end, end, f"{line_break[0]}{last}{parameter}")


def _indent(text: str, offset: int) -> str:
    line = text[max(text.rfind(end, 0, offset) for end in "\r\n") + 1 : offset]
    return line[: len(line) - len(line.lstrip(" \t"))]
