"""Finds statements, brackets and arguments in SQLMesh's SQL, which no dialect parses as it is."""

import re
from collections.abc import Iterator

from tidegate.code.problems import Unparsable

INERT = r"""--[^\n]*|/\*.*?\*/|'(?:[^'\\]|\\.)*'"""
"""Comments and strings."""
_SIGN = re.compile(rf"""{INERT}|"[^"]*"|\$\$.*?\$\$|(?P<sign>[][(){{}},;])""", re.S)
_GAP = re.compile(r"(?:\s|--[^\n]*|/\*.*?\*/)*+", re.S)


def after_gap(text: str, position: int) -> int:
    """Where code goes on, after any space and comments."""
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def pieces(text: str, span: range, separator: str) -> Iterator[range]:
    """The parts of a span between its separators outside brackets, each from its first code."""
    start, depth = span.start, 0
    ends = []
    for found in _SIGN.finditer(text, span.start, span.stop):
        depth += _nesting(found)
        if found["sign"] == separator and depth <= 0:
            ends.append(found.start())
    for end in (*ends, span.stop):
        if (first := after_gap(text, start)) < end:
            yield range(first, end)
        start = end + 1


def inside(text: str, opener: int) -> range:
    """The span between the bracket at `opener` and its partner. Raises Unparsable."""
    depth = 0
    for found in _SIGN.finditer(text, opener):
        depth += _nesting(found)
        if not depth:
            return range(opener + 1, found.start())
    raise Unparsable(opener, "a bracket is never closed")


def written(text: str, span: range) -> str:
    return text[span.start : span.stop].strip()


def _nesting(found: re.Match[str]) -> int:
    sign = found["sign"] or " "
    return (sign in "([{") - (sign in ")]}")
