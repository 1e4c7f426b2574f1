"""Finds the code around an ORM that sees a column's own name, which no mapping hides."""

import re
from collections.abc import Collection, Iterator, Sequence

import libcst as cst

from tidegate.code.embedded.masking import is_statement
from tidegate.code.embedded.text import generated
from tidegate.code.problems import Problem
from tidegate.code.python.flow import StatementFlow
from tidegate.code.python.orm_tables import MappedTable
from tidegate.code.python.syntax import ParsedModule
from tidegate.core.findings import FindingKind
from tidegate.patching.embedded import EmbeddedSqlAnalyzer
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult
from tidegate.patching.python.frame_text import renames_back
from tidegate.patching.python.ties import MAKES_FRAME, SHOWS_ROW_KEYS, TAKES_RAW_SQL

_DEFINITIONS = cst.FunctionDef | cst.ClassDef
_METHOD = "The SQL of a constraint was patched as a condition on its table."


class OrmUses:
    """Checks raw SQL in and around mappings of the table, and results that are keyed by column."""

    def __init__(
        self,
        syntax: ParsedModule,
        flow: StatementFlow,
        request: PatchRequest,
        analyzer: EmbeddedSqlAnalyzer,
    ) -> None:
        self._syntax = syntax
        self._flow = flow
        self._request = request
        self._analyzer = analyzer

    def patch(self, tables: Sequence[MappedTable], imported: Collection[str]) -> FileResult:
        """`tables` are the module's own mappings; `imported` names those of other modules."""
        own = {table.node for table in tables}
        statements = (self._flow.statement(each) for each in own if isinstance(each, cst.Call))
        models = {*imported, *self._flow.globals_bound_by(statements)}
        models |= {each.name.value for each in own if isinstance(each, cst.ClassDef)}
        uses = [name for model in models for name in self._syntax.names.get(model, ())]
        uses = [each for each in uses if self._is_use(each)]
        related = self._flow.before(self._flow.after(uses))
        parts = [FileResult(problems=tuple(self._exposed_names(uses)))]
        for taker, literal in self._raw_sql():
            around = [*self._syntax.ancestors(taker)]
            is_query = any(
                isinstance(each, cst.FunctionDef) or "select(" in self._syntax.code(each)
                for each in around
                if isinstance(each, cst.FunctionDef | cst.BaseSmallStatement)
            )
            is_written_here = taker in self._syntax.ancestors(literal)
            is_constraint = own.intersection(around) and is_written_here and not is_query
            if is_constraint and isinstance(literal, cst.SimpleString):
                parts.append(self._patch_constraint(literal))
            elif own.intersection(around) or self._is_in_query(taker, related):
                parts.append(self._by_hand(literal))
        return FileResult.combined(parts)

    def _is_use(self, name: cst.Name) -> bool:
        return not isinstance(self._syntax.parents[name], cst.ImportAlias | cst.ClassDef)

    def _is_in_query(self, node: cst.CSTNode, related: Collection[cst.CSTNode]) -> bool:
        """SQL inside another mapping is about that mapping's table."""
        owners = (each for each in self._syntax.ancestors(node) if isinstance(each, _DEFINITIONS))
        is_declared = isinstance(next(owners, None), cst.ClassDef)
        return not is_declared and self._flow.statement(node) in related

    def _raw_sql(self) -> Iterator[tuple[cst.CSTNode, cst.BaseString]]:
        """Each piece of SQL that names a changed column, after the node that takes it."""
        for taker in self._named(TAKES_RAW_SQL):
            arguments = taker.children if isinstance(taker, cst.Call) else [taker]
            for argument in (each for each in arguments if isinstance(each, cst.Arg)):
                is_label = argument.keyword and argument.keyword.value in ("name", "params")
                for string in () if is_label else self._strings_of(argument.value):
                    text = self._syntax.code(string).lstrip("fFrR").strip("\"'")
                    if self._names_old_column(text) and not is_statement(text):
                        yield taker, string

    def _strings_of(self, node: cst.CSTNode, *, follow: bool = True) -> Iterator[cst.BaseString]:
        """The strings that an argument consists of. Those in a call, as in `F("x")`, are no SQL."""
        if isinstance(node, cst.BaseString):
            yield node
        elif isinstance(node, cst.Name):
            targets = (self._syntax.parents[each] for each in self._syntax.names[node.value])
            for statement in (self._syntax.parents[each] for each in targets if follow):
                if isinstance(statement, cst.Assign):
                    yield from self._strings_of(statement.value, follow=False)
        elif isinstance(node, cst.List | cst.Tuple | cst.Dict):
            for element in node.elements:
                yield from self._strings_of(element.value, follow=follow)
        elif isinstance(node, cst.BinaryOperation):
            for side in (node.left, node.right):
                yield from self._strings_of(side, follow=follow)

    def _names_old_column(self, sql: str) -> bool:
        without_binds = re.sub(r"(?<!:):\w+|\{\w+\}|%\(\w+\)s|'[^']*'", "", sql)
        return self._analyzer.columns.occur_in(without_binds)

    def _named(self, pattern: re.Pattern[str]) -> Iterator[cst.CSTNode]:
        """The calls, keyword arguments and attributes whose name fits the pattern."""
        parents = self._syntax.parents
        for spelling, names in self._syntax.names.items():
            for name in names if pattern.fullmatch(spelling) else ():
                node = parents[name] if getattr(parents[name], "attr", None) is name else name
                is_called = getattr(parents[node], "func", None) is node
                is_option = getattr(parents[node], "keyword", None) is node and "_" in spelling
                if is_called or is_option:
                    yield parents[node]
                elif node is not name and spelling.startswith("_"):
                    yield node

    def _patch_constraint(self, literal: cst.SimpleString) -> FileResult:
        start, end = self._syntax.span(literal)
        condition = self._syntax.literal(literal, literal.prefix + literal.quote)
        query = generated(f"select 1 from {self._request.table} where ", start) + condition
        analysis = self._analyzer.analyze(query)
        if analysis.broken_at is None and not analysis.problems:
            return FileResult()
        for candidate in analysis.repairs[:1]:
            if not candidate.broad and all(start < each.start < end for each in candidate.splices):
                return FileResult(splices=candidate.splices, method=_METHOD)
        return self._by_hand(literal)

    def _by_hand(self, literal: cst.BaseString) -> FileResult:
        reason = (
            f"This SQL goes into a query on {self._request.table} as it is written, and names a "
            "changed column. Edit it by hand."
        )
        problem = Problem.unknown(FindingKind.COLUMN, self._syntax.start(literal), reason)
        return FileResult(problems=(problem,))

    def _exposed_names(self, uses: Sequence[cst.Name]) -> Iterator[Problem]:
        """A frame is labelled by columns, and so is a row of a Core query."""
        source, renames = self._syntax.source, self._request.renames
        if not renames or all(renames_back(each, source) for each in renames):
            return
        reason = (
            f"If this selects the renamed column of {self._request.table}, its result has the new "
            "name. Label the column with its old name."
        )
        selecting = [each for each in uses if self._may_select_column(each)]
        in_core = [each for each in selecting if each.value.islower()]
        for pattern, names in ((MAKES_FRAME, selecting), (SHOWS_ROW_KEYS, in_core)):
            reached = self._flow.after(names)
            for node in self._named(pattern):
                if self._flow.statement(node) in reached:
                    yield Problem.unknown(FindingKind.STAR, self._syntax.start(node), reason)

    def _may_select_column(self, model: cst.Name) -> bool:
        """Whether the use takes the whole model, or the changed column without a label."""
        if isinstance(self._syntax.parents[model], cst.AssignTarget):
            return False
        following = self._syntax.source[self._syntax.span(model)[1] :][:200]
        member = re.match(r"(?:\.c|\.columns)?\.(\w+)(\.label\()?", following)
        if not member or member[1] in ("query", "select", "__table__"):
            return True
        return self._analyzer.columns.occur_in(member[1]) and not member[2]
