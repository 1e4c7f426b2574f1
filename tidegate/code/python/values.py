"""What an expression may be, as far as that can be told without running it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import libcst as cst

from tidegate.code.embedded.text import HOLE, MAX_VARIANTS, Chars, covering, fixed, spell


@dataclass(eq=False)
class Text:
    """A string or a number. What is wholly unknown is a text of one hole."""

    chars: Chars
    is_imported: bool = False

    @cached_property
    def string(self) -> str:
        return spell(self.chars)


@dataclass(eq=False)
class Items:
    items: tuple["Values", ...]


@dataclass(eq=False)
class Entries:
    entries: tuple[tuple["Values", "Values"], ...]

    def get(self, key: str) -> "Values":
        found = (values for keys, values in reversed(self.entries) if constant(keys) == key)
        return next(found, ())


@dataclass(eq=False)
class Scope:
    """The variables of a module or a call, or the attributes of a class or an instance."""

    kind: Literal["module", "call", "class", "instance"]
    parent: "Scope | None" = None
    names: dict[str, "Values"] = field(default_factory=dict)

    def get(self, name: str) -> "Values":
        return self.names.get(name) or (self.parent.get(name) if self.parent else ())


@dataclass(frozen=True)
class Function:
    node: cst.FunctionDef
    closure: Scope
    owner: Scope | None = None


Value = Text | Items | Entries | Scope | Function
Values = tuple[Value, ...]
"""The alternatives."""


@dataclass(eq=False)
class Call:
    """A call of something that the module does not define."""

    node: cst.Call
    name: str
    args: list[Values]
    keywords: dict[str, Values]

    def argument(self, position: int, *names: str) -> Values:
        given = (self.keywords[name] for name in names if name in self.keywords)
        return next(given, self.args[position] if position < len(self.args) else ())


@dataclass(frozen=True)
class Use:
    """A text that leaves the reach of the analysis, and so must keep its meaning."""

    text: Text
    role: Literal["argument", "message", "key", "other", "unused"]
    call: Call | None = None
    keyword: str = ""


def unknown(offset: int, hole: str = HOLE) -> Values:
    return (Text(fixed(hole, offset)),)


def is_unknown(value: Value) -> bool:
    return isinstance(value, Text) and value.string == HOLE


def constant(values: Values) -> str | None:
    return values[0].string if len(values) == 1 and isinstance(values[0], Text) else None


def texts_in(values: Values) -> Iterator[Text]:
    pending, seen = list(reversed(values)), set()
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        if isinstance(value, Text):
            yield value
        elif isinstance(value, Items):
            pending += [each for item in reversed(value.items) for each in item]
        elif isinstance(value, Entries):
            pending += [each for _, item in reversed(value.entries) for each in item]


def union(alternatives: Iterable[Values]) -> Values:
    """Past a limit, only enough alternatives are kept for each literal to be in one of them."""
    values = tuple(dict.fromkeys(value for values in alternatives for value in values))
    if len(values) <= MAX_VARIANTS:
        return values
    spelt = [tuple(char for text in texts_in((value,)) for char in text.chars) for value in values]
    kept = set(covering(spelt))
    return tuple(v for i, v in enumerate(values) if i in kept or isinstance(v, Scope | Function))


def narrowed(values: Values, truth: bool) -> Values:
    """The alternatives with which `if value:` can go that way."""
    return tuple(value for value in values if _truth(value) in (truth, None)) or values


def _truth(value: Value) -> bool | None:
    if isinstance(value, Text):
        return None if len(value.chars) == 1 else bool(value.chars)
    return bool(value.items) if isinstance(value, Items) else None
