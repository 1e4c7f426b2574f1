"""Tells which of a template's conditions another run may answer otherwise, and settles them."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from jinja2 import nodes

# What differs from one run of dbt to the next.
_RUN_SETTINGS = frozenset({"var", "env_var", "target", "flags"})
# These are steered, or fixed, where they are defined.
_DECIDED_ELSEWHERE = frozenset({"is_incremental", "should_full_refresh", "execute", "loop"})
_ALTERING = frozenset({"append", "extend", "insert", "update", "pop", "remove", "setdefault"})
_TARGET_TYPE = nodes.Getattr(nodes.Name("target", "load"), "type", "load")
_ADAPTER_TYPE = nodes.Getattr(nodes.Name("adapter", "load"), "type", "load")
_ADAPTER = repr(_TARGET_TYPE)


class Condition(NamedTuple):
    """A question with no `and`, `or` or `not` in it. Equal ones are answered alike."""

    subject: str
    values: frozenset[object] | None = None
    """If it asks whether a setting is one of some literals: those."""
    variable: str = ""
    """If it asks whether a `var` or `env_var` is set or true: its name."""


INCREMENTAL = Condition("is_incremental()")


class Basis(Enum):
    """What the answer to a condition depends on."""

    RUN = auto()
    LITERALS = auto()
    """It is the same in every run, until somebody edits the template."""
    DATA = auto()
    """Arguments or a loop's items: it is open only while one of them is unknown."""


class Question(NamedTuple):
    """A condition as one place in a template asks it."""

    condition: Condition
    is_negated: bool
    basis: Basis
    in_macro: bool


@dataclass
class Decisions:
    """The answers that one rendering was told to give, and those that it gave."""

    forced: Mapping[Condition, bool] = field(default_factory=dict)
    adapters: frozenset[str] = frozenset()
    """The values that `target.type` can have; empty if that is unknown."""
    conditions: dict[Condition, bool] = field(default_factory=dict)
    fixed: set[Condition] = field(default_factory=set)
    """Those of the conditions that every real run answers in the same way."""

    @property
    def open(self) -> dict[Condition, bool]:
        """The answers that another real run may give otherwise."""
        return {each: answer for each, answer in self.conditions.items() if each not in self.fixed}

    def answer(self, question: Question, natural: bool) -> bool:
        """Answer a template's question, so that no two answers contradict each other."""
        condition = question.condition
        by_adapter = condition.subject == _ADAPTER and self._rules_out_one_answer(condition)
        if by_adapter and question.in_macro:
            return natural
        if (implied := self._implied(condition)) is not None:
            return implied
        if condition not in self.forced and self.assumed(condition.variable) is not None:
            return natural  # the variable has the assumed value already
        if by_adapter or question.basis is Basis.LITERALS:
            self.fixed.add(condition)
        return self.decide(condition, natural)

    def decide(self, condition: Condition, natural: bool) -> bool:
        """Settle an open condition: as forced, or else as it naturally comes out."""
        outcome = self.forced.get(condition, natural)
        self.conditions.setdefault(condition, outcome)
        return outcome

    def assumed(self, variable: str) -> bool | None:
        """Whether a `var` or `env_var` is forced to be set; None if it is left as it is."""
        forced = self.forced.items() if variable else ()
        return next((outcome for each, outcome in forced if each.variable == variable), None)

    def _rules_out_one_answer(self, condition: Condition) -> bool:
        if not self.adapters or condition.values is None:
            return False
        return self.adapters <= condition.values or condition.values.isdisjoint(self.adapters)

    def _implied(self, asked: Condition) -> bool | None:
        """The answer that follows from the earlier ones about the same setting, if any does."""
        if asked.values is None:
            return None
        allowed: frozenset[object] | None = None
        excluded: frozenset[object] = frozenset()
        for earlier, outcome in self.conditions.items():
            if earlier.subject == asked.subject and earlier.values is not None:
                if not outcome:
                    excluded |= earlier.values
                else:
                    allowed = earlier.values if allowed is None else allowed & earlier.values
        possible = asked.values - excluded
        if not possible or (allowed is not None and allowed.isdisjoint(possible)):
            return False
        return True if allowed is not None and allowed - excluded <= possible else None


class Questions:
    """Reads the conditions of one template, in the light of what its names are set to."""

    def __init__(self, tree: nodes.Template) -> None:
        stored = Counter(each.name for each in tree.find_all(nodes.Name) if each.ctx != "load")
        macros = (each for each in tree.body if isinstance(each, nodes.Macro))
        parameters = {each.name for macro in macros for each in macro.args}
        self._settings = _RUN_SETTINGS - parameters
        self._aliases: dict[str, nodes.Node] = {}
        self._literals: set[str] = set()
        if not stored:
            return
        altered = set(_altered_names(tree))
        for assignment in tree.find_all(nodes.Assign):
            name = assignment.target.name if isinstance(assignment.target, nodes.Name) else ""
            if stored[name] != 1 or name in altered:
                continue
            if self.is_setting(assignment.node):
                # A copy, since hooks are about to be put into the tree.
                self._aliases[name] = _copy(self._subject(assignment.node))
            elif _names_in(assignment.node) <= self._literals and assignment in tree.body:
                self._literals.add(name)

    def is_setting(self, value: nodes.Node) -> bool:
        """Whether an expression is made of the run's settings and of literals alone."""
        names = _names_in(value)
        return bool(names) and names <= self._settings | self._aliases.keys()

    def read(self, test: nodes.Node, *, in_macro: bool, varying: set[str]) -> Question | None:
        """The question that a test asks; None if it is answered elsewhere.

        `varying` holds the names that the loops around it set.
        """
        names = _names_in(test)
        if names and names <= _DECIDED_ELSEWHERE:
            return None
        basis = Basis.RUN
        if not self.is_setting(test) and names.isdisjoint(self._settings):
            if in_macro or names & varying:
                basis = Basis.RUN if _asks_for_adapter(test) else Basis.DATA
            elif names <= self._literals:
                basis = Basis.LITERALS
        return Question(*self._condition(test), basis, in_macro)

    def _condition(self, test: nodes.Node) -> tuple[Condition, bool]:
        """`a == b` and `a != b` are one condition, and so are `a`, `a == true` and `a == false`."""
        subject, values, is_negated = _comparison(self._subject(test))
        subject = self._subject(subject)
        if values is not None and _is_adapter(subject):
            return Condition(_ADAPTER, values), is_negated
        if not self.is_setting(subject):
            return Condition(repr((subject, sorted(map(repr, values or ()))))), is_negated
        if values and len(values) == 1 and isinstance(flag := next(iter(values)), bool):
            return Condition(repr(subject), None, _variable(subject)), is_negated == flag
        if values and values <= {None, ""}:
            return Condition(
                repr((subject, sorted(map(repr, values)))), None, _variable(subject)
            ), not is_negated
        variable = _variable(subject) if values is None else ""
        return Condition(repr(subject), values, variable), is_negated

    def _subject(self, value: nodes.Node) -> nodes.Node:
        if isinstance(value, nodes.Filter) and value.name == "as_bool" and value.node:
            return self._subject(value.node)
        return self._aliases.get(value.name, value) if isinstance(value, nodes.Name) else value


def _comparison(test: nodes.Node) -> tuple[nodes.Node, frozenset[object] | None, bool]:
    """What a test looks at, the literals that it compares that with, and whether it is negated."""
    if isinstance(test, nodes.Test) and test.name == "none":
        return test.node, frozenset({None}), False
    if not isinstance(test, nodes.Compare) or len(test.ops) != 1:
        return test, None, False
    operator, other = test.ops[0].op, test.ops[0].expr
    is_negated = operator in ("ne", "notin")
    if operator in ("eq", "ne") and isinstance(other, nodes.Const):
        return test.expr, frozenset({other.value}), is_negated
    if operator in ("in", "notin") and isinstance(other, nodes.List | nodes.Tuple):
        literals = [each.value for each in other.items if isinstance(each, nodes.Const)]
        if literals and len(literals) == len(other.items):
            return test.expr, frozenset(literals), is_negated
    positive = {"ne": "eq", "notin": "in"}.get(operator, operator)
    return nodes.Compare(test.expr, [nodes.Operand(positive, other)]), None, is_negated


def _asks_for_adapter(test: nodes.Node) -> bool:
    subject, values, _ = _comparison(test)
    return values is not None and _is_adapter(subject)


def _is_adapter(value: nodes.Node | None) -> bool:
    if isinstance(value, nodes.Filter) and value.name == "lower":
        return _is_adapter(value.node)
    return value == _TARGET_TYPE or (isinstance(value, nodes.Call) and value.node == _ADAPTER_TYPE)


def _variable(value: nodes.Node) -> str:
    """The name in a call such as `var('name', default)`; empty for anything else."""
    match value:
        case nodes.Call(node=nodes.Name(name="var" | "env_var"), args=[nodes.Const() as name, *_]):
            return str(name.value)
    return ""


def _copy(value: Any) -> Any:
    if isinstance(value, nodes.Node):
        return type(value)(*(_copy(part) for _, part in value.iter_fields()))
    return [*map(_copy, value)] if isinstance(value, list) else value


def _names_in(value: nodes.Node) -> set[str]:
    return {each.name for each in nodes.Tuple([value], "load").find_all(nodes.Name)}


def _altered_names(tree: nodes.Template) -> Iterator[str]:
    """The names of lists and dicts that are changed in place, or handed to a statement that may."""
    for node in tree.find_all((nodes.Getattr, nodes.ExprStmt)):
        if not isinstance(node, nodes.Getattr) or node.attr in _ALTERING:
            yield from _names_in(node)
