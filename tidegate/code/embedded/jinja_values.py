"""Works out what a Jinja expression gives, as far as the template's own constants say."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, nodes

from tidegate.code.embedded.jinja_syntax import Tag
from tidegate.code.embedded.text import (
    HOLE,
    MAX_CHARACTERS,
    VALUE,
    Chars,
    TooComplex,
    generated,
    has_hole,
    joined,
    text_of,
)

UNKNOWN: Any = object()
"""What only a real run has. Other values are `Chars`, numbers, None, lists and dicts."""
NUMBER: Any = object()
"""An unknown value that is certain to be a number or a date."""

_PARSER = Environment(extensions=["jinja2.ext.do"])
_ARITHMETIC = (nodes.Sub, nodes.Div, nodes.FloorDiv, nodes.Pow, nodes.Neg)
_GIVES_A_NUMBER = ("int", "float", "length", "count", "round", "abs")
_KEEPS_ITS_VALUE = ("safe", "string", "list", "indent", "trim")
_CASES = {"upper": str.upper, "lower": str.lower}
_METHODS = ("items", "values", *_CASES)
_LONGEST_CODE = 20_000


@lru_cache(maxsize=4096)
def parse_tag(tag: str) -> Any:
    """The node of a tag, given with its end tag if it needs one. None if it is not valid."""
    try:
        return _PARSER.parse(tag).body[0] if len(tag) <= _LONGEST_CODE else None
    except (TemplateSyntaxError, RecursionError):
        return None


def parse_expression(code: str) -> Any:
    """The node of an expression; None if it is not valid."""
    output = parse_tag(f"{{{{ {code} }}}}")
    return output.nodes[0] if output else None


@dataclass(frozen=True)
class OneOf:
    """A value that each run has one of."""

    name: str
    options: tuple[Chars, ...]


@dataclass
class Evaluator:
    """Evaluates the expressions of one tag."""

    tag: Tag
    names: Mapping[str, Any]
    choose: Callable[[str, int], int]
    """Settles an open question that has this many answers."""
    trusts_constants: bool
    """If not, a condition stays open whatever its constants say, since people edit switches."""

    def value(self, node: Any) -> Any:
        """What the expression gives."""
        value = self._value(node)
        if isinstance(value, tuple | list) and len(value) > MAX_CHARACTERS:
            raise TooComplex(f"It builds values past the limit of {MAX_CHARACTERS:,} items.")
        if isinstance(value, OneOf):
            return value.options[self.choose(value.name, len(value.options))]
        return value

    def text(self, value: Any) -> Chars:
        """A value as the template prints it."""
        if isinstance(value, tuple):
            return value
        if isinstance(value, int | float) or value is NUMBER:
            return generated(VALUE if value is NUMBER else str(value), self.tag.start)
        return generated(HOLE, self.tag.start)

    def is_true(self, node: Any) -> bool:
        """Whether a condition holds in this run. The same question always gets the same answer."""
        match node:
            case nodes.Not():
                return not self.is_true(node.node)
            case nodes.And():
                return self.is_true(node.left) and self.is_true(node.right)
            case nodes.Or():
                return self.is_true(node.left) or self.is_true(node.right)
            case nodes.Compare(ops=[nodes.Operand(op="ne", expr=right)]):
                return not self.is_true(nodes.Compare(node.expr, [nodes.Operand("eq", right)]))
        known = _plain(self.value(node)) if self.trusts_constants else UNKNOWN
        if known is not UNKNOWN:
            return bool(known)
        return self.choose(repr(node) if node else self.tag.code, 2) == 0

    def _value(self, node: Any) -> Any:
        match node:
            case nodes.Const(value=str(text)):
                return generated(text, self.tag.start)
            case nodes.Const():
                return node.value
            case nodes.Name():
                return self.names.get(node.name, UNKNOWN)
            case nodes.List() | nodes.Tuple():
                return [self.value(item) for item in node.items]
            case nodes.Dict():
                return {_key(self.value(each.key)): self.value(each.value) for each in node.items}
            case nodes.Getattr():
                return _member(self.value(node.node), node.attr)
            case nodes.Getitem():
                return _member(self.value(node.node), _key(self.value(node.arg)))
        return self._operation(node)

    def _operation(self, node: Any) -> Any:
        match node:
            case nodes.CondExpr():
                chosen = node.expr1 if self.is_true(node.test) else node.expr2
                return self.value(chosen) if chosen else ()
            case nodes.Concat():
                return joined([self.text(self.value(each)) for each in node.nodes])
            case nodes.Add():
                return self._sum(self.value(node.left), self.value(node.right))
            case nodes.Compare(ops=[operand]):
                return _compared(operand.op, self.value(node.expr), self.value(operand.expr))
            case nodes.Filter():
                return self._method(self.value(node.node), node.name, node)
            case nodes.Call(node=nodes.Getattr(node=owner, attr=name)) if name in _METHODS:
                return self._method(self.value(owner), name, node)
            case nodes.Call():
                return self._call(node)
        return NUMBER if isinstance(node, _ARITHMETIC) else UNKNOWN

    def _sum(self, left: Any, right: Any) -> Any:
        if isinstance(left, tuple) or isinstance(right, tuple):
            return self.text(left) + self.text(right)
        if isinstance(left, list) and isinstance(right, list):
            return left + right
        return NUMBER if isinstance(left, int) or isinstance(right, int) else UNKNOWN

    def _method(self, value: Any, name: str, call: Any) -> Any:
        if name in _GIVES_A_NUMBER:
            return NUMBER
        if name in _KEEPS_ITS_VALUE:
            return value
        if name in _CASES and isinstance(value, tuple):
            return generated(_CASES[name](text_of(value)), self.tag.start)
        if name == "join" and isinstance(value, list) and len(call.args) == 1:
            between = self.text(self.value(call.args[0]))
            pieces = [piece for item in value for piece in (between, self.text(item))]
            return joined(pieces[1:])
        if name == "items" and isinstance(value, dict):
            return [[generated(str(key), self.tag.start), item] for key, item in value.items()]
        return list(value.values()) if name == "values" and isinstance(value, dict) else UNKNOWN

    def _call(self, node: Any) -> Any:
        if isinstance(node.node, nodes.Name) and node.node.name == "range":
            return [NUMBER, NUMBER]
        macro = self.value(node.node)
        if not callable(macro) or node.dyn_args or node.dyn_kwargs:
            return UNKNOWN
        keywords = {each.key: self.value(each.value) for each in node.kwargs}
        return macro([self.value(each) for each in node.args], keywords)


def _key(value: Any) -> Any:
    key = _plain(value)
    return UNKNOWN if isinstance(key, list | dict) else key


def _plain(value: Any) -> Any:
    """A value as Python has it, or UNKNOWN if any part of it is."""
    if isinstance(value, tuple):
        return UNKNOWN if has_hole(text := text_of(value)) else text
    if isinstance(value, list):
        items = [_plain(item) for item in value]
        return UNKNOWN if UNKNOWN in items else items
    return UNKNOWN if value is NUMBER else value


def _member(owner: Any, key: Any) -> Any:
    if isinstance(owner, list) and isinstance(key, int) and 0 <= key < len(owner):
        return owner[key]
    return owner.get(key, UNKNOWN) if isinstance(owner, dict) and key is not UNKNOWN else UNKNOWN


def _compared(operator: str, left: Any, right: Any) -> Any:
    left, right = _plain(left), _plain(right)
    if left is UNKNOWN or right is UNKNOWN:
        return UNKNOWN
    if operator in ("in", "notin") and isinstance(right, list):
        return (left in right) == (operator == "in")
    return left == right if operator == "eq" else UNKNOWN
