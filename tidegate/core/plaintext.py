"""What every destination of prose needs: printable text, safe links and a length that fits."""

import re
from bisect import bisect_right
from collections.abc import Callable
from urllib.parse import quote

from tidegate.core.prose import (
    Block,
    Bullets,
    Code,
    Heading,
    Inline,
    Line,
    Link,
    Listing,
    Paragraph,
    Prose,
    paragraph,
)

_LINE_BREAK = re.compile("\r\n|[\r\x0b\x0c\x85\u2028\u2029]")
# Control characters, those that reorder the text on screen, and halves of surrogate pairs.
_UNPRINTABLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_SHORTEST_BLOCK = 200


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", _LINE_BREAK.sub("\n", text))


def one_line(text: str) -> str:
    return re.sub(r"[\n\t]+", " ", printable(text))


def headline(text: str, limit: int) -> str:
    """One line of at most `limit` UTF-16 units, which is how the strictest services count."""
    text = one_line(text).strip()
    units = text.encode("utf-16-le")
    if len(units) <= 2 * limit:
        return text
    return units[: 2 * (limit - 1)].decode("utf-16-le", "ignore") + "…"


def web_address(url: str) -> str:
    """The URL with no character that ends a link in any markup; empty unless it is http(s)."""
    if not re.match(r"https?://[^/\s]", url, re.IGNORECASE):
        return ""
    return quote(one_line(url), safe="%/:?#@&=+,;")


def fit(prose: Prose, limit: int, size: Callable[[Prose], int]) -> Prose:
    """Prose whose `size` is within `limit`, with a note wherever something was cut.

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


def _note(count: int, unit: str) -> Paragraph:
    return paragraph(f"({count:,} more {unit}{'' if count == 1 else 's'} left out for length.)")
