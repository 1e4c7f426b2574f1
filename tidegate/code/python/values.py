"""What an expression may be, as far as that can be told without running it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import libcst as cst

from tidegate.code.embedded.text import HOLE, MAX_VARIANTS, Chars, covering, generated, text_of


@dataclass(eq=False)
class Text:
    """A string or a number. What is wholly unknown is a text of one hole."""

    chars: Chars
    is_imported: bool = False

    @cached_property
    def string(self) -> str:
        return text_of(self.chars)


@dataclass(eq=False)
class ListValue:
    """A list, a tuple or a set."""

    items: tuple["Values", ...]


@dataclass(eq=False)
class DictValue:
    """A dict, as pairs of possible keys and possible values."""

    entries: tuple[tuple["Values", "Values"], ...]

    def get(self, key: str) -> "Values":
        found = (values for keys, values in reversed(self.entries) if constant(keys) == key)
        return next(found, ())


@dataclass(eq=False)
class Namespace:
    """The variables of a module or a call, or the attributes of a class or an instance."""

    kind: Literal["module", "call", "class", "instance"]
    parent: "Namespace | None" = None
    names: dict[str, "Values"] = field(default_factory=dict)

    def get(self, name: str) -> "Values":
        return self.names.get(name) or (self.parent.get(name) if self.parent else ())


@dataclass(frozen=True)
class Function:
    """A function of the module; a method if it has an `owner`."""

    node: cst.FunctionDef
    closure: Namespace
    owner: Namespace | None = None


AnyValue = Text | ListValue | DictValue | Namespace | Function
Values = tuple[AnyValue, ...]
"""The alternatives: each value that an expression may have."""


@dataclass(eq=False)
class Call:
    """A call of something that the module does not define."""

    node: cst.Call
    name: str
    args: list[Values]
    keywords: dict[str, Values]

    def argument(self, position: int, *names: str) -> Values:
        """What is passed under one of the names, or else at the position."""
        given = (self.keywords[name] for name in names if name in self.keywords)
        return next(given, self.args[position] if position < len(self.args) else ())


UseRole = Literal["argument", "message", "key", "other", "unused"]


@dataclass(frozen=True)
class TextUse:
    """A text that leaves the reach of the analysis, and so must keep its meaning."""

    text: Text
    role: UseRole
    call: Call | None = None
    keyword: str = ""


def unknown(offset: int, hole: str = HOLE) -> Values:
    """A value that is only known at run time, and that enters at `offset`."""
    return (Text(generated(hole, offset)),)


def is_unknown(value: AnyValue) -> bool:
    """Whether nothing at all is known of the value."""
    return isinstance(value, Text) and value.string == HOLE


def constant(values: Values) -> str | None:
    """The text, if that is the only alternative."""
    return values[0].string if len(values) == 1 and isinstance(values[0], Text) else None


def texts_in(values: Values) -> Iterator[Text]:
    """Every text among the values, also inside lists and the values of dicts."""
    pending, seen = list(reversed(values)), set()
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        if isinstance(value, Text):
            yield value
        elif isinstance(value, ListValue):
            pending += [each for item in reversed(value.items) for each in item]
        elif isinstance(value, DictValue):
            pending += [each for _, item in reversed(value.entries) for each in item]


def union(alternatives: Iterable[Values]) -> Values:
    """Merge alternatives.

    Past a limit, only enough alternatives are kept for each literal to be in one of them.
    """
    values = tuple(dict.fromkeys(value for values in alternatives for value in values))
    if len(values) <= MAX_VARIANTS:
        return values
    spelt = [tuple(char for text in texts_in((value,)) for char in text.chars) for value in values]
    kept = set(covering(spelt))
    return tuple(
        v for i, v in enumerate(values) if i in kept or isinstance(v, Namespace | Function)
    )


def narrowed(values: Values, truth: bool) -> Values:
    """The alternatives with which `if value:` can go that way."""
    return tuple(value for value in values if _truth(value) in (truth, None)) or values


def _truth(value: AnyValue) -> bool | None:
    if isinstance(value, Text):
        return None if len(value.chars) == 1 else bool(value.chars)
    return bool(value.items) if isinstance(value, ListValue) else None
