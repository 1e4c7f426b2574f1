"""Patches one module: its SQL, then its frames, then whatever is left for a person."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import libcst as cst

from tidegate.code.edits import Splice, apply_splices
from tidegate.code.embedded.masking import mask
from tidegate.code.embedded.text import HOLE, Chars, TooComplex, fixed
from tidegate.code.problems import Problem
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.loads import Load, Loads
from tidegate.code.python.queries import Found, texts_of, without_star
from tidegate.code.python.syntax import Unparseable, compiles
from tidegate.code.python.values import Call, constant
from tidegate.core.findings import FindingKind
from tidegate.patching.embedded.analysis import EmbeddedSqlAnalysis, EmbeddedSqlAnalyzer
from tidegate.patching.embedded.repair import Assembled, repair
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult
from tidegate.patching.python.frames import Frames
from tidegate.patching.python.handover import Handover
from tidegate.patching.python.shadows import Shadows

ChangedModels = Mapping[tuple[str, ...], str]
"""The arguments of `dbt.source` and `dbt.ref` that name the table, each with any doubt."""


class ModulePatch:
    def __init__(
        self,
        source: str,
        read: Callable[[str], Interpreter],
        request: PatchRequest,
        judge: EmbeddedSqlAnalyzer,
        models: ChangedModels,
    ) -> None:
        self._source = source
        self._read = read
        self._request = request
        self._judge = judge
        self._models = models
        self._module = read(source)
        self._syntax = self._module.syntax
        self._loads = Loads(self._syntax, request.dialect)
        self._frames = Frames(self._module, request)
        self._handover = Handover(self._module, request, judge)
        self._shadows = Shadows(self._module, judge.path[-1])
        self._ours: dict[cst.Call, Load] = {}
        self._understood: set[cst.Call] = set()
        self._starless: set[int] = set()
        self._suspicions: list[Problem] = []

    def verdict(self, is_configured: Callable[[], bool]) -> FileResult:
        """`is_configured` tells whether a settings file may give the module the table's name."""
        problems = list(self._find_loads())
        texts = [self._assembled(i, found) for i, found in enumerate(texts_of(self._module))]
        judgements = [text.judgement for text in texts if text.judgement]
        parts = [repair(self._judge, texts, self._reassemble)]
        parts += map(self._frames.verdict, self._ours.values())
        problems += [problem for part in parts for problem in part.problems]
        problems += self._handover.problems(self._understood)
        suspicions = self._suspicions + [p for each in judgements for p in each.suspicions]
        if suspicions and (self._handover.has_other_signs() or is_configured()):
            problems += suspicions
        splices = tuple(dict.fromkeys(splice for part in parts for splice in part.splices))
        if splices:
            problems += self._shadows.doubts() or self._unsound(splices)
        reads = self._handover.reads_table or any(each.reads_table for each in judgements)
        edited = [part for part in parts if part.splices]
        return FileResult(
            splices=() if problems else splices,
            problems=tuple(problems),
            assurance="checked" if any(p.assurance == "checked" for p in edited) else "proved",
            method=" ".join(dict.fromkeys(part.method for part in edited)),
            broad=any(part.broad for part in edited),
            reads_table=reads or bool(self._ours or problems),
            builds=tuple(dict.fromkeys(name for each in judgements for name in each.builds)),
        )

    def _assembled(self, index: int, found: Found) -> Assembled:
        if not found.is_sql or (found.use.call and self._shadows.hides_table_from(found.use.call)):
            return Assembled(found.chars, None)
        judgement = self._judge.judge(found.chars)
        if found.use.role == "message" and judgement.broken_at is None:
            return Assembled(found.chars, None)
        starless = without_star(found.chars) if judgement.reads_table else None
        load = self._loads.of_query(found.use.call) if starless and found.use.call else None
        if starless and load and self._is_left_to_the_frame(load, judgement):
            self._starless.add(index)
            self._ours[load.node] = load
            return Assembled(starless, self._judge.judge(starless))
        return Assembled(found.chars, judgement)

    def _is_left_to_the_frame(self, load: Load, judgement: EmbeddedSqlAnalysis) -> bool:
        """`select *` is as good as loading the table, where the call never runs another query."""
        calls = [call for call in self._module.trace.calls if call.node is load.call.node]
        queries = {constant(call.argument(0, "sql", "query")) for call in calls}
        if len(queries) > 1 or None in queries:
            return False
        is_harmless = not self._frames.is_affected(load)
        return bool(judgement.problems) or is_harmless or self._frames.is_renamed_back(load)

    def _reassemble(self, splices: Sequence[Splice]) -> list[Chars] | None:
        try:
            module = self._read(apply_splices(self._source, splices))
        except (Unparseable, TooComplex):
            return None
        return [
            (without_star(found.chars) if index in self._starless else None) or found.chars
            for index, found in enumerate(texts_of(module))
        ]

    def _find_loads(self) -> Iterator[Problem]:
        tables: dict[cst.Call, list[str]] = {}
        loads: dict[cst.Call, Load] = {}
        for call in self._module.trace.calls:
            if call.name in ("ref", "source") and self._models:
                yield from self._model_input(call)
            elif (load := self._loads.of_table(call)) and load.library:
                self._understood.add(call.node)
                loads[load.node] = load
                tables.setdefault(load.node, []).extend(load.tables)
        for node, load in loads.items():
            answers = {self._is_ours(name) for name in tables[node]}
            if answers == {True}:
                self._ours[node] = load
            elif answers - {False} and self._frames.is_affected(load):
                doubt = Problem.unknown(
                    FindingKind.TABLE,
                    self._syntax.start(node),
                    f"This may load {self._request.table} or another table, so the column cannot "
                    "be renamed back here. Check the frame's uses by hand.",
                )
                if True in answers or any(map(self._judge.table.occur_in, tables[node])):
                    yield doubt
                else:
                    self._suspicions.append(doubt)

    def _is_ours(self, name: str) -> bool | None:
        """None if that is only known at run time."""
        clause, path = fixed(f"from {name}", 0), self._judge.path
        assumed = mask(clause, path, assume_table=True)
        if not self._judge.engine.is_target(assumed.sql.removeprefix("from ")):
            return False
        return None if assumed.guessed else True

    def _model_input(self, call: Call) -> Iterator[Problem]:
        names = tuple(constant(argument) or HOLE for argument in call.args)
        key = names if call.name == "source" else names[-1:]
        if key in self._models:
            load = self._loads.of_model(call)
            if not self._models[key]:
                self._ours[load.node] = load
            elif self._frames.is_affected(load):
                reason = f"The change breaks this if it reads the table. {self._models[key]}"
                yield Problem.unknown(FindingKind.TABLE, self._syntax.start(call.node), reason)

    def _unsound(self, splices: Sequence[Splice]) -> list[Problem]:
        try:
            patched = apply_splices(self._source, splices)
        except ValueError:
            return [
                Problem.breaks(
                    FindingKind.UNSUPPORTED, splices[0].start, "Two edits are needed in one place."
                )
            ]
        if compiles(self._source) and not compiles(patched):
            return [
                Problem.breaks(
                    FindingKind.UNSUPPORTED,
                    splices[0].start,
                    "The edit cannot be written inside this string.",
                )
            ]
        return []
