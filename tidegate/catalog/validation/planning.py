"""Which measures a change calls for. One that cannot be taken is a check already."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from tidegate.catalog.impact.model import Check
from tidegate.catalog.model import Column
from tidegate.catalog.validation.measures import (
    Counts,
    Measure,
    RoundTrip,
    Shift,
    Strays,
    Succession,
    inconclusive,
)
from tidegate.catalog.validation.probes import Probes
from tidegate.catalog.validation.relations import Operand, Relation, read_type
from tidegate.core.changes import Change, Redefine, Rename, Retype

Step = Measure | Check


def steps_for(
    relation: Relation,
    columns: Sequence[Column],
    changes: Sequence[Change],
    probes: Probes,
    tolerance: float,
) -> list[Step]:
    planner = _Planner(relation, {column.name.casefold() for column in columns}, tolerance)
    steps = [step for change in changes for step in planner.of_change(change, probes)]
    steps += (planner.shift(each.column, each.candidate) for each in probes.comparisons)
    steps += (planner.strays(each.column, each.values) for each in probes.vocabularies)
    return list({step.name: step for step in reversed(steps)}.values())[::-1]


def successions(relation: Relation, renames: Sequence[Rename], tolerance: float) -> list[Step]:
    return [
        Succession(f"rename of {rename.column} to {rename.new_name}", old, new, tolerance)
        for rename in renames
        if (old := relation.column(rename.column))
        and (new := relation.column(rename.new_name))
        and old != new
    ]


@dataclass(frozen=True)
class _Planner:
    relation: Relation
    catalogued: set[str]
    tolerance: float

    def of_change(self, change: Change, probes: Probes) -> Iterator[Step]:
        name = change.column
        yield self._on(f"counts of {name}", Counts, name)
        compared = {each.column.casefold() for each in probes.comparisons}
        match change:
            case Retype():
                yield from self._casts(change)
            case Rename() if self.relation.column(change.new_name):
                yield self.shift(name, change.new_name, is_copy=True)
            case Redefine() if name.casefold() not in compared:
                reason = f"no column holds the new values; name one with --compare {name}:CANDIDATE"
                yield inconclusive(f"shift of {name}", reason)

    def shift(self, column: str, successor: str, *, is_copy: bool = False) -> Step:
        def measure(name: str, old: Operand, new: Operand) -> Step:
            if old == new:
                return inconclusive(name, "a column is compared with itself")
            return Shift(name, old, new, self.tolerance, is_copy)

        return self._on(f"shift of {column} to {successor}", measure, column, successor)

    def strays(self, column: str, vocabulary: tuple[str, ...]) -> Step:
        def measure(name: str, operand: Operand) -> Step:
            return Strays(name, operand, vocabulary)

        return self._on(f"vocabulary of {column}", measure, column)

    def _casts(self, retype: Retype) -> Iterator[Step]:
        name, old = f"cast of {retype.column}", self.relation.column(retype.column)
        new_type = read_type(retype.new_type, self.relation.dialect)
        if old is None:
            yield self._absent(name, retype.column)
        elif old.type is None or new_type is None:
            which = "new" if old.type else "present"
            yield inconclusive(name, f"the {which} type is not built into {self.relation.dialect}")
        else:
            new = self.relation.cast(old, new_type)
            yield RoundTrip(name, old, new, self.relation.cast(new, old.type))
            if old.is_number and new.is_number:
                yield Shift(f"shift of {retype.column}", old, new, self.tolerance)

    def _on(self, name: str, measure: Callable[..., Step], *columns: str) -> Step:
        operands = [self.relation.column(column) for column in columns]
        if None in operands:
            return self._absent(name, columns[operands.index(None)])
        return measure(name, *operands)

    def _absent(self, name: str, column: str) -> Check:
        aside = ", though DataHub lists it" if column.casefold() in self.catalogued else ""
        return inconclusive(name, f"the warehouse has no top-level column {column}{aside}")
