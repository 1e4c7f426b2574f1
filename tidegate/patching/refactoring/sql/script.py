"""Refactors one SQL text: proposes edits, and proves them equal up to the new names."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest

from tidegate.code.edits import Splice
from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.relations import Column, Passed
from tidegate.code.sql.script import Statement, read_script
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.refactoring.sql.edits import Aim, RenameEditor
from tidegate.patching.refactoring.tables import CarriedTables
from tidegate.patching.sql.baseline import baseline
from tidegate.patching.sql.proof import broken_name
from tidegate.patching.sql.resolving import PatchAnalysis, analyse

METHOD = (
    "With every name resolved to its source, the SQL is the same before and after the change, "
    "except for the changed columns."
)
DIFFERS = "After the change this may give other columns or rows than it did before."


@dataclass(frozen=True)
class Outputs:
    """The names, in lower case, that a query's output loses, and those that it keeps."""

    changed: frozenset[str] = frozenset()
    kept: frozenset[str] = frozenset()

    def __or__(self, other: "Outputs") -> "Outputs":
        return Outputs(self.changed | other.changed, self.kept | other.kept)


class ScriptRefactoring:
    """A SQL text, resolved against the tables as they were when it was written.

    The aim is that of its last statement. The others keep their output.
    """

    def __init__(
        self, text: str, dialects: Sequence[Rules], tables: CarriedTables, aim: Aim
    ) -> None:
        self._text, self._aim = text, aim
        self._statements = read_script(text, dialects, None)
        self._before = [baseline(each, tables) for each in self._statements]
        self.assumes_columns = False
        """Whether a star over a table of unknown columns is taken to give the changed ones."""
        if aim is Aim.DEFINE and self._before and (table := _starred(self._before[-1])):
            assumed = frozenset((table, name) for name in tables.old_names)
            self._before[-1] = baseline(self._statements[-1], tables.knowing(assumed))
            self.assumes_columns = True

    @property
    def obstacle(self) -> Problem | None:
        """Why no proof about it is possible."""
        failures = (each.failure for each in self._statements)
        doubts = (doubt for each in self._before for doubt in each.doubts)
        return next(filter(None, (*failures, *doubts)), None)

    def proposals(self) -> Iterator[tuple[Splice, ...]]:
        """Unproved edits, the tidiest first. Code that has the new names already gets none."""
        offers = [
            RenameEditor(statement, analysis).proposals(aim)
            for statement, analysis, aim in self._parts()
            if not analysis.catalog.applied
        ]
        return (tuple(chain.from_iterable(each)) for each in in_step(offers))

    def prove(self, edited: str) -> Outputs | Problem:
        """How the output's names differ in `edited`, or why more than that may differ."""
        statements = self._statements
        if edited != self._text and statements:
            statements = read_script(edited, [statements[0].rules], None)
        if len(statements) != len(self._statements) or any(e.failure for e in statements):
            return Problem.unknown(FindingKind.UNSUPPORTED, 0, DIFFERS)
        outputs: Outputs | Problem = Outputs()
        for (_, before, aim), statement in zip(self._parts(), statements, strict=True):
            if isinstance(outputs := _compare(before, statement, aim), Problem):
                break
        return outputs

    def _parts(self) -> Iterator[tuple[Statement, PatchAnalysis, Aim]]:
        aims = [Aim.KEEP] * (len(self._before) - 1) + [self._aim]
        return zip(self._statements, self._before, aims, strict=False)


def in_step(offers: Sequence[Iterator[tuple[Splice, ...]]]) -> Iterator[list[tuple[Splice, ...]]]:
    """The first proposal of each, then the second, and so on. One that runs out stays put."""
    current = [next(each, ()) for each in offers]
    yield current
    for later in zip_longest(*offers):
        current = [old if new is None else new for old, new in zip(current, later, strict=True)]
        yield current


def _compare(before: PatchAnalysis, statement: Statement, aim: Aim) -> Outputs | Problem:
    tables = before.catalog
    after = analyse(statement, tables, tables.everything)
    if problem := broken_name(before, after, statement):
        return problem
    differs = Problem.unknown(FindingKind.STAR, statement.tokens[0].start, DIFFERS)
    if after.form != before.form:
        return differs
    changed, kept = set(), set()
    for old, new in zip(_shown(before), _shown(after), strict=True):
        change = tables.old_names.get(old.name.lower())
        if old.name == new.name:
            kept.add(old.name.lower())
            # An earlier edit has adapted the rest, but could not stop a star.
            changed |= {old.label.old_name.lower()} if old.label else set()
        elif change and new.name.lower() == change.new_name.lower():
            changed.add(old.name.lower())
        else:
            return differs
    names = Counter(each.name.lower() for each in _shown(after))
    for new_name in (tables.old_names[each].new_name for each in changed):
        if names[new_name.lower()] > 1:
            reason = f"It has a column {new_name} already."
            return Problem.breaks(FindingKind.CLASH, differs.offset, reason)
    is_missed = {Aim.KEEP: changed, Aim.DEFINE: kept & tables.old_names.keys()}.get(aim)
    return differs if is_missed else Outputs(frozenset(changed), frozenset(kept))


def _shown(analysis: PatchAnalysis) -> list[Column]:
    """The columns whose names a statement's user sees."""
    columns = analysis.result.columns if analysis.result and analysis.outputs else ()
    return [each for each in columns if not each.gone]


def _starred(analysis: PatchAnalysis) -> TableName | None:
    """The one table of unknown columns from which the output can have the changed names."""
    columns = _shown(analysis)
    unknown = [each for each in columns if each.is_unknown]
    if len(unknown) != 1 or any(analysis.is_watched(each.name) for each in columns):
        return None
    [column] = unknown
    if not all(map(column.may_hold, analysis.catalog.old_names)):
        return None
    while not (column.source and column.source.relation.path):
        if not isinstance(column.origin, Passed):
            return None
        column = column.origin.column
    return column.source.relation.path
