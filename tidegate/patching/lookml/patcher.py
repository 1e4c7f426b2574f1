"""Patches LookML files, each in the light of the whole project.

An edit of a piece of SQL must be proved in every form that the piece takes. Uses of a changed
column that the rendered SQL does not show are reported.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from tidegate.code.edits import Splice, apply_splices
from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import FileView, SourceFile, Unreadable
from tidegate.code.lookml.contexts import EnclosingQuery, SqlContext, SqlContexts, enclosing_queries
from tidegate.code.lookml.project import PARAMETER, LookmlProject
from tidegate.code.lookml.syntax import TABLE, UNKNOWN, LookmlNode, parse, render
from tidegate.code.problems import Problem, Unparsable, unreadable
from tidegate.code.source_map import SourceMap
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.model import PatchRequest, changed_columns, table_name
from tidegate.patching.patcher import FileResult
from tidegate.patching.sql import SqlPatcher

METHOD = (
    "Each piece of SQL was put into a query like Looker's, for every view, explore and Liquid "
    "branch that uses it, and proved there to return what it did before. Looker was not run."
)
_WHOLE_ROW = re.compile(r"\$\{TABLE\}(?!\s*\.\s*[\w\"`\[])")
_INDIRECT = re.compile(r"@\{|\{%|\{\{|SQL_TABLE_NAME|\.\*")
_uneditable = partial(Problem.breaks, FindingKind.UNSUPPORTED)
_NAME = re.compile(r"""(\b(?:from|join)\s+)?([\w."`\[\]-]+)""", re.I)
_TAGGED_NAME = re.compile(r"(?:\{\{.*?\}\}|\{%.*?%\}|\S)+", re.S)
_ASSIGNMENT = re.compile(r"\{%-?\s*(?:assign|for)\b.*?%\}", re.S)
_STAR = re.compile(r"(?:select|distinct|[,.])\s*\*", re.I)
_INERT = re.compile(r"'[^']*'|--[^\r\n]*|/\*.*?\*/", re.S)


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
        if isinstance(root, Unparsable):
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
    def _roots(self) -> dict[Path, LookmlNode | Unparsable]:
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
                notes = [each.at(node.value_start + each.offset) for each in result.notes]
            elif contexts and node.body:
                implied = f"${{TABLE}}.{node.value}"
                result = fragments.patch(implied, node, contexts)
                splices, problems = [], [each.at(node.start) for each in result.problems]
                notes = [each.at(node.start) for each in result.notes]
                if result.splices and not problems:
                    parameter = f"sql: {apply_splices(implied, result.splices)} ;;"
                    splices = [_append(parameter, node, node.body, text)]
            else:
                continue
            yield replace(
                result, splices=tuple(splices), problems=tuple(problems), notes=tuple(notes)
            )

    def _unparsed(self, file: SourceFile, error: Unparsable) -> FileResult:
        names_column = changed_columns(self._request).occur_in(file.text)
        views = [view.name for view in self._contexts.readers] if names_column else []
        is_tied = Words([table_name(self._request), *views]).occur_in(file.text)
        reason = (
            f"This LookML cannot be parsed: {error}. "
            f"It may use {self._request.table}, so check it by hand."
        )
        found = (unreadable(error.offset, reason),)
        if is_tied:
            return FileResult(problems=found, reads_table=True)
        return FileResult(notes=found if names_column else ())


@dataclass(frozen=True)
class _Form:
    """The fragment on one Liquid path, in one context."""

    path: int
    rendering: SourceMap
    enclosing: EnclosingQuery

    @property
    def query(self) -> str:
        return self.enclosing.around(self.rendering.text)

    def source_offset(self, offset: int) -> int:
        """A place in the query as one in the fragment; the nearer end for what Looker writes."""
        offset -= len(self.enclosing.before)
        end = self.rendering.slices[-1].source_end
        return self.rendering.source_offset(offset, default=0 if offset < 0 else end)


class FragmentPatcher:
    """Patches the text of one SQL parameter. Offsets count from its start."""

    def __init__(self, request: PatchRequest, project: LookmlProject, engine: SqlPatcher) -> None:
        self._table = request.table
        self._as_sql = rules_to_try(request.dialect)[0].write(TableName.parse(request.table).table)
        self._project = project
        self._engine = engine
        self._new_names = Words(request.new_names)
        self._table_name = Words([table_name(request)])
        self._columns = changed_columns(request)

    def patch(self, text: str, node: LookmlNode, contexts: Sequence[SqlContext]) -> FileResult:
        """Collect the edits that each form needs, then prove them together in every form."""
        if not contexts or not (self._may_be_affected(text) or _INDIRECT.search(text)):
            return FileResult()
        try:
            renderings = self._render(text, node)
        except Unparsable as error:
            may_be_target = any(context.own in ("target", "unknown") for context in contexts)
            names_table = self._table_name.occur_in(text) or "SQL_TABLE_NAME" in text
            if names_table or (may_be_target and self._columns.occur_in(text)):
                reason = f"This SQL may use {self._table}, but {error}. Check it by hand."
                return FileResult(problems=(unreadable(error.offset, reason),), reads_table=True)
            return FileResult()
        forms = list(self._forms(renderings, node, contexts))
        result = FileResult.combined([self._propose(form, text, node) for form in forms])
        splices = sorted(result.splices, key=lambda splice: (splice.start, splice.end))
        unknown = (part for each in renderings for part in self._in_unknown_tables(each, text))
        result = FileResult.combined([result, *unknown])
        problems = list(result.problems)
        for rendering in renderings:
            problems += self._in_bare_names(rendering, contexts)
        if splices and not problems:
            problems += self._proof_problems(forms, text, node, splices)
        return replace(result, splices=tuple(splices), problems=tuple(problems))

    def _may_be_affected(self, text: str) -> bool:
        words = (self._table_name, self._columns, self._new_names)
        return any(each.occur_in(text) for each in words) or bool(_WHOLE_ROW.search(text))

    def _render(self, text: str, node: LookmlNode) -> list[SourceMap]:
        return render(text, lambda reference: self._project.substitute(reference, node))

    def _forms(
        self, renderings: Sequence[SourceMap], node: LookmlNode, contexts: Sequence[SqlContext]
    ) -> Iterator[_Form]:
        seen = set()
        for path, rendering in enumerate(renderings):
            sql = rendering.text
            for context in contexts:
                # Only a subquery in `sql_table_name` has columns to keep.
                if not sql.strip() or (context.role == "table" and "select" not in sql.lower()):
                    continue
                for each in enclosing_queries(sql, context, node, self._project, self._as_sql):
                    if (
                        key := (path, each.before, each.after, each.is_guess, each.is_untied)
                    ) not in seen:
                        seen.add(key)
                        yield _Form(path, rendering, each)

    def _propose(self, form: _Form, text: str, node: LookmlNode) -> FileResult:
        sql = form.rendering.text
        outcome = FileResult(reads_table=self._table_name.occur_in(form.enclosing.around("")))
        if self._may_be_affected(sql) or "*" in sql or _WHOLE_ROW.search(text):
            outcome = self._engine.patch(form.query)
        problems = [each.at(form.source_offset(each.offset)) for each in outcome.problems]
        if form.enclosing.is_guess:
            starts = [form.source_offset(each.start) for each in outcome.splices]
            reason = (
                f"These files do not show which table {form.enclosing.owner} reads here. "
                f"If it is {self._table}, this use needs an edit."
            )
            offsets = [each.offset for each in problems] + starts
            doubts = tuple(Problem.unknown(FindingKind.TABLE, at, reason) for at in offsets)
            if not form.enclosing.is_untied:
                return FileResult(problems=doubts)
            is_spelt = self._columns.occur_in(sql)
            return FileResult(notes=doubts if is_spelt else ())
        splices: list[Splice] = []
        for splice in outcome.splices:
            if mapped := form.rendering.to_source([splice.shifted(-len(form.enclosing.before))]):
                splices += mapped
            else:
                reason = (
                    f"This needs an edit for {self._table}, but it would fall in a constant, "
                    "a Liquid tag or SQL that Looker writes. Edit it by hand."
                )
                problems.append(_uneditable(form.source_offset(splice.start), reason))
        if outcome.reads_table:
            problems += self._in_liquid_tags(text, form.rendering, node)
        return replace(outcome, splices=tuple(splices), problems=tuple(problems), builds=())

    def _proof_problems(
        self, forms: Sequence[_Form], text: str, node: LookmlNode, splices: Sequence[Splice]
    ) -> Iterator[Problem]:
        start = splices[0].start
        try:
            patched = self._render(apply_splices(text, splices), node)
        except (ValueError, Unparsable):
            yield _uneditable(start, "The forms that this SQL takes need different edits.")
            return
        if any(mark in splice.text for splice in splices for mark in (";;", "{%", "{{", "@{")):
            yield _uneditable(start, "The new name cannot be written in LookML.")
            return
        for form in (each for each in forms if not each.enclosing.is_untied):
            query = form.enclosing.around(patched[form.path].text)
            if query != form.query and self._engine.prove(form.query, query):
                where = f" in {form.enclosing.owner}" if form.enclosing.owner else ""
                reason = (
                    f"This SQL needs an edit for {self._table}, but it also runs{where} where that "
                    "edit would be wrong. Give each table its own SQL."
                )
                yield _uneditable(start, reason)
                return

    # Uses that the rendered SQL does not show

    def _in_liquid_tags(
        self, text: str, rendering: SourceMap, node: LookmlNode
    ) -> Iterator[Problem]:
        """Report tags that may write a column's name, in SQL that reads the changed table."""
        for piece in rendering.slices:
            if piece.is_literal:
                continue
            tag = text[piece.source_start : piece.source_end]
            placeholder = rendering.text[piece.start : piece.end]
            before = rendering.text[: piece.start]
            is_column = re.search(rf"{TABLE}\.\W?\w*$", before[-200:]) is not None
            if self._may_write_a_column(tag, placeholder, is_column, node):
                reason = (
                    f"{tag[:80]} may write the name of a changed column of {self._table} when the "
                    "query runs. Check its values by hand."
                )
                yield Problem.unknown(FindingKind.RUNTIME, piece.source_start, reason)

    def _in_unknown_tables(self, rendering: SourceMap, text: str) -> Iterator[FileResult]:
        """Report tables whose name is only known at run time, and may be the changed one."""
        sql = rendering.text
        if not self._columns.occur_in(sql) and not _STAR.search(sql):
            return
        reason = (
            f"This table is only known when the query runs, and may be {self._table}. "
            "Check its columns by hand."
        )
        for found in (e for e in _NAME.finditer(sql) if UNKNOWN in e[2] and _is_a_table(e)):
            start = rendering.source_offset(found.start(2))
            tags = _TAGGED_NAME.match(text, start)
            clues = " ".join([tags[0] if tags else "", *_ASSIGNMENT.findall(text)])
            source = self._project.source_of(found[2], clues)
            doubts = (Problem.unknown(FindingKind.TABLE, start, reason),)
            if source == "unknown":
                yield FileResult(problems=doubts)
            elif source == "untied" and self._columns.occur_in(sql):
                yield FileResult(notes=doubts)

    def _in_bare_names(
        self, rendering: SourceMap, contexts: Sequence[SqlContext]
    ) -> Iterator[Problem]:
        """Report bare names in another table's view or join that may mean the changed table."""
        sql = _INERT.sub(lambda inert: " " * len(inert[0]), rendering.text)
        beside = [
            context
            for context in contexts
            if context.own == "other"
            and context.role not in ("statement", "table")
            and any("target" in each for aliases in context.explores for each in aliases.values())
        ]
        if not beside or re.search(r"\bselect\b", sql, re.I):
            return
        # A field's bare name is its own view's, but an explore's may belong to any of its views.
        in_explore = any(context.own_alias for context in beside)
        for found in (*self._new_names.find(sql), *(self._columns.find(sql) if in_explore else ())):
            before, after = sql[: found.start()].rstrip('"`[ '), sql[found.end() :].lstrip('"`] ')
            if not before.endswith(".") and not after.startswith(("(", ".")):
                reason = (
                    f"{found[0]} has no qualifier, and {self._table} is in the same explore with "
                    "that name before or after the change. Qualify it."
                )
                offset = rendering.source_offset(found.start())
                yield Problem.breaks(FindingKind.CLASH, offset, reason)

    def _may_write_a_column(
        self, tag: str, placeholder: str, is_column: bool, node: LookmlNode
    ) -> bool:
        if re.match(r"\W*(assign|for)\b", tag):
            return any(map(self._columns.occur_in, re.findall(r"""["'][^"']*["']""", tag)))
        if UNKNOWN not in placeholder or tag.startswith("$"):
            return False
        if tag.startswith("@"):
            values = self._project.constants_in(tag, node) or [UNKNOWN]
        elif parameter := PARAMETER.search(tag):
            values = self._project.parameter_values(parameter[1] or parameter[2])
        else:
            values = [UNKNOWN]
        # A default value is a filter expression, where ^_ is an underscore.
        spelled = (value.replace("^_", "_") for value in values)
        return (is_column and UNKNOWN in values) or any(map(self._columns.occur_in, spelled))


def _read(files: FileView, location: Path) -> LookmlNode | Unparsable:
    try:
        return parse(location, files.read(location).text)
    except Unparsable as error:
        return error
    except Unreadable as error:
        return Unparsable(0, str(error))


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


def _is_a_table(name: re.Match[str]) -> bool:
    if not name[1]:  # after a comma, only a name that is partly known can be told from a value
        return "." in name[2] and UNKNOWN not in name[2].rpartition(".")[2]
    lead_in = name.string[max(0, name.start() - 80) : name.start()]
    return not re.search(r"\bextract\s*\([^()]*$", lead_in, re.I)
