"""Patches one piece of SQL so that the same edit is proved in every form that it takes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tidegate.code.edits import Splice, apply_splices
from tidegate.code.lookml.frames import Frame, frames
from tidegate.code.lookml.project import LookmlProject
from tidegate.code.lookml.settings import Setting
from tidegate.code.lookml.syntax import Malformed, Node
from tidegate.code.lookml.template import render
from tidegate.code.problems import Problem
from tidegate.code.source_map import SourceMap
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.words import Words, changed_columns, table_name
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.lookml.doubts import Doubts
from tidegate.patching.model import PatchRequest
from tidegate.patching.sql import SqlPatcher

_WHOLE_ROW = re.compile(r"\$\{TABLE\}(?!\s*\.\s*[\w\"`\[])")
_INDIRECT = re.compile(r"@\{|\{%|\{\{|SQL_TABLE_NAME|\.\*")


@dataclass
class Result:
    """Offsets count from the start of the fragment."""

    splices: list[Splice] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    broad: bool = False
    reads_table: bool = False


@dataclass(frozen=True)
class _Form:
    """The fragment on one Liquid path, in one setting."""

    path: int
    rendering: SourceMap
    frame: Frame

    @property
    def query(self) -> str:
        return self.frame.around(self.rendering.text)

    def source_offset(self, offset: int) -> int:
        """A place in the query as one in the fragment; the nearer end for what Looker writes."""
        offset -= len(self.frame.before)
        end = self.rendering.slices[-1].source_end
        return self.rendering.source_offset(offset, default=0 if offset < 0 else end)

    def to_source(self, splice: Splice) -> list[Splice] | None:
        return self.rendering.to_source([splice.shifted(-len(self.frame.before))])


class FragmentPatcher:
    def __init__(self, request: PatchRequest, project: LookmlProject, engine: SqlPatcher) -> None:
        self._table = request.table
        self._table_as_sql = rules_to_try(request.dialect)[0].write(
            TableName.parse(request.table).table
        )
        self._project = project
        self._engine = engine
        self._doubts = Doubts(request, project)
        self._table_name = Words([table_name(request)])
        self._columns = changed_columns(request)

    def patch(self, text: str, node: Node, settings: Sequence[Setting]) -> Result:
        if not settings or not (self._is_of_interest(text) or _INDIRECT.search(text)):
            return Result()
        try:
            renderings = self._render(text, node)
        except Malformed as error:
            is_ours = any(setting.own != "other" for setting in settings)
            names_table = self._table_name.occur_in(text) or "SQL_TABLE_NAME" in text
            if names_table or (is_ours and self._columns.occur_in(text)):
                reason = f"This SQL may use {self._table}, but {error}. Check it by hand."
                return Result(
                    problems=[Problem.unknown(FindingKind.UNREADABLE, error.offset, reason)],
                    reads_table=True,
                )
            return Result()
        result = Result()
        forms = list(self._forms(renderings, node, settings))
        for rendering in renderings:
            result.problems += self._doubts.about_tables(rendering)
            result.problems += self._doubts.about_bare_names(rendering, settings)
        for form in forms:
            self._propose(form, text, node, result)
        result.splices = sorted(set(result.splices), key=lambda splice: (splice.start, splice.end))
        if result.splices and not result.problems:
            result.problems += self._disprove(forms, text, node, result.splices)
        return result

    def _is_of_interest(self, text: str) -> bool:
        words = (self._table_name, self._columns, self._doubts.new_names)
        return any(each.occur_in(text) for each in words) or bool(_WHOLE_ROW.search(text))

    def _render(self, text: str, node: Node) -> list[SourceMap]:
        return render(text, lambda reference: self._project.substitute(reference, node))

    def _forms(
        self, renderings: Sequence[SourceMap], node: Node, settings: Sequence[Setting]
    ) -> Iterator[_Form]:
        seen = set()
        for path, rendering in enumerate(renderings):
            sql = rendering.text
            for setting in settings:
                # Only a subquery in `sql_table_name` has columns to keep.
                if not sql.strip() or (setting.role == "table" and "select" not in sql.lower()):
                    continue
                for frame in frames(sql, setting, node, self._project, self._table_as_sql):
                    if (key := (path, frame.before, frame.after, frame.is_guess)) not in seen:
                        seen.add(key)
                        yield _Form(path, rendering, frame)

    def _propose(self, form: _Form, text: str, node: Node, result: Result) -> None:
        sql = form.rendering.text
        is_framed = self._table_name.occur_in(form.frame.around(""))
        reads_table = is_framed
        if self._is_of_interest(sql) or "*" in sql or _WHOLE_ROW.search(text):
            outcome = self._engine.patch(form.query)
            reads_table = outcome.reads_table
            problems = [p.at(form.source_offset(p.offset)) for p in outcome.problems]
            for splice in outcome.splices:
                if mapped := form.to_source(splice):
                    result.splices += mapped
                else:
                    reason = (
                        f"This needs an edit for {self._table}, but it would fall in a constant, "
                        "a Liquid tag or SQL that Looker writes. Edit it by hand."
                    )
                    problems.append(
                        Problem.breaks(
                            FindingKind.UNSUPPORTED, form.source_offset(splice.start), reason
                        )
                    )
            if form.frame.is_guess and (outcome.problems or outcome.splices):
                offsets = [p.offset for p in outcome.problems] + [s.start for s in outcome.splices]
                reason = (
                    f"These files do not show which table {form.frame.owner} reads here. "
                    f"If it is {self._table}, this use needs an edit."
                )
                problems = [
                    Problem.unknown(FindingKind.TABLE, form.source_offset(offset), reason)
                    for offset in offsets
                ]
            result.problems += problems
            result.broad |= outcome.broad
        if reads_table and not form.frame.is_guess:
            result.reads_table = True
            result.problems += self._doubts.about_liquid(text, form.rendering, node)

    def _disprove(
        self, forms: Sequence[_Form], text: str, node: Node, splices: Sequence[Splice]
    ) -> Iterator[Problem]:
        start = splices[0].start
        try:
            patched = self._render(apply_splices(text, splices), node)
        except (ValueError, Malformed):
            yield Problem.breaks(
                FindingKind.UNSUPPORTED,
                start,
                "The forms that this SQL takes need different edits.",
            )
            return
        if any(mark in splice.text for splice in splices for mark in (";;", "{%", "{{", "@{")):
            yield Problem.breaks(
                FindingKind.UNSUPPORTED, start, "The new name cannot be written in LookML."
            )
            return
        for form in forms:
            query = form.frame.around(patched[form.path].text)
            if query != form.query and self._engine.prove(form.query, query):
                where = f" in {form.frame.owner}" if form.frame.owner else ""
                reason = (
                    f"This SQL needs an edit for {self._table}, but it also runs{where} where that "
                    "edit would be wrong. Give each table its own SQL."
                )
                yield Problem.breaks(FindingKind.UNSUPPORTED, start, reason)
                return
