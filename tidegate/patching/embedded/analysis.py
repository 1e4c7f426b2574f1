"""Decides what the change does to one assembled text, and lists the edits that could repair it."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from tidegate.code.edits import Splice, apply_splices
from tidegate.code.embedded.masking import MASK, MaskedSql, mask
from tidegate.code.embedded.text import Chars
from tidegate.code.problems import Problem
from tidegate.code.source_map import SourceMap
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.model import TAKES_ALL_COLUMNS, PatchRequest, changed_columns
from tidegate.patching.sql import Candidate, SqlOutcome, SqlPatcher

_DYNAMIC = "This part of a query on {table} is only known at run time, and may use {columns}."
_UNKNOWN_TABLE = (
    "This table's name is only known at run time. If it is {table}, the change breaks the query."
)
_STAR = re.compile(r"(\bselect|\bdistinct|[,.])\s*\*", re.I)


@dataclass(frozen=True)
class EmbeddedSqlAnalysis:
    """What the change does to one text. Offsets are in the source."""

    sql: str = ""
    reads_table: bool = False
    builds: tuple[str, ...] = ()
    problems: tuple[Problem, ...] = ()
    possible_problems: tuple[Problem, ...] = ()
    """Problems if the file gives any other sign that it has to do with the change."""
    broken_at: int | None = None
    """Set if the SQL needs an edit, and the SQL patcher has proved one."""
    repairs: tuple[Candidate, ...] = ()
    assumes_values: bool = False


class EmbeddedSqlAnalyzer:
    """Asks the SQL patcher about assembled texts, with their unknown parts masked."""

    def __init__(self, request: PatchRequest, neighbours: Iterable[str] = ()) -> None:
        self.engine = SqlPatcher(request, neighbours=neighbours)
        self.name = TableName(filter(None, TableName.parse(request.table).folded()))
        self.table = Words([self.name.table])
        self.columns = changed_columns(request)
        self._only_adds = bool(request.additions) and not request.changes
        self._wording = {
            "table": request.table,
            "columns": " or ".join(dict.fromkeys(change.column for change in request.changes)),
        }
        self._outcome = lru_cache(maxsize=256)(self.engine.patch)

    def analyze(self, chars: Chars) -> EmbeddedSqlAnalysis:
        """Find the text's problems, or else the edits of the source that could repair it."""
        masked = mask(chars, self.name)
        outcome = self._outcome(masked.sql)
        analysis = EmbeddedSqlAnalysis(
            masked.sql,
            outcome.reads_table,
            tuple(name for name in outcome.builds if MASK not in name),
            tuple(self._problems(masked, outcome)),
            assumes_values=masked.assumes_values,
        )
        if masked.guessed and self._is_worse_if_target(chars, outcome):
            reason = _UNKNOWN_TABLE.format(**self._wording)
            problem = Problem.unknown(FindingKind.TABLE, masked.guessed[0], reason)
            if self.columns.occur_in(masked.sql) or self.table.occur_in(masked.sql):
                return replace(analysis, problems=(*analysis.problems, problem))
            return replace(analysis, possible_problems=(problem,))
        if outcome.splices and not analysis.problems:
            broken_at = _locate(masked, outcome.splices[0].start)
            repairs = tuple(dict.fromkeys(self._repairs(masked, outcome)))
            return replace(analysis, broken_at=broken_at, repairs=repairs)
        return analysis

    def is_equivalent(self, before: EmbeddedSqlAnalysis, after: Chars) -> bool:
        """Whether `after` does under the new schema what the text did under the old."""
        sql = mask(after, self.name).sql
        if sql == before.sql:
            return before.broken_at is None
        if sql == apply_splices(before.sql, self._outcome(before.sql).splices):
            return True  # the SQL patcher has proved just this
        return self.engine.prove(before.sql, sql) is None

    def _problems(self, masked: MaskedSql, outcome: SqlOutcome) -> Iterator[Problem]:
        if outcome.reads_table and masked.dynamic:
            kind, reason = FindingKind.RUNTIME, _DYNAMIC.format(**self._wording)
            if self._only_adds:
                kind, reason = FindingKind.STAR, TAKES_ALL_COLUMNS
            yield from (Problem.unknown(kind, at, reason) for at in masked.dynamic)
            reason = "This query needs an edit here, but part of it is only known at run time."
            for found in self.columns.find(masked.sql):
                yield Problem.breaks(FindingKind.COLUMN, _locate(masked, found.start()), reason)
        else:
            for problem in outcome.problems:
                yield problem.at(_locate(masked, problem.offset))

    def _is_worse_if_target(self, chars: Chars, outcome: SqlOutcome) -> bool:
        assumed = mask(chars, self.name, assume_table=True)
        worst = self._outcome(assumed.sql)
        if worst.reads_table and assumed.dynamic:
            return True
        exposed = self.columns.occur_in(assumed.sql) or _STAR.search(assumed.sql)
        return bool(exposed) and (
            len(worst.problems) > len(outcome.problems) or len(worst.splices) > len(outcome.splices)
        )

    def _repairs(self, masked: MaskedSql, outcome: SqlOutcome) -> Iterator[Candidate]:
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
