"""Patches SQL that a program or a template puts together.

Each assembled text is analysed with its unknown parts masked. Then one edit is chosen for each
broken query, such that together they change nothing else.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

from tidegate.code.edits import Splice, apply_splices
from tidegate.code.embedded.masking import MaskedSql, mask
from tidegate.code.embedded.stand_ins import MASK
from tidegate.code.embedded.text import Chars, text_of
from tidegate.code.problems import Problem
from tidegate.code.source_map import SourceMap
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.sql.schemas import Lookup
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.model import TAKES_ALL_COLUMNS, PatchRequest, changed_columns
from tidegate.patching.patcher import FileResult, PassedOn
from tidegate.patching.sql import SqlPatcher
from tidegate.patching.sql.edits import Candidate

_DYNAMIC = "This part of a query on {table} is only known at run time, and may use {columns}."
_UNKNOWN_TABLE = (
    "This table's name is only known at run time. If it is {table}, the change breaks the query."
)
_STAR = re.compile(r"(\bselect|\bdistinct|[,.])\s*\*", re.I)
_MAX_ATTEMPTS = 8
_NO_EDIT = (
    "The change breaks the query here, and no edit of its strings could be proved: "
    "they are shared with other code, or written in another file."
)
_METHOD = (
    "The SQL was assembled from the source before and after the edit. With every name resolved "
    "to its source it is the same query, and no other string changes."
)
_ASSUMPTION = " What is filled in at run time, where a value stands, was taken to be a value."
Reassemble = Callable[[Sequence[Splice]], Sequence[Chars] | None]
"""The same texts, in the same order, from the edited source. None if that no longer parses."""


@dataclass(frozen=True)
class EmbeddedSqlAnalysis:
    """What the change does to one text. Offsets are in the source."""

    sql: str = ""
    reads_table: bool = False
    builds: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    possible_problems: tuple[Problem, ...] = ()
    """Problems if something else ties the file to the table. Nothing in this text does."""
    broken_at: int | None = None
    """Set if the SQL needs an edit, and the SQL patcher has proved one."""
    repairs: tuple[Candidate, ...] = ()
    assumes_values: bool = False
    unknown_statements: tuple[int, ...] = ()
    """Where whole statements enter that are only known at run time."""
    passed_on: tuple[PassedOn, ...] = ()


class EmbeddedSqlAnalyzer:
    """Asks the SQL patcher about assembled texts, with their unknown parts masked."""

    def __init__(
        self, request: PatchRequest, neighbours: Iterable[str] = (), lookup: Lookup | None = None
    ) -> None:
        self.engine = SqlPatcher(request, lookup, neighbours)
        self.name = TableName(filter(None, TableName.parse(request.table).folded()))
        self.table = Words([self.name.table])
        self.columns = changed_columns(request)
        self._request = request
        self._family = rules_to_try(request.dialect)[0].family
        self._outcome = lru_cache(maxsize=256)(self.engine.patch)

    def analyze(self, chars: Chars) -> EmbeddedSqlAnalysis:
        """Find the text's problems, or else the edits of the source that could repair it."""
        masked = self.masked(chars)
        outcome = self._outcome(masked.sql)
        analysis = EmbeddedSqlAnalysis(
            masked.sql,
            outcome.reads_table,
            tuple(name for name in outcome.builds if MASK not in name),
            tuple(self._problems(masked, outcome)),
            assumes_values=masked.assumes_values,
            unknown_statements=tuple(masked.statements),
            passed_on=tuple(
                replace(each, offset=_locate(masked, each.offset))
                for each in outcome.passed_on
                if MASK not in each.relation
            ),
        )
        if masked.guessed and self._is_worse_if_target(chars, outcome):
            problem = self.unknown_table([*masked.fitting, *masked.guessed][0])
            may_read_star = masked.may_read_ctes and self.engine.passes_on_by_star(masked.sql)
            if masked.fitting or may_read_star:
                return replace(analysis, problems=(*analysis.problems, problem))
            analysis = replace(analysis, possible_problems=(problem,))
        if outcome.splices and not analysis.problems:
            broken_at = _locate(masked, outcome.splices[0].start)
            repairs = tuple(dict.fromkeys(self._repairs(masked, outcome)))
            return replace(analysis, broken_at=broken_at, repairs=repairs)
        return analysis

    def unknown_table(self, offset: int) -> Problem:
        """The problem of a table whose name is only known at run time."""
        reason = _UNKNOWN_TABLE.format(table=self._request.table)
        return Problem.unknown(FindingKind.TABLE, offset, reason)

    def masked(self, chars: Chars, *, assume_table: bool = False) -> MaskedSql:
        """The text with placeholders for its unknown parts."""
        return mask(chars, self.name, assume_table=assume_table, family=self._family)

    def is_equivalent(self, before: EmbeddedSqlAnalysis, after: Chars) -> bool:
        """Whether `after` does under the new schema what the text did under the old."""
        sql = self.masked(after).sql
        if sql == before.sql:
            return before.broken_at is None
        if sql == apply_splices(before.sql, self._outcome(before.sql).splices):
            return True  # the SQL patcher has proved just this
        return self.engine.prove(before.sql, sql) is None

    def _problems(self, masked: MaskedSql, outcome: FileResult) -> Iterator[Problem]:
        if outcome.reads_table and (fragments := self._fragments(masked)):
            request, kind = self._request, FindingKind.RUNTIME
            columns = " or ".join(dict.fromkeys(change.column for change in request.changes))
            reason = _DYNAMIC.format(table=request.table, columns=columns)
            if request.additions and not columns:
                kind, reason = FindingKind.STAR, TAKES_ALL_COLUMNS
            yield from (Problem.unknown(kind, at, reason) for at in fragments)
            reason = "This query needs an edit here, but part of it is only known at run time."
            for found in self.columns.find(masked.sql):
                yield Problem.breaks(FindingKind.COLUMN, _locate(masked, found.start()), reason)
        else:
            for problem in outcome.problems:
                yield problem.at(_locate(masked, problem.offset))

    def _fragments(self, masked: MaskedSql) -> list[int]:
        """Where unknown SQL enters that could use a changed column."""
        request, sql = self._request, masked.sql
        paths = [*(change.column for change in request.changes), *request.new_names]
        names = [name for path in paths for name in path.split(".")]
        return [
            each.offset
            for each in masked.dynamic
            if each.may_be(names) and self.engine.is_in_sight(sql, each.masked_offset)
        ]

    def _is_worse_if_target(self, chars: Chars, outcome: FileResult) -> bool:
        assumed = self.masked(chars, assume_table=True)
        worst = self._outcome(assumed.sql)
        if worst.reads_table and self._fragments(assumed):
            return True
        exposed = self.columns.occur_in(assumed.sql) or _STAR.search(assumed.sql)
        has_more_edits = len(worst.splices) > len(outcome.splices)
        return bool(exposed) and (has_more_edits or len(worst.problems) > len(outcome.problems))

    def _repairs(self, masked: MaskedSql, outcome: FileResult) -> Iterator[Candidate]:
        source_map = masked.source_map
        proved = Candidate(outcome.splices, outcome.broad)
        for candidate in (proved, *self.engine.candidates(masked.sql)):
            # An alias that keeps an implicit name, such as "sum(a * ?)", must not quote a mask.
            if any(MASK in splice.text for splice in candidate.splices):
                continue
            parts = [part for splice in candidate.splices for part in _narrowed(source_map, splice)]
            for edit_names in (False, True):
                if splices := source_map.to_source(parts, edit_names=edit_names):
                    yield Candidate(tuple(splices), candidate.broad)


@dataclass(frozen=True)
class AssembledText:
    """One text that the source builds, and what the change does to it."""

    chars: Chars
    analysis: EmbeddedSqlAnalysis | None
    """None if it is not SQL."""


def repair(
    analyzer: EmbeddedSqlAnalyzer, texts: Sequence[AssembledText], reassemble: Reassemble
) -> FileResult:
    """Edit the source so that every broken query is repaired and no other text changes."""
    result = _choose_edits(analyzer, texts, reassemble)
    analyses = [text.analysis for text in texts if text.analysis]
    return replace(
        result,
        reads_table=bool(result.problems) or any(each.reads_table for each in analyses),
        builds=tuple(dict.fromkeys(name for each in analyses for name in each.builds)),
        passed_on=tuple(column for each in analyses for column in each.passed_on),
    )


def _locate(masked: MaskedSql, offset: int) -> int:
    return masked.source_map.source_offset(min(offset, len(masked.chars) - 1))


def _narrowed(source_map: SourceMap, splice: Splice) -> list[Splice]:
    """The same edit without the text that it leaves as it is, which may not be editable."""
    old, new = source_map.text[splice.start : splice.end], splice.text
    kept = list(re.finditer(rf'(?<![\w"`(]){re.escape(old)}(?![\w"`])', new)) if old else []
    if not kept:
        return [source_map.inside_quotes(splice) or splice]
    sides = ((splice.start, new[: kept[-1].start()]), (splice.end, new[kept[-1].end() :]))
    return [Splice(at, at, text) for at, text in sides if text]


def _choose_edits(
    analyzer: EmbeddedSqlAnalyzer, texts: Sequence[AssembledText], reassemble: Reassemble
) -> FileResult:
    analyses = {index: text.analysis for index, text in enumerate(texts) if text.analysis}
    if problems := tuple(problem for each in analyses.values() for problem in each.problems):
        return FileResult(problems=problems)
    left = {i: list(each.repairs) for i, each in analyses.items() if each.broken_at is not None}
    if not left:
        return FileResult()
    failing = [index for index, repairs in left.items() if not repairs]
    for _ in range(_MAX_ATTEMPTS):
        if not all(left.values()):
            break
        chosen = {index: repairs[0].splices for index, repairs in left.items()}
        splices = tuple(dict.fromkeys(splice for edit in chosen.values() for splice in edit))
        failing = _clashing(chosen) or _unproved(analyzer, texts, chosen, reassemble(splices))
        if not failing:
            assumed = any(analyses[index].assumes_values for index in left)
            return FileResult(
                splices=splices,
                assurance="checked" if assumed else "proved",
                method=_METHOD + _ASSUMPTION * assumed,
                broad=any(repairs[0].broad for repairs in left.values()),
            )
        for index in failing:
            del left[index][0]
    offsets = (analyses[index].broken_at or 0 for index in failing)
    problems = tuple(Problem.breaks(FindingKind.COLUMN, at, _NO_EDIT) for at in offsets)
    return FileResult(problems=problems)


def _clashing(chosen: dict[int, tuple[Splice, ...]]) -> list[int]:
    splices = sorted({s for edit in chosen.values() for s in edit}, key=lambda s: (s.start, s.end))
    clashes = {s for one, two in pairwise(splices) if one.end > two.start for s in (one, two)}
    return [index for index, edit in chosen.items() if clashes.intersection(edit)]


def _unproved(
    analyzer: EmbeddedSqlAnalyzer,
    texts: Sequence[AssembledText],
    chosen: dict[int, tuple[Splice, ...]],
    edited: Sequence[Chars] | None,
) -> list[int]:
    """The queries whose edits break a text, their own or another."""
    if edited is None or len(edited) != len(texts):
        return list(chosen)
    # A message that quotes a whole query may change with it.
    quoted = {text_of(texts[index].chars): text_of(edited[index]) for index in chosen}
    failing: set[int] = set()
    for index, (text, after) in enumerate(zip(texts, edited, strict=True)):
        if text.analysis and text.analysis.reads_table:
            is_sound = analyzer.is_equivalent(text.analysis, after)
        else:
            old, new = text_of(text.chars), text_of(after)
            is_sound = old == new or any(old.replace(*pair) == new for pair in quoted.items())
        if not is_sound:
            edges = {edge for char in text.chars for edge in (char.start, char.end)}
            touching = {i for i, edit in chosen.items() if any(s.start in edges for s in edit)}
            failing |= touching | ({index} & chosen.keys()) or chosen.keys()
    return sorted(failing)
