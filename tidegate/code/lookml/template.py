"""Turns a LookML parameter into plain SQL, once for each way through its Liquid branches."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from tidegate.code.lookml.syntax import LookmlSyntaxError
from tidegate.code.source_map import Slice, SourceMap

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
        current.branches[-1].append(_Piece(position, tag.start(), text[position : tag.start()]))
        position = tag.end()
        if tag["unclosed"] or word == "comment":
            raise LookmlSyntaxError(tag.start(), "this Liquid tag is never closed")
        if word in _OPENS:
            open_branchings.append(_Branching([tag[0]]))
            current.branches[-1].append(open_branchings[-1])
        elif word in _CONTINUES + _CLOSES and current is top:
            raise LookmlSyntaxError(tag.start(), f"this Liquid {word} belongs to no if")
        elif word in _CONTINUES:
            current.condition.append(tag[0])
            current.branches.append([])
        elif word in _CLOSES:
            _close(open_branchings.pop())
        elif mode := _MODE.match(tag[0]):
            line = _shifted(_read(tag[0][mode.end() :], substitute), tag.start() + mode.end())
            current.branches[-1].append(
                _Branching(["mode"], [line, []][:: 1 if mode[1] == "dev" else -1])
            )
        else:
            placeholder = _placeholder(tag, substitute)
            current.branches[-1].append(
                _Piece(tag.start(), tag.end(), placeholder, is_verbatim=False)
            )
        if len(open_branchings) > MAX_RENDERINGS:
            raise _too_many_paths()
    if len(open_branchings) > 1:
        raise LookmlSyntaxError(0, "a Liquid if is never closed")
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


def _too_many_paths() -> LookmlSyntaxError:
    return LookmlSyntaxError(0, f"its Liquid has more paths than the limit of {MAX_RENDERINGS}")
