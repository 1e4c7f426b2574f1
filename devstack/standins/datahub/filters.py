"""The filter language that the search, graph and timeseries indexes share."""

import operator
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Literal

from pydantic import AliasChoices, BaseModel, Field

FieldValues = Callable[[str], Sequence[str]]
"""Gives a document's values for a field name."""


def _numeric(compare: Callable[[float, float], bool]) -> Callable[[str, str], bool]:
    def test(found: str, wanted: str) -> bool:
        try:
            return compare(float(found), float(wanted))
        except ValueError:
            return False

    return test


_TESTS: dict[str, Callable[[str, str], bool]] = {
    "IEQUAL": lambda found, wanted: found.lower() == wanted.lower(),
    "CONTAIN": lambda found, wanted: wanted.lower() in found.lower(),
    "START_WITH": lambda found, wanted: found.lower().startswith(wanted.lower()),
    "END_WITH": lambda found, wanted: found.lower().endswith(wanted.lower()),
    "GREATER_THAN": _numeric(operator.gt),
    "GREATER_THAN_OR_EQUAL_TO": _numeric(operator.ge),
    "LESS_THAN": _numeric(operator.lt),
    "LESS_THAN_OR_EQUAL_TO": _numeric(operator.le),
}


class Criterion(BaseModel):
    """One condition on a field."""

    field: str
    values: list[str] = []
    negated: bool = False
    condition: Literal[
        "EQUAL",
        "IEQUAL",
        "CONTAIN",
        "START_WITH",
        "END_WITH",
        "GREATER_THAN",
        "GREATER_THAN_OR_EQUAL_TO",
        "LESS_THAN",
        "LESS_THAN_OR_EQUAL_TO",
        "EXISTS",
        "IS_NULL",
    ] = "EQUAL"

    @cached_property
    def wanted(self) -> frozenset[str]:
        """The values, as a set."""
        return frozenset(self.values)

    def accepts(self, values_of: FieldValues) -> bool:
        found = values_of(self.field.removesuffix(".keyword"))
        if self.condition == "EQUAL":
            holds = not self.wanted.isdisjoint(found)
        elif self.condition in ("EXISTS", "IS_NULL"):
            holds = bool(found) == (self.condition == "EXISTS")
        else:
            test = _TESTS[self.condition]
            holds = any(test(each, wanted) for each in found for wanted in self.values)
        return holds != self.negated


class Clause(BaseModel):
    """Criteria that must all hold."""

    criteria: list[Criterion] = Field(validation_alias=AliasChoices("criteria", "and"))


class Filter(BaseModel):
    """Clauses of which any one must hold. Rest.li calls the list `or`; OpenAPI calls it `and`."""

    clauses: list[Clause] = Field(default=[], validation_alias=AliasChoices("and", "or"))

    def accepts(self, values_of: FieldValues) -> bool:
        return not self.clauses or any(
            all(criterion.accepts(values_of) for criterion in clause.criteria)
            for clause in self.clauses
        )

    def pinned_urns(self) -> frozenset[str] | None:
        """The only URNs that can pass, if the filter spells them out."""
        for criterion in self.clauses[0].criteria if len(self.clauses) == 1 else ():
            if (criterion.field, criterion.condition, criterion.negated) == ("urn", "EQUAL", False):
                return criterion.wanted
        return None


def as_text(value: object) -> str:
    """A value as the indexes hold it."""
    return str(value).lower() if isinstance(value, bool) else str(value)
