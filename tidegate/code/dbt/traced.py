"""Strings that remember, through Jinja's rendering, which parts of a template wrote them."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

MAX_OUTPUT_CHARACTERS = 4_000_000


class LimitExceeded(Exception):
    """Rendering went past a limit, which the message names."""


class Origin(NamedTuple):
    """A span of a file: its text, the inside of a Jinja string, or a whole `{{ expression }}`."""

    kind: Literal["text", "string", "expression"]
    file: str
    start: int
    end: int


class TracedSpan(NamedTuple):
    """A span of a string, and its origin."""

    start: int
    end: int
    origin: Origin


class TracedStr(str):
    """A `str` that carries its origins.

    An operation that is not overridden here works as usual, and forgets them.
    """

    _pieces: tuple[TracedSpan, ...]  # the underscore hides it from templates

    def __new__(cls, text: str, pieces: Iterable[TracedSpan] = ()) -> Self:
        traced = super().__new__(cls, text)
        traced._pieces = tuple(pieces)
        return traced

    def __str__(self) -> str:
        return self

    def __add__(self, other: str) -> str:
        return concatenate([self, other]) if isinstance(other, str) else NotImplemented

    def __radd__(self, other: str) -> str:
        return concatenate([other, self]) if isinstance(other, str) else NotImplemented

    def join(self, parts: Iterable[str], /) -> str:
        return concatenate([each for part in parts for each in (self, part)][1:])

    def lower(self) -> str:
        return self._recased(super().lower())

    def upper(self) -> str:
        return self._recased(super().upper())

    def _recased(self, text: str) -> str:
        return TracedStr(text, self._pieces) if len(text) == len(self) else text


def traced_spans(text: str) -> tuple[TracedSpan, ...]:
    """The origins that a string carries, the inner ones first."""
    return text._pieces if isinstance(text, TracedStr) else ()


def plain(text: str) -> str:
    """The text as an exact `str`, which compiled libraries insist on."""
    return str.__str__(text)


def trace(text: str, origin: Origin) -> TracedStr:
    """Record that `origin` wrote all of the text."""
    return TracedStr(text, [*traced_spans(text), TracedSpan(0, len(text), origin)])


def concatenate(parts: Iterable[str]) -> TracedStr:
    """Join strings and keep their origins."""
    texts: list[str] = []
    pieces: list[TracedSpan] = []
    length = 0
    for part in parts:
        pieces += [
            TracedSpan(length + start, length + end, at) for start, end, at in traced_spans(part)
        ]
        texts.append(part)
        length += len(part)
        check_size(length)
    return TracedStr("".join(texts), pieces)


def check_size(size: int) -> None:
    """Raise LimitExceeded if the output is too long."""
    if size > MAX_OUTPUT_CHARACTERS:
        raise LimitExceeded(f"its output is over the limit of {MAX_OUTPUT_CHARACTERS:,} characters")
