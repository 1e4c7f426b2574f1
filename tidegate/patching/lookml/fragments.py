"""Patches one piece of SQL so that the same edit is proved in every form that it takes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from tidegate.code.edits import Splice, apply_splices
from tidegate.code.lookml.contexts import EnclosingQuery, SqlContext, enclosing_queries
from tidegate.code.lookml.project import LookmlProject
from tidegate.code.lookml.syntax import LookmlNode, LookmlSyntaxError
from tidegate.code.lookml.template import render
from tidegate.code.problems import Problem
from tidegate.code.source_map import SourceMap
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.lookml.hidden_uses import HiddenUses
from tidegate.patching.model import PatchRequest, changed_columns, table_name
from tidegate.patching.sql import SqlPatcher

_WHOLE_ROW = re.compile(r"\$\{TABLE\}(?!\s*\.\s*[\w\"`\[])")
_INDIRECT = re.compile(r"@\{|\{%|\{\{|SQL_TABLE_NAME|\.\*")
_uneditable = partial(Problem.breaks, FindingKind.UNSUPPORTED)


@dataclass
class FragmentResult:
    """The edits and problems of one fragment. Offsets count from its start."""

    splices: list[Splice] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    broad: bool = False
    reads_table: bool = False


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

    def to_source(self, splice: Splice) -> list[Splice] | None:
        return self.rendering.to_source([splice.shifted(-len(self.enclosing.before))])


class FragmentPatcher:
    """Patches the text of one SQL parameter."""

    def __init__(self, request: PatchRequest, project: LookmlProject, engine: SqlPatcher) -> None:
        self._table = request.table
        self._as_sql = rules_to_try(request.dialect)[0].write(TableName.parse(request.table).table)
        self._project = project
        self._engine = engine
        self._hidden_uses = HiddenUses(request, project)
        self._table_name = Words([table_name(request)])
        self._columns = changed_columns(request)

    def patch(self, text: str, node: LookmlNode, contexts: Sequence[SqlContext]) -> FragmentResult:
        """Collect the edits that each form needs, then prove them together in every form."""
        if not contexts or not (self._may_be_affected(text) or _INDIRECT.search(text)):
            return FragmentResult()
        try:
            renderings = self._render(text, node)
        except LookmlSyntaxError as error:
            may_be_target = any(context.own != "other" for context in contexts)
            names_table = self._table_name.occur_in(text) or "SQL_TABLE_NAME" in text
            if names_table or (may_be_target and self._columns.occur_in(text)):
                reason = f"This SQL may use {self._table}, but {error}. Check it by hand."
                problem = Problem.unknown(FindingKind.UNREADABLE, error.offset, reason)
                return FragmentResult(problems=[problem], reads_table=True)
            return FragmentResult()
        result = FragmentResult()
        forms = list(self._forms(renderings, node, contexts))
        for rendering in renderings:
            result.problems += self._hidden_uses.in_unknown_tables(rendering)
            result.problems += self._hidden_uses.in_bare_names(rendering, contexts)
        for form in forms:
            self._propose(form, text, node, result)
        result.splices = sorted(set(result.splices), key=lambda splice: (splice.start, splice.end))
        if result.splices and not result.problems:
            result.problems += self._proof_problems(forms, text, node, result.splices)
        return result

    def _may_be_affected(self, text: str) -> bool:
        words = (self._table_name, self._columns, self._hidden_uses.new_names)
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
                    if (key := (path, each.before, each.after, each.is_guess)) not in seen:
                        seen.add(key)
                        yield _Form(path, rendering, each)

    def _propose(self, form: _Form, text: str, node: LookmlNode, result: FragmentResult) -> None:
        sql = form.rendering.text
        reads_table = self._table_name.occur_in(form.enclosing.around(""))
        if self._may_be_affected(sql) or "*" in sql or _WHOLE_ROW.search(text):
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
                    problems.append(_uneditable(form.source_offset(splice.start), reason))
            if form.enclosing.is_guess and (outcome.problems or outcome.splices):
                offsets = [p.offset for p in outcome.problems] + [s.start for s in outcome.splices]
                reason = (
                    f"These files do not show which table {form.enclosing.owner} reads here. "
                    f"If it is {self._table}, this use needs an edit."
                )
                problems = [
                    Problem.unknown(FindingKind.TABLE, form.source_offset(offset), reason)
                    for offset in offsets
                ]
            result.problems += problems
            result.broad |= outcome.broad
        if reads_table and not form.enclosing.is_guess:
            result.reads_table = True
            result.problems += self._hidden_uses.in_liquid_tags(text, form.rendering, node)

    def _proof_problems(
        self, forms: Sequence[_Form], text: str, node: LookmlNode, splices: Sequence[Splice]
    ) -> Iterator[Problem]:
        start = splices[0].start
        try:
            patched = self._render(apply_splices(text, splices), node)
        except (ValueError, LookmlSyntaxError):
            yield _uneditable(start, "The forms that this SQL takes need different edits.")
            return
        if any(mark in splice.text for splice in splices for mark in (";;", "{%", "{{", "@{")):
            yield _uneditable(start, "The new name cannot be written in LookML.")
            return
        for form in forms:
            query = form.enclosing.around(patched[form.path].text)
            if query != form.query and self._engine.prove(form.query, query):
                where = f" in {form.enclosing.owner}" if form.enclosing.owner else ""
                reason = (
                    f"This SQL needs an edit for {self._table}, but it also runs{where} where that "
                    "edit would be wrong. Give each table its own SQL."
                )
                yield _uneditable(start, reason)
                return
