"""Patches one module: its SQL, then its frames, then whatever is left for a person."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import libcst as cst

from tidegate.code.edits import Splice, apply_splices
from tidegate.code.embedded.masking import holds_query, is_fragment, is_statement
from tidegate.code.embedded.text import HOLE, Chars, TooComplex, generated
from tidegate.code.problems import Problem, Unparsable
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.loads import FrameLoad, TableShadowing
from tidegate.code.python.modules import ModuleText, texts_of, without_star
from tidegate.code.python.spelling import parse
from tidegate.code.python.values import Call, TextUse, constant
from tidegate.code.table_mentions import is_sentence
from tidegate.code.table_settings import SettingsFile
from tidegate.core.findings import FindingKind
from tidegate.patching.embedded import (
    AssembledText,
    EmbeddedSqlAnalysis,
    EmbeddedSqlAnalyzer,
    repair,
)
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult
from tidegate.patching.python.frames import FramePatcher
from tidegate.patching.python.loose_sql import loose_sql, magic_cells
from tidegate.patching.python.table_code import Exports, TableCode
from tidegate.patching.python.ties import SELECTS_ALL

ChangedModels = Mapping[tuple[str, ...], str]
"""The arguments of `dbt.source` and `dbt.ref` that name the table, each with any doubt."""


@dataclass(frozen=True)
class Surroundings:
    """What the rest of the folder tells about one module."""

    models: ChangedModels
    imported: Exports
    is_followed: Callable[[Call], bool]
    """Whether a call goes to the folder's own code."""
    settings: Callable[[], list[SettingsFile]]
    """The settings files that give the module the table's name."""
    may_be_given_table: Callable[[], bool]
    """Whether a weaker sign points to the table, such as the name of an environment variable."""


@dataclass(frozen=True)
class _OpenRead:
    """A query or a load whose table is only known at run time."""

    problem: Problem
    names_column: bool
    takes_all_columns: bool


class ModulePatcher:
    """Works out the edits and problems of one module. It is used once."""

    def __init__(
        self,
        module: Interpreter,
        read: Callable[[str], Interpreter],
        request: PatchRequest,
        analyzer: EmbeddedSqlAnalyzer,
        code: TableCode,
        surroundings: Surroundings,
    ) -> None:
        """`read` interprets an edited source in the module's place."""
        self._module = module
        self._syntax = module.syntax
        self._source = module.syntax.source
        self._read = read
        self._request = request
        self._analyzer = analyzer
        self._code = code
        self._loads = code.loads
        self._surroundings = surroundings
        self._models = surroundings.models
        self._frames = FramePatcher(module, request)
        self._shadowing = TableShadowing(module, analyzer.name.table)
        self._table_loads: dict[cst.Call, FrameLoad] = {}
        self._without_star: set[int] = set()
        self._open_reads: list[_OpenRead] = []

    def patch(self) -> FileResult:
        """Patch the module."""
        loads = FileResult(problems=tuple(self._find_loads()))
        texts = [self._assembled(i, found) for i, found in enumerate(texts_of(self._module))]
        parts = [
            loads,
            repair(self._analyzer, texts, self._reassemble),
            *map(self._frames.patch, self._table_loads.values()),
            self._code.patch(self._surroundings.imported, self._surroundings.is_followed),
            *magic_cells(self._source, self._analyzer),
        ]
        is_read = bool(self._table_loads) or any(each.reads_table for each in parts)
        result = FileResult.combined([*parts, self._open_tables(texts), self._fragments(is_read)])
        problems = result.problems
        if result.splices:
            problems += tuple(self._ambiguous_queries() or self._unwritable(result.splices))
        return replace(
            result,
            splices=() if problems else result.splices,
            problems=problems,
            reads_table=is_read or bool(problems),
        )

    def _open_tables(self, texts: Sequence[AssembledText]) -> FileResult:
        """Judge the reads of tables that are only named at run time, by the module's ties."""
        reads = list(self._open_reads)
        for analysis in filter(None, (text.analysis for text in texts)):
            uses = (
                self._analyzer.columns.occur_in(analysis.sql),
                bool(SELECTS_ALL.search(analysis.sql)),
            )
            reads += [_OpenRead(each, *uses) for each in analysis.possible_problems]
        settings = self._surroundings.settings() if reads else []
        if not settings and not self._code.finder.has_name_as_value():
            return self._weakly_tied(reads)
        may_get_column = bool(self._code.untracked.mentions) or any(
            self._analyzer.columns.occur_in(each.text) for each in settings
        )
        affected = (r for r in reads if r.names_column or r.takes_all_columns or may_get_column)
        return FileResult(problems=tuple(each.problem for each in affected))

    def _weakly_tied(self, reads: Sequence[_OpenRead]) -> FileResult:
        """With a weak tie, the module must name the column. With none, it is only noted."""
        named = tuple(each.problem for each in reads if each.names_column)
        if not reads or not self._surroundings.may_be_given_table():
            return FileResult(notes=named)
        stars = (e.problem for e in reads if e.takes_all_columns and self._code.untracked.mentions)
        return FileResult(problems=(*named, *stars))

    def _fragments(self, is_read: bool) -> FileResult:
        """A clause by itself counts if the module reads the table, or has its name for a query."""
        uses = [use for use in self._module.trace.uses if use.role not in ("message", "key")]
        found = tuple(problem for use in uses for problem in loose_sql(use, self._analyzer))
        texts = (use.text.string for use in uses)
        in_sql = (each for each in texts if is_fragment(each) or holds_query(each))
        is_named = any(self._analyzer.table.occur_in(e) and not is_statement(e) for e in in_sql)
        return FileResult(problems=found) if is_read or is_named else FileResult(notes=found)

    def _assembled(self, index: int, found: ModuleText) -> AssembledText:
        call = found.use.call
        if not found.is_sql or (call and self._shadowing.hides_table_from(call)):
            return AssembledText(found.chars, None)
        analysis = self._analyzer.analyze(found.chars)
        if _is_for_people(found.use, analysis):
            return AssembledText(found.chars, None)
        rest = without_star(found.chars) if analysis.reads_table else None
        load = self._loads.of_query(call) if rest and call else None
        if rest and load and self._is_whole_table_load(load, analysis):
            self._without_star.add(index)
            self._table_loads[load.node] = load
            return AssembledText(rest, self._analyzer.analyze(rest))
        return AssembledText(found.chars, analysis)

    def _is_whole_table_load(self, load: FrameLoad, analysis: EmbeddedSqlAnalysis) -> bool:
        """Whether a `select *` is treated as a load of the table.

        It is as good as one where the call never runs another query.
        """
        calls = [call for call in self._module.trace.calls if call.node is load.call.node]
        queries = {constant(call.argument(0, "sql", "query")) for call in calls}
        if len(queries) > 1 or None in queries:
            return False
        is_harmless = not self._frames.is_affected(load)
        return bool(analysis.problems) or is_harmless or self._frames.is_renamed_back(load)

    def _reassemble(self, splices: Sequence[Splice]) -> list[Chars] | None:
        try:
            module = self._read(apply_splices(self._source, splices))
        except (Unparsable, TooComplex):
            return None
        return [
            (without_star(found.chars) if index in self._without_star else None) or found.chars
            for index, found in enumerate(texts_of(module))
        ]

    def _find_loads(self) -> Iterator[Problem]:
        tables: dict[cst.Call, list[str]] = {}
        loads: dict[cst.Call, FrameLoad] = {}
        for call in self._module.trace.calls:
            if call.name in ("ref", "source") and self._models:
                yield from self._model_input(call)
        for load in self._code.frame_loads:
            loads[load.node] = load
            tables.setdefault(load.node, []).extend(load.tables)
        for node, load in loads.items():
            answers = {self._is_target(name) for name in tables[node]}
            if answers == {True}:
                self._table_loads[node] = load
            elif answers - {False} and self._frames.is_affected(load):
                problem = Problem.unknown(
                    FindingKind.TABLE,
                    self._syntax.start(node),
                    f"This may load {self._request.table} or another table, so the column cannot "
                    "be renamed back here. Check the frame's uses by hand.",
                )
                if True in answers or any(map(self._analyzer.table.occur_in, tables[node])):
                    yield problem
                else:
                    # What `read_sql` is given is far more often a query than a table.
                    names_column = load.call.name != "read_sql" and bool(
                        self._code.untracked.mentions
                    )
                    self._open_reads.append(_OpenRead(problem, names_column, True))

    def _is_target(self, name: str) -> bool | None:
        """Whether the name is the changed table's; None if that is only known at run time."""
        assumed = self._analyzer.masked(generated(f"from {name}", 0), assume_table=True)
        if not self._analyzer.engine.is_target(assumed.sql.removeprefix("from ")):
            return False
        return None if assumed.guessed else True

    def _model_input(self, call: Call) -> Iterator[Problem]:
        names = tuple(constant(argument) or HOLE for argument in call.args)
        key = names if call.name == "source" else names[-1:]
        if key in self._models:
            load = self._loads.of_model(call)
            if not self._models[key]:
                self._table_loads[load.node] = load
            elif self._frames.is_affected(load):
                reason = f"The change breaks this if it reads the table. {self._models[key]}"
                yield Problem.unknown(FindingKind.TABLE, self._syntax.start(call.node), reason)

    def _ambiguous_queries(self) -> list[Problem]:
        reason = (
            f"This may query a frame called {self._analyzer.name.table} instead of the table, "
            "so it is not clear which queries the change breaks."
        )
        return [
            Problem.unknown(FindingKind.TABLE, self._syntax.start(call.node), reason)
            for call in self._shadowing.ambiguous_calls()
        ]

    def _unwritable(self, splices: Sequence[Splice]) -> list[Problem]:
        try:
            patched = apply_splices(self._source, splices)
        except ValueError:
            reason = "Two edits are needed in one place."
        else:
            # LibCST also accepts the f-strings of later versions of Python.
            if not parse(self._source) or parse(patched):
                return []
            reason = "The edit cannot be written inside this string."
        return [Problem.breaks(FindingKind.UNSUPPORTED, splices[0].start, reason)]


def _is_for_people(use: TextUse, analysis: EmbeddedSqlAnalysis) -> bool:
    """Whether a text only begins as a statement does. A printed query may be piped to a client."""
    if use.role == "message":
        is_printed = use.call is not None and use.call.name in ("print", "echo")
        return not is_printed or analysis.broken_at is None
    is_unparsed = any(each.kind is FindingKind.UNREADABLE for each in analysis.problems)
    return is_unparsed and is_sentence(use.text.string)
