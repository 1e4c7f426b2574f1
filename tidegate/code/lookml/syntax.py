"""Reads LookML into a tree that knows its offsets, and renders a parameter's Liquid into SQL.

The lkml package keeps no offsets, and its lexer never returns from a lone semicolon.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tidegate.code.problems import Unparsable
from tidegate.code.source_map import Slice, SourceMap

MAX_NESTING = 30

_GAP = re.compile(r"(?:[\s\ufeff]|#[^\r\n]*)*+")
_KEY = re.compile(r"(\w+)[ \t]*:")
_ATOM = re.compile(r'"((?:[^"\\]|\\.)*+)"|([^\s{}\[\],:;"#]+)', re.S)
_ENDS_WITH_SEMICOLONS = re.compile(r"sql(_\w+)?|html|expression(_custom_filter)?")
MAX_RENDERINGS = 128
TABLE = "looker_table"
"""Stands for `${TABLE}`."""
UNKNOWN = "looker_unknown"
"""Stands for text that is only known when a query runs."""

_TAG = re.compile(
    r"\{%-?\s*comment\s*-?%\}.*?\{%-?\s*endcomment\s*-?%\}"
    r"|\{%-?\s*(?P<word>\w*).*?%\}|\{\{.*?\}\}|[$@]\{[^{}]*\}"
    r"|(?P<mode>--\s*if\s+(?:prod|dev)\s*--(?:(?!--\s*if\b)[^\r\n])*)|(?P<unclosed>\{%|\{\{)",
    re.S,
)
_MODE = re.compile(r"--\s*if\s+(prod|dev)\s*--")
_OPENS = ("if", "unless", "case")
_CONTINUES = ("elsif", "else", "when")
_CLOSES = ("endif", "endunless", "endcase")
_SILENT = ("assign", "for", "endfor", "break", "continue", "raw", "endraw")
_FIXED = {
    "condition": "(",
    "endcondition": "\n is null)",
    "incrementcondition": "(",
    "endincrementcondition": "\n is null)",
    "date_start": "current_date",
    "date_end": "current_date",
    **dict.fromkeys(_SILENT, ""),
}
Substitute = Callable[[str], str]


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
    """Parse a file into a root node without a key. Raises Unparsable."""
    reader = _Reader(location, text)
    root = LookmlNode(location, "", 0, children=reader.pairs(depth=0))
    if reader.at < len(text):
        raise Unparsable(reader.at, "this brace closes nothing")
    return root


class _Reader:
    def __init__(self, location: Path, text: str) -> None:
        self._location = location
        self._text = text
        self.at = 0

    def pairs(self, depth: int) -> list[LookmlNode]:
        if depth > MAX_NESTING:
            raise Unparsable(self.at, f"it is nested past the limit of {MAX_NESTING} levels")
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
                raise Unparsable(node.start, f"{node.key} does not end with ;;")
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
            raise Unparsable(node.start, f"this {node.key} is never closed")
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
            raise Unparsable(self.at, f"{expected} was expected here")
        self.at = found.end()
        return found

    def _peek(self) -> str:
        self._take(_GAP, "")
        return self._text[self.at : self.at + 1]


@dataclass(frozen=True)
class _Piece:
    """A span of the parameter, and the text that it gives."""

    start: int
    end: int
    text: str
    is_verbatim: bool = True


@dataclass
class _Branching:
    """A Liquid `if`, `unless` or `case`, or a line for one of Looker's modes."""

    condition: list[str]
    """Its tags. Branchings that ask the same thing go the same way."""
    branches: list[list["_Piece | _Branching"]] = field(default_factory=lambda: [[]])


def render(text: str, substitute: Substitute) -> list[SourceMap]:
    """Render each way through the Liquid branches. `substitute` fills `${…}` and `@{…}`."""
    return [_source_map(pieces) for _, pieces in _paths(_read(text, substitute), [({}, [])])]


def _source_map(pieces: list[_Piece]) -> SourceMap:
    slices, end = [], 0
    for piece in pieces:
        start, end = end, end + len(piece.text)
        # `${TABLE}` is the one tag that an edit may replace, since `_escaped` writes it again.
        is_text = piece.is_verbatim or piece.text == TABLE
        slices.append(
            Slice(start, end, piece.start, piece.end, "text" if is_text else "tag", _escaped)
        )
    return SourceMap("".join(piece.text for piece in pieces), slices, seams="left")


def _escaped(sql: str) -> str:
    return sql.replace(TABLE, "${TABLE}")


def _read(text: str, substitute: Substitute) -> list[_Piece | _Branching]:
    top = _Branching([])
    open_branchings = [top]
    position = 0
    while tag := _TAG.search(text, position):
        current, word = open_branchings[-1], tag["word"]
        parts = current.branches[-1]
        parts.append(_Piece(position, tag.start(), text[position : tag.start()]))
        position = tag.end()
        if tag["unclosed"] or word == "comment":
            raise Unparsable(tag.start(), "this Liquid tag is never closed")
        if word in _OPENS:
            open_branchings.append(_Branching([tag[0]]))
            parts.append(open_branchings[-1])
        elif word in _CONTINUES + _CLOSES and current is top:
            raise Unparsable(tag.start(), f"this Liquid {word} belongs to no if")
        elif word in _CONTINUES:
            current.condition.append(tag[0])
            current.branches.append([])
        elif word in _CLOSES:
            _close(open_branchings.pop())
        elif mode := _MODE.match(tag[0]):
            line = _shifted(_read(tag[0][mode.end() :], substitute), tag.start() + mode.end())
            parts.append(_Branching(["mode"], [line, []] if mode[1] == "dev" else [[], line]))
        else:
            placeholder = _placeholder(tag, substitute)
            parts.append(_Piece(*tag.span(), placeholder, is_verbatim=False))
        if len(open_branchings) > MAX_RENDERINGS:
            raise _too_many_paths()
    if len(open_branchings) > 1:
        raise Unparsable(0, "a Liquid if is never closed")
    return [*top.branches[0], _Piece(position, len(text), text[position:])]


def _shifted(parts: list[_Piece | _Branching], by: int) -> list[_Piece | _Branching]:
    return [
        _Piece(part.start + by, part.end + by, part.text, part.is_verbatim)
        if isinstance(part, _Piece)
        else _Branching(part.condition, [_shifted(branch, by) for branch in part.branches])
        for part in parts
    ]


def _close(branching: _Branching) -> None:
    """Drop what precedes a `case`'s first `when`, and add the `else` that is left out."""
    if re.match(r"\W*case\b", branching.condition[0]) and len(branching.branches) > 1:
        del branching.branches[0]
    if not re.match(r"\W*else\b", branching.condition[-1]):
        branching.branches.append([])


def _placeholder(tag: re.Match[str], substitute: Substitute) -> str:
    if tag[0][0] in "$@":
        return substitute(tag[0])
    if tag["word"] is None and tag[0].startswith("{%"):
        return ""
    return _FIXED.get(tag["word"], UNKNOWN)


_Path = tuple[dict[str, int], list[_Piece]]


def _paths(parts: list[_Piece | _Branching], paths: list[_Path]) -> list[_Path]:
    for part in parts:
        if isinstance(part, _Piece):
            for _, pieces in paths:
                pieces.append(part)
            continue
        condition = "".join(part.condition)
        paths = [
            path
            for taken, pieces in paths
            for index, branch in enumerate(part.branches)
            if taken.get(condition, index) == index
            for path in _paths(branch, [({**taken, condition: index}, list(pieces))])
        ]
        if len(paths) > MAX_RENDERINGS:
            raise _too_many_paths()
    return paths


def _too_many_paths() -> Unparsable:
    return Unparsable(0, f"its Liquid has more paths than the limit of {MAX_RENDERINGS}")
