"""Patches one module: its SQL, then its frames, then whatever is left for a person."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import libcst as cst

from tidegate.code.edits import Splice, apply_splices
from tidegate.code.embedded.masking import mask
from tidegate.code.embedded.text import HOLE, Chars, TooComplex, generated
from tidegate.code.problems import Problem, Unparsable
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.loads import FrameLoad, LoadFinder, TableShadowing
from tidegate.code.python.modules import ModuleText, texts_of, without_star
from tidegate.code.python.spelling import parse
from tidegate.code.python.values import Call, constant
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
from tidegate.patching.python.untracked_uses import UntrackedUses

ChangedModels = Mapping[tuple[str, ...], str]
"""The arguments of `dbt.source` and `dbt.ref` that name the table, each with any doubt."""


class ModulePatcher:
    """Works out the edits and problems of one module. It is used once."""

    def __init__(
        self,
        source: str,
        read: Callable[[str], Interpreter],
        request: PatchRequest,
        analyzer: EmbeddedSqlAnalyzer,
        models: ChangedModels,
    ) -> None:
        self._source = source
        self._read = read
        self._request = request
        self._analyzer = analyzer
        self._models = models
        self._module = read(source)
        self._syntax = self._module.syntax
        self._loads = LoadFinder(self._syntax, request.dialect)
        self._frames = FramePatcher(self._module, request)
        self._untracked = UntrackedUses(self._module, request, analyzer)
        self._shadowing = TableShadowing(self._module, analyzer.name.table)
        self._table_loads: dict[cst.Call, FrameLoad] = {}
        self._understood: set[cst.Call] = set()
        self._without_star: set[int] = set()
        self._possible_problems: list[Problem] = []

    def patch(self, is_configured: Callable[[], bool]) -> FileResult:
        """Patch the module.

        `is_configured` tells whether a settings file may give the module the table's name.
        """
        problems = list(self._find_loads())
        texts = [self._assembled(i, found) for i, found in enumerate(texts_of(self._module))]
        analyses = [text.analysis for text in texts if text.analysis]
        sql = repair(self._analyzer, texts, self._reassemble)
        result = FileResult.combined([sql, *map(self._frames.patch, self._table_loads.values())])
        problems += result.problems
        problems += self._untracked.problems(self._understood)
        self._possible_problems += [p for each in analyses for p in each.possible_problems]
        if self._possible_problems and (self._untracked.has_other_signs() or is_configured()):
            problems += self._possible_problems
        if result.splices:
            problems += self._ambiguous_queries() or self._unwritable(result.splices)
        is_read = self._untracked.reads_table or bool(self._table_loads or problems)
        return replace(
            result,
            splices=() if problems else result.splices,
            problems=tuple(problems),
            reads_table=sql.reads_table or is_read,
        )

    def _assembled(self, index: int, found: ModuleText) -> AssembledText:
        call = found.use.call
        if not found.is_sql or (call and self._shadowing.hides_table_from(call)):
            return AssembledText(found.chars, None)
        analysis = self._analyzer.analyze(found.chars)
        if found.use.role == "message" and analysis.broken_at is None:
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
            elif (load := self._loads.of_table(call)) and load.library:
                self._understood.add(call.node)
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
                    self._possible_problems.append(problem)

    def _is_target(self, name: str) -> bool | None:
        """Whether the name is the changed table's; None if that is only known at run time."""
        assumed = mask(generated(f"from {name}", 0), self._analyzer.name, assume_table=True)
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
