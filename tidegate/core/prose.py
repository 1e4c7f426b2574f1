"""Text with structure and no markup, so that each destination can escape it in its own way."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass

_SHORTEST_BLOCK = 200


@dataclass(frozen=True)
class Code:
    """Inline code, such as a column's name."""

    text: str


@dataclass(frozen=True)
class Link:
    """Text that links to a URL."""

    text: str
    url: str


Inline = str | Code | Link
Line = tuple[Inline, ...]


@dataclass(frozen=True)
class Heading:
    """A section's title."""

    text: str


@dataclass(frozen=True)
class Paragraph:
    """A run of text, code and links."""

    line: Line


@dataclass(frozen=True)
class Bullets:
    """A bulleted list."""

    items: tuple[Line, ...]


@dataclass(frozen=True)
class Listing:
    """A block of preformatted text, such as a diff."""

    text: str


@dataclass(frozen=True)
class Fold:
    """Blocks that are hidden under a title until clicked, where the destination can do that."""

    title: str
    blocks: "Prose"


Block = Heading | Paragraph | Bullets | Listing | Fold
Prose = tuple[Block, ...]


def folded(section: Prose) -> Prose:
    """Fold a section away under the heading that opens it. An empty one stays empty."""
    match section:
        case (Heading(title), *blocks):
            return (Fold(title, unfolded(tuple(blocks))),)
    return section


def unfolded(prose: Prose) -> Prose:
    """Turn each fold into a section, for a place in which everything is read."""
    return tuple(
        part
        for block in prose
        for part in ((Heading(block.title), *block.blocks) if isinstance(block, Fold) else (block,))
    )


def folds_last(prose: Prose) -> Prose:
    """Put all that can be read without a click before the folds."""
    return tuple(sorted(prose, key=lambda block: isinstance(block, Fold)))


def paragraph(*parts: Inline) -> Paragraph:
    """Build a paragraph from its parts."""
    return Paragraph(parts)


def plain_text(line: Line) -> str:
    """A line's words, without their formatting."""
    return "".join(map(_text, line))


def fit(prose: Prose, limit: int, size: Callable[[Prose], int]) -> Prose:
    """Shorten prose until its `size` is within `limit`, with a note wherever something was cut.

    The longest blocks are shortened first, so that a long list does not push out the closing
    paragraphs. Blocks are dropped from the end only when that is not enough.
    """
    if size(prose) <= limit:
        return prose

    def shortened(budget: int) -> Prose:
        return tuple(part for block in prose for part in _shorten(block, budget))

    budgets = range(_SHORTEST_BLOCK, limit + 1)
    if fitting := bisect_right(budgets, limit, key=lambda budget: size(shortened(budget))):
        return shortened(budgets[fitting - 1])

    def opening(count: int) -> Prose:
        kept = (part for block in prose[:count] for part in _shorten(block, _SHORTEST_BLOCK))
        return (*kept, _note(len(prose) - count, "section"))

    fitting = bisect_right(range(len(prose)), limit, key=lambda count: size(opening(count)))
    return opening(fitting - 1) if fitting else ()


def _shorten(block: Block, budget: int) -> Prose:
    match block:
        case Fold(title, blocks):
            return (Fold(title, tuple(part for e in blocks for part in _shorten(e, budget))),)
        case Heading(text) if len(text) > budget:
            return (Heading(text[:budget] + "…"),)
        case Listing(text) if len(text) > budget:
            kept = text[:budget].rpartition("\n")[0] or text[:budget]
            return (Listing(kept), _note(len(text) - len(kept), "character"))
        case Paragraph(line) if _length(line) > budget:
            return (Paragraph(_start(line, budget)), _note(_length(line) - budget, "character"))
        case Bullets(items):
            for count, item in enumerate(items):
                if _length(item) >= budget:
                    rest = len(items) - max(count, 1)
                    first = Bullets(items[:count] or (_start(item, budget),))
                    return (first, _note(rest, "item")) if rest else (first,)
                budget -= _length(item) + 1
    return (block,)


def _start(line: Line, budget: int) -> Line:
    for count, part in enumerate(line):
        if len(_text(part)) > budget:
            cut = _text(part)[:budget]
            return (*line[:count], Code(cut) if isinstance(part, Code) else cut, "…")
        budget -= len(_text(part))
    return line


def _length(line: Line) -> int:
    return sum(len(_text(part)) for part in line)


def _text(part: Inline) -> str:
    return part.text if isinstance(part, Code | Link) else part


def _note(number: int, unit: str) -> Paragraph:
    return paragraph(f"({number:,} more {unit}{'' if number == 1 else 's'} left out for length.)")
