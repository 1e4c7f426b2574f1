"""Reads LookML into a tree that knows its offsets.

The lkml package keeps no offsets, and its lexer never returns from a lone semicolon.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

MAX_NESTING = 30

_GAP = re.compile(r"(?:[\s\ufeff]|#[^\r\n]*)*+")
_KEY = re.compile(r"(\w+)[ \t]*:")
_ATOM = re.compile(r'"((?:[^"\\]|\\.)*+)"|([^\s{}\[\],:;"#]+)', re.S)
_ENDS_WITH_SEMICOLONS = re.compile(r"sql(_\w+)?|html|expression(_custom_filter)?")


class LookmlSyntaxError(Exception):
    """LookML or its Liquid cannot be read at `offset`."""

    def __init__(self, offset: int, reason: str) -> None:
        super().__init__(reason)
        self.offset = offset


@dataclass(eq=False)
class LookmlNode:
    """`key: value`, `key: [items]` or `key: value { children }`."""

    location: Path
    key: str
    start: int
    value: str = ""
    value_start: int = 0
    items: list[str] = field(default_factory=list)
    children: list["LookmlNode"] = field(default_factory=list)
    body: tuple[int, int] | None = None
    """The span between a block's braces."""

    @property
    def is_sql(self) -> bool:
        return self.key == "sql" or self.key.startswith("sql_")

    def descendants(self) -> Iterator["LookmlNode"]:
        for child in self.children:
            yield child
            yield from child.descendants()


def parse(location: Path, text: str) -> LookmlNode:
    """Parse a file into a root node without a key. Raises LookmlSyntaxError."""
    reader = _Reader(location, text)
    root = LookmlNode(location, "", 0, children=reader.pairs(depth=0))
    if reader.at < len(text):
        raise LookmlSyntaxError(reader.at, "this brace closes nothing")
    return root


class _Reader:
    def __init__(self, location: Path, text: str) -> None:
        self._location = location
        self._text = text
        self.at = 0

    def pairs(self, depth: int) -> list[LookmlNode]:
        if depth > MAX_NESTING:
            raise LookmlSyntaxError(self.at, f"it is nested past the limit of {MAX_NESTING} levels")
        nodes = []
        while self._peek() not in ("", "}"):
            nodes.append(self._pair(depth))
        return nodes

    def _pair(self, depth: int) -> LookmlNode:
        key = self._take(_KEY, "a parameter")
        node = LookmlNode(self._location, key[1], key.start())
        if _ENDS_WITH_SEMICOLONS.fullmatch(node.key):
            end = self._text.find(";;", self.at)
            if end < 0:
                raise LookmlSyntaxError(node.start, f"{node.key} does not end with ;;")
            node.value, node.value_start = self._text[self.at : end], self.at
            self.at = end + 2
        elif self._peek() == "[":
            node.items = self._items()
        else:
            if self._peek() != "{":
                node.value = self._atom()
            if self._peek() == "{":
                self._block(node, depth)
        return node

    def _block(self, node: LookmlNode, depth: int) -> None:
        self.at = start = self.at + 1
        node.children = self.pairs(depth + 1)
        if self._peek() != "}":
            raise LookmlSyntaxError(node.start, f"this {node.key} is never closed")
        node.body = (start, self.at)
        self.at += 1

    def _items(self) -> list[str]:
        self.at += 1
        items = []
        while (character := self._peek()) != "]":
            if character in (",", ":"):
                self.at += 1
            else:
                items.append(self._atom())
        self.at += 1
        return items

    def _atom(self) -> str:
        atom = self._take(_ATOM, "a value")
        return atom[2] or re.sub(r'\\(["\\])', r"\1", atom[1])

    def _take(self, pattern: re.Pattern[str], expected: str) -> re.Match[str]:
        found = pattern.match(self._text, self.at)
        if not found:
            raise LookmlSyntaxError(self.at, f"{expected} was expected here")
        self.at = found.end()
        return found

    def _peek(self) -> str:
        self._take(_GAP, "")
        return self._text[self.at : self.at + 1]
