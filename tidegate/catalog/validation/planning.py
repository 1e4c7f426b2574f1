"""Chooses the measures that a change calls for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.catalog.model import Column
from tidegate.catalog.validation.measures import (
    CastMeasure,
    CountMeasure,
    Measure,
    RenameMeasure,
    ShiftMeasure,
    VocabularyMeasure,
    inconclusive,
)
from tidegate.catalog.validation.probes import Probes
from tidegate.catalog.validation.relations import Operand, WarehouseTable, read_type
from tidegate.core.changes import Change, Redefine, Rename, Retype

ValidationStep = Measure | ValidationCheck
"""A measure to take or, where it cannot be taken, the check that says why."""


def steps_for(
    relation: WarehouseTable,
    columns: Sequence[Column],
    changes: Sequence[Change],
    probes: Probes,
    tolerance: float,
) -> list[ValidationStep]:
    """Return the steps that validate these changes and probes, one of each name."""
    planner = _Planner(relation, {column.name.casefold() for column in columns}, tolerance)
    steps = [step for change in changes for step in planner.of_change(change, probes)]
    steps += (planner.shift(each.column, each.candidate) for each in probes.comparisons)
    steps += (planner.vocabulary(each.column, each.values) for each in probes.vocabularies)
    return list({step.name: step for step in reversed(steps)}.values())[::-1]


def rename_steps(
    relation: WarehouseTable, renames: Sequence[Rename], tolerance: float
) -> list[ValidationStep]:
    """Return a step for each rename whose old and new columns are both in the table."""
    return [
        RenameMeasure(f"rename of {rename.column} to {rename.new_name}", old, new, tolerance)
        for rename in renames
        if (old := relation.column(rename.column))
        and (new := relation.column(rename.new_name))
        and old != new
    ]


@dataclass(frozen=True)
class _Planner:
    relation: WarehouseTable
    catalogued: set[str]
    tolerance: float

    def of_change(self, change: Change, probes: Probes) -> Iterator[ValidationStep]:
        name = change.column
        yield self._on(f"counts of {name}", CountMeasure, name)
        compared = {each.column.casefold() for each in probes.comparisons}
        match change:
            case Retype():
                yield from self._casts(change)
            case Rename() if self.relation.column(change.new_name):
                yield self.shift(name, change.new_name, is_copy=True)
            case Redefine() if name.casefold() not in compared:
                reason = f"no column holds the new values; name one with --compare {name}:CANDIDATE"
                yield inconclusive(f"shift of {name}", reason)

    def shift(self, column: str, successor: str, *, is_copy: bool = False) -> ValidationStep:
        def measure(name: str, old: Operand, new: Operand) -> ValidationStep:
            if old == new:
                return inconclusive(name, "a column is compared with itself")
            return ShiftMeasure(name, old, new, self.tolerance, is_copy)

        return self._on(f"shift of {column} to {successor}", measure, column, successor)

    def vocabulary(self, column: str, vocabulary: tuple[str, ...]) -> ValidationStep:
        def measure(name: str, operand: Operand) -> ValidationStep:
            return VocabularyMeasure(name, operand, vocabulary)

        return self._on(f"vocabulary of {column}", measure, column)

    def _casts(self, retype: Retype) -> Iterator[ValidationStep]:
        name, old = f"cast of {retype.column}", self.relation.column(retype.column)
        new_type = read_type(retype.new_type, self.relation.dialect)
        if old is None:
            yield self._absent(name, retype.column)
        elif old.type is None or new_type is None:
            which = "new" if old.type else "present"
            yield inconclusive(name, f"the {which} type is not built into {self.relation.dialect}")
        else:
            new = self.relation.cast(old, new_type)
            yield CastMeasure(name, old, new, self.relation.cast(new, old.type))
            if old.is_number and new.is_number:
                yield ShiftMeasure(f"shift of {retype.column}", old, new, self.tolerance)

    def _on(
        self, name: str, measure: Callable[..., ValidationStep], *columns: str
    ) -> ValidationStep:
        operands = [self.relation.column(column) for column in columns]
        if None in operands:
            return self._absent(name, columns[operands.index(None)])
        return measure(name, *operands)

    def _absent(self, name: str, column: str) -> ValidationCheck:
        aside = ", though DataHub lists it" if column.casefold() in self.catalogued else ""
        return inconclusive(name, f"the warehouse has no top-level column {column}{aside}")
