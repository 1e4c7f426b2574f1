"""What an expression may be, as far as can be told without running it, and where texts go."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import libcst as cst

from tidegate.code.embedded.text import (
    HOLE,
    MAX_VARIANTS,
    Chars,
    TooComplex,
    covering,
    generated,
    text_of,
)

MAX_STEPS = 300_000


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
    definition: cst.ClassDef | None = None
    bases: tuple["Namespace", ...] = ()

    def lineage(self) -> tuple[cst.ClassDef, ...]:
        """The definitions of a class and of its bases, as far as they are known."""
        inherited = (each for base in self.bases for each in base.lineage())
        return tuple(dict.fromkeys(filter(None, [self.definition, *inherited])))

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


class Trace:
    """The texts that a module builds, and the calls that it makes to outside code."""

    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.callbacks: set[Function] = set()
        """Functions that code out of sight may call, with any arguments."""
        self._uses: dict[TextUse, None] = {}
        self._unused: dict[Text, None] = {}
        self._steps = 0

    @property
    def uses(self) -> list[TextUse]:
        """Each text that escaped, then each that was built and never used."""
        return [*self._uses, *(TextUse(text, "unused") for text in self._unused)]

    def step(self, cost: int = 1) -> None:
        """Count work, and raise TooComplex past the limit."""
        self._steps += cost
        if self._steps > MAX_STEPS:
            raise TooComplex(f"Following its strings takes more than {MAX_STEPS:,} steps.")

    def build(self, variants: Iterable[Chars]) -> Values:
        """Record new texts, as yet unused."""
        texts = tuple(Text(chars) for chars in variants)
        self.step(sum(len(text.chars) for text in texts) // 50)
        self._unused |= dict.fromkeys(texts)
        return texts

    def consume(self, values: Values, offset: int) -> Sequence[Chars]:
        """Use the values as part of a longer text, and return their characters."""
        variants = []
        for value in values:
            if isinstance(value, Text):
                self._unused.pop(value, None)
                variants.append(value.chars)
            else:
                self.escape((value,))
                variants.append(generated(HOLE, offset))
        return list(dict.fromkeys(variants)) or [generated(HOLE, offset)]

    def escape(
        self, values: Values, role: UseRole = "other", call: Call | None = None, keyword: str = ""
    ) -> None:
        """Record that the values go where the analysis cannot follow them."""
        self.callbacks.update(value for value in values if isinstance(value, Function))
        for text in texts_in(values):
            self.step()
            self._unused.pop(text, None)
            if not is_unknown(text):
                self._uses[TextUse(text, role, call, keyword)] = None
        for value in values:
            for keys, _ in value.entries if isinstance(value, DictValue) else ():
                self.escape(keys, "argument" if call and role == "argument" else "key", call, "{}")


def _truth(value: AnyValue) -> bool | None:
    if isinstance(value, Text):
        return None if len(value.chars) == 1 else bool(value.chars)
    return bool(value.items) if isinstance(value, ListValue) else None
