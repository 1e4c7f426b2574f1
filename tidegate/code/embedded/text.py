"""Assembles text in which every character knows where the source writes it."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain, groupby
from typing import NamedTuple

from tidegate.code.source_map import Escape, Slice, SliceKind, SourceMap

# Two private-use characters stand for what is only known at run time.
HOLE = "\ue000"
VALUE = "\ue001"
"""A hole that is certain to be a value, such as a number or a date, and so names no column."""
MAX_VARIANTS = 32
MAX_CHARACTERS = 1_000_000


class TooComplex(Exception):
    """The code is past a limit. The message names it, as a finding's reason."""


class TemplateField(NamedTuple):
    """A field such as `{column}`, through which text enters a template."""

    start: int
    end: int
    quoting: str | None


class Char(NamedTuple):
    """One character of assembled text, and the span of the source that writes it."""

    value: str
    start: int
    end: int
    quoting: str | None = None
    """The literal's prefix and opening quotes; empty in a plain file; None if not editable."""
    kind: SliceKind = "text"
    field: TemplateField | None = None


Chars = tuple[Char, ...]


def text_of(chars: Iterable[Char]) -> str:
    """The characters as a string."""
    return "".join([char.value for char in chars])


def generated(text: str, offset: int) -> Chars:
    """Text that the source does not spell out, and that findings attribute to `offset`."""
    return tuple(Char(value, offset, offset) for value in text)


def verbatim(text: str, start: int = 0, quoting: str = "") -> Chars:
    """Text that the source holds as it is, from `start` on."""
    return tuple(Char(value, at, at + 1, quoting) for at, value in enumerate(text, start))


def in_field(placeholder: Sequence[Char], chars: Chars) -> Chars:
    """Mark `chars` as filling a template's placeholder."""
    field = TemplateField(placeholder[0].start, placeholder[-1].end, placeholder[0].quoting)
    return tuple(char if char.field else char._replace(field=field) for char in chars)


def has_hole(text: str) -> bool:
    """Whether some of the text is only known at run time."""
    return HOLE in text or VALUE in text


def substitute(
    chars: Chars, pattern: re.Pattern[str], fills: Sequence[Sequence[Chars]]
) -> list[Chars]:
    """Every way of putting one of `fills[n]` in place of the pattern's nth match."""
    parts: list[Sequence[Chars]] = []
    position = 0
    for found, options in zip(pattern.finditer(text_of(chars)), fills, strict=True):
        field = chars[found.start() : found.end()]
        parts += ([chars[position : found.start()]], [in_field(field, each) for each in options])
        position = found.end()
    return concatenations([*parts, [chars[position:]]])


def joined(pieces: Sequence[Chars]) -> Chars:
    """The pieces as one text. Raises TooComplex."""
    if sum(map(len, pieces)) > MAX_CHARACTERS:
        raise TooComplex(f"It builds strings past the limit of {MAX_CHARACTERS:,} characters.")
    return tuple(chain.from_iterable(pieces))


def concatenations(parts: Iterable[Sequence[Chars]]) -> list[Chars]:
    """Every way of joining one option of each part; past a limit, only those of `covering`."""
    variants: list[Chars] = [()]
    for options in parts:
        variants = [head + option for head in variants for option in options]
        if len(variants) > MAX_VARIANTS:
            variants = [variants[index] for index in covering(variants)]
        if sum(map(len, variants)) > MAX_CHARACTERS:
            raise TooComplex(f"It builds strings past the limit of {MAX_CHARACTERS:,} characters.")
    return variants


def covering(variants: Sequence[Chars]) -> list[int]:
    """The indexes of a few variants that between them hold every character of all of them."""
    kept = {0, len(variants) - 1}
    seen = {char.start for index in kept for char in variants[index]}
    for index, chars in enumerate(variants):
        if not (starts := {char.start for char in chars}) <= seen:
            kept.add(index)
            seen |= starts
    return sorted(kept)


def source_map_of(chars: Chars) -> SourceMap:
    """Join the characters' origins into a source map."""
    slices = []
    for _, run in groupby(enumerate(chars), _run_key):
        (start, first), *rest = run
        source_end = rest[-1][1].end if rest else first.end
        end = start + 1 + len(rest)
        slices.append(
            Slice(start, end, first.start, source_end, first.kind, _escape(first.quoting))
        )
    start = 0
    for field, inside in groupby(chars, lambda char: char.field):
        end = start + len(list(inside))
        if field:
            slices.append(
                Slice(start, end, field.start, field.end, "field", _escape(field.quoting))
            )
        start = end
    return SourceMap(text_of(chars), slices, seams="cross")


def escaped(text: str, quoting: str) -> str:
    """`text` as it is written inside a Python literal that opens with `quoting`."""
    if "f" in quoting:
        text = text.replace("{", "{{").replace("}", "}}")
    if not quoting or "r" in quoting:
        return text
    quote = quoting[-1]
    text = text.replace("\\", "\\\\")
    if quoting.endswith(quote * 3):
        return text
    return text.replace(quote, "\\" + quote).replace("\n", "\\n").replace("\r", "\\r")


def _escape(quoting: str | None) -> Escape | None:
    return None if quoting is None else partial(escaped, quoting=quoting)


def _run_key(numbered: tuple[int, Char]) -> object:
    """Equal for neighbours that one literal spells one for one. An escape sequence stands alone."""
    index, char = numbered
    return (char.start - index, char.quoting, char.kind) if char.end == char.start + 1 else index
