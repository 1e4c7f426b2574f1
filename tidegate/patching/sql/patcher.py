"""Proposes edits from the smallest to the broadest, and keeps the first that the proof accepts."""

import copy
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise

from sqlglot import exp

from tidegate.code.cache import Ask, remembered
from tidegate.code.ddl.schema import removed_columns
from tidegate.code.edits import apply_splices
from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.sql.queries import defines_table, is_upkeep
from tidegate.code.sql.schemas import Lookup
from tidegate.code.sql.script import Statement, read_script, reread
from tidegate.code.sql.sight import sees_label
from tidegate.code.sql.unparsed import may_name_target, may_use_watched
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.core.value import digest_of
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult, PassedOn
from tidegate.patching.sql.baseline import baseline, infer_columns, needs_inference, wildcard_doubts
from tidegate.patching.sql.changed_table import ChangedTables, InferredColumns, current_name
from tidegate.patching.sql.edits import Candidate, Editor
from tidegate.patching.sql.namespaces import Namespace
from tidegate.patching.sql.proof import METHOD, breakage, disprove, explain
from tidegate.patching.sql.resolving import PatchAnalysis
from tidegate.patching.sql.widened import Widened

_STRATEGIES = (Editor.at_each_use, Editor.at_first_stars, Editor.at_the_table)
_ENDS_A_STRING = re.compile(r"['\\]|\$\w*\$")


@dataclass(frozen=True)
class _Analysed:
    """One statement of the original text, and what the change does to it."""

    statement: Statement
    analysis: PatchAnalysis | None = None
    """None where there is nothing to resolve, or no way to."""
    doubts: Sequence[Problem] = ()
    """Reasons why no proof about it is possible."""
    breakage: Problem | None = None
    is_unread: bool = False
    """It names the table and cannot be parsed."""
    passed_on: Sequence[PassedOn] = ()


class SqlPatcher:
    """Patches SQL texts for one change, and proves each patch. Build one for each folder.

    `lookup` gives all the columns of a table, or None. `neighbours` is the folder's SQL. It is
    read at most once, to learn whose column a new name is.
    """

    def __init__(
        self,
        request: PatchRequest,
        lookup: Lookup | None = None,
        neighbours: Iterable[str] = (),
        *,
        is_model: bool = False,
    ) -> None:
        self._request = request
        self._neighbours = neighbours
        self._dialects = rules_to_try(request.dialect)
        self._catalog = ChangedTables(request, self._dialects[0], lookup)
        self._catalog.is_model = is_model
        # Callers ask several questions about one text in a row.
        self._read = lru_cache(maxsize=4)(self._analyse_text)

    @property
    def has_schema(self) -> bool:
        """Whether the changed table's columns are known."""
        return bool(self._catalog.schema)

    def is_target(self, dotted_name: str) -> bool:
        """Whether a name in the code may be that of the changed table."""
        return self._catalog.is_target(TableName.parse(dotted_name))

    def patch(self, text: str) -> FileResult:
        """Give a proved edit of every affected statement, or else the problems and no edit."""
        if not self._catalog.is_mentioned_in(text):
            return FileResult()
        readings = self._read(text)
        problems = [doubt for reading in readings for doubt in reading.doubts]
        edits = []
        for reading in readings:
            if reading.analysis and reading.breakage:
                if edit := self._first_proved(reading.statement, reading.analysis):
                    edits.append(FileResult(edit.splices, method=METHOD, broad=edit.broad))
                else:
                    problems += explain(reading.statement, reading.analysis, reading.breakage)
        readers = [r.analysis for r in readings if r.analysis and r.analysis.touches_table]
        builds = [name for analysis in readers for name in analysis.builds if name]
        return replace(
            FileResult.combined([] if problems else edits),
            problems=tuple(sorted(dict.fromkeys(problems), key=lambda problem: problem.offset)),
            reads_table=bool(readers or problems) or any(each.is_unread for each in readings),
            builds=tuple(dict.fromkeys(builds)),
            passed_on=tuple(each for reading in readings for each in reading.passed_on),
        )

    def remembered_patch(self, text: str) -> FileResult:
        """Like `patch` with no neighbours. It is kept for as long as the lookup answers alike."""

        def patch(ask: Ask) -> FileResult:
            fresh = copy.copy(self)
            fresh._catalog = self._catalog.asking(ask)
            fresh._read, fresh._inferred = lru_cache(fresh._analyse_text), frozenset()
            return fresh.patch(text)

        key = ("patch", self._identity, text)
        return remembered(FileResult, key, patch, self._catalog.columns_of)

    @cached_property
    def _identity(self) -> str:
        schema = self._catalog.schema
        return digest_of(
            ascii((self._request, type(schema), schema, self._catalog.is_model)).encode()
        )

    def candidates(self, text: str) -> Iterator[Candidate]:
        """Unproved edits of the affected statements. The broad one only inserts around names."""
        broken = (each for each in self._read(text) if each.breakage)
        return _proposals([Editor(r.statement, r.analysis) for r in broken if r.analysis])

    def is_in_sight(self, text: str, offset: int) -> bool:
        """Whether SQL that is put in at `offset` could use a changed column of the table."""
        for reading in self._read(text):
            statement = reading.statement
            if statement.start <= offset <= statement.start + len(statement.text):
                analysis = reading.analysis
                if reading.is_unread or (analysis and sees_label(statement, analysis, offset)):
                    return True
        return False

    def unresolved_names(self, text: str) -> set[str]:
        """In lower case, the old and new names that the text uses where no column has them."""
        uses = (use for e in self._read(text) if e.analysis for use in e.analysis.references)
        return {use.identifier.name.lower() for use in uses if not use.match.columns}

    def passes_on_by_star(self, text: str) -> bool:
        """Whether a star in the text takes a changed column."""
        return any(each.analysis.stars for each in self._read(text) if each.analysis)

    def prove(self, original: str, patched: str) -> Problem | None:
        """Why `patched` under the new schema may differ from `original` under the old one.

        The offset is in `patched`, unless it is `original` that cannot be analysed.
        """
        if original == patched and not self._catalog.is_mentioned_in(original):
            return None
        readings = self._read(original)
        if doubts := [doubt for reading in readings for doubt in reading.doubts]:
            return doubts[0]
        if original == patched:
            return next((reading.breakage for reading in readings if reading.breakage), None)
        dialects = [reading.statement.rules for reading in readings[:1]] or self._dialects
        statements = read_script(patched, dialects, self._catalog.mention)
        if len(statements) != len(readings):
            failures = (statement.failure for statement in statements if statement.failure)
            reason = "The edit changes the number of statements."
            return next(failures, Problem.unknown(FindingKind.UNSUPPORTED, 0, reason))
        return next(filter(None, map(_compare, readings, statements)), None)

    def output_columns(self, text: str) -> tuple[str, ...] | None:
        """The names that the last statement gave before the change, if all of them are known."""
        statements = read_script(text, self._dialects, None)
        if not statements or not isinstance(statements[-1].tree, exp.Query):
            return None
        result = baseline(statements[-1], self._catalog).result
        columns = [column for column in result.columns if not column.gone] if result else []
        if not columns or not all(column.spelling for column in columns):
            return None
        return tuple(map(current_name, columns))

    def _analyse_text(self, text: str) -> list[_Analysed]:
        statements = read_script(text, self._dialects, self._catalog.mention)
        catalog = self._catalog
        # What a migration does before it makes the change rightly uses the old names.
        old_names = catalog.old_names.keys()
        removals = (removed_columns(each, catalog) & old_names for each in statements)
        changed_at = max((index for index, names in enumerate(removals) if names), default=0)
        readings = [_Analysed(statement) for statement in statements[:changed_at]]
        has_own_table = False
        namespace = Namespace()
        for statement in statements[changed_at:]:
            reading = self._analyse_statement(statement)
            namespace = namespace.after(statement, catalog.table)
            if reading.analysis and reading.breakage:
                doubts = [*namespace.doubts(reading.analysis), *wildcard_doubts(reading.analysis)]
                reading = replace(reading, doubts=doubts)
            if has_own_table and reading.breakage:
                reason = (
                    f"This script creates its own {catalog.table}, without the change. "
                    "If that is the changed table, edit the two together."
                )
                doubt = Problem.unknown(FindingKind.TABLE, reading.breakage.offset, reason)
                reading = _Analysed(statement, doubts=[doubt])
            if defines_table(statement, catalog):
                has_own_table = catalog.new_names.keys().isdisjoint(map(str.lower, statement.words))
            readings.append(reading)
        return readings

    def _analyse_statement(self, statement: Statement) -> _Analysed:
        if not (statement.tree or statement.failure) or is_upkeep(statement, self._catalog):
            return _Analysed(statement)
        if statement.failure:
            return self._unparsed(statement, statement.failure)
        analysis = baseline(statement, self._catalog)
        if analysis.touches_table and needs_inference(analysis) and self._inferred:
            analysis = baseline(statement, self._catalog.knowing(self._inferred))
        if analysis.doubts or not analysis.touches_table:
            return _Analysed(statement, analysis, analysis.doubts)
        widened = Widened(statement, analysis.catalog)
        analysis.form = widened.form(analysis.form)
        problem = breakage(analysis, statement)
        return _Analysed(statement, analysis, breakage=problem, passed_on=widened.passed_on)

    def _unparsed(self, statement: Statement, failure: Problem) -> _Analysed:
        if not may_name_target(statement, self._catalog):
            return _Analysed(statement)
        if not may_use_watched(statement, self._catalog):
            return _Analysed(statement, is_unread=True)
        reason = f"{failure.reason} It may use {self._catalog.table}, so check it by hand."
        return _Analysed(statement, doubts=[replace(failure, reason=reason)], is_unread=True)

    @cached_property
    def _inferred(self) -> InferredColumns:
        return infer_columns(self._neighbours, self._dialects, self._catalog)

    def _first_proved(self, statement: Statement, analysis: PatchAnalysis) -> Candidate | None:
        for candidate in _proposals([Editor(statement, analysis)]):
            local = [splice.shifted(-statement.start) for splice in candidate.splices]
            if local[0].start < 0:
                continue  # at a node that the parser made up
            if any(_ends_string(statement, splice.text) for splice in local):
                continue
            patched = reread(statement, apply_splices(statement.text, local))
            if patched and not disprove(analysis, patched) and self._looks_repaired(patched):
                return candidate
        return None

    def _looks_repaired(self, patched: Statement) -> bool:
        """`* exclude (new)` may be from before the old column went, and would be edited again."""
        is_retiring = any(each.retired for each in self._catalog.changes)
        return not (is_retiring and self._analyse_statement(patched).breakage)


def _ends_string(statement: Statement, text: str) -> bool:
    """Whether new text could end the string that the statement stands in."""
    quote = statement.enclosing_quote
    return statement.in_string and bool(_ENDS_A_STRING.search(text) or (quote and quote in text))


def _proposals(editors: Sequence[Editor]) -> Iterator[Candidate]:
    seen = set()
    for strategy in _STRATEGIES:
        edits = [strategy(editor) for editor in editors]
        splices = tuple(splice for edit in edits for splice in edit.splices)
        is_disjoint = all(a.end <= b.start for a, b in pairwise(splices))
        if splices and is_disjoint and splices not in seen:
            seen.add(splices)
            yield Candidate(splices, broad=any(edit.broad for edit in edits))


def _compare(reading: _Analysed, patched: Statement) -> Problem | None:
    if reading.analysis and patched.tree:
        return disprove(reading.analysis, patched)
    tokens = [[(t.token_type, t.text) for t in s.tokens] for s in (reading.statement, patched)]
    if tokens[0] == tokens[1]:
        return None
    reason = "The edit changes what this statement does."
    return patched.failure or Problem.unknown(FindingKind.UNSUPPORTED, patched.start, reason)
