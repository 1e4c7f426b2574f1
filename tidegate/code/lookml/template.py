"""Turns a LookML parameter into plain SQL, once for each way through its Liquid branches."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from tidegate.code.edits import Splice
from tidegate.code.lookml.syntax import Malformed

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
class Piece:
    start: int
    end: int
    text: str
    is_verbatim: bool = True


@dataclass
class _Branching:
    question: list[str]
    """Its tags. Branchings that ask the same thing go the same way."""
    arms: list[list["Piece | _Branching"]] = field(default_factory=lambda: [[]])


@dataclass(frozen=True)
class Rendering:
    pieces: Sequence[Piece]

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    def source_offset(self, offset: int) -> int:
        """Where the rendered character came from, or the start of the tag that wrote it."""
        for piece in self.pieces:
            if offset < len(piece.text):
                return piece.start + (max(offset, 0) if piece.is_verbatim else 0)
            offset -= len(piece.text)
        return self.pieces[-1].end if self.pieces else 0

    def to_source(self, splice: Splice) -> Splice | None:
        """None if the splice touches what a tag wrote, or lies outside the text."""
        starts, ends = list(self._places(splice.start)), list(self._places(splice.end))
        if not starts or not ends:
            return None
        start = starts[0] if splice.start == splice.end else starts[-1]
        tags = (p for p in self.pieces if not p.is_verbatim and start <= p.start < ends[0])
        if any(tag.text != TABLE for tag in tags):
            return None
        return Splice(start, ends[0], splice.text.replace(TABLE, "${TABLE}"))

    def _places(self, offset: int) -> Iterator[int]:
        for piece in self.pieces:
            if piece.is_verbatim and 0 <= offset <= len(piece.text):
                yield piece.start + offset
            elif piece.text and offset in (0, len(piece.text)):
                yield piece.end if offset else piece.start
            offset -= len(piece.text)


def render(text: str, substitute: Substitute) -> list[Rendering]:
    """`substitute` gives the text for `${…}` and `@{…}`."""
    ways = _ways(_read(text, substitute), [({}, [])])
    return [Rendering(pieces) for _, pieces in ways]


def _read(text: str, substitute: Substitute) -> list[Piece | _Branching]:
    top = _Branching([])
    open_branchings = [top]
    position = 0
    while tag := _TAG.search(text, position):
        current, word = open_branchings[-1], tag["word"]
        current.arms[-1].append(Piece(position, tag.start(), text[position : tag.start()]))
        position = tag.end()
        if tag["unclosed"] or word == "comment":
            raise Malformed(tag.start(), "this Liquid tag is never closed")
        if word in _OPENS:
            open_branchings.append(_Branching([tag[0]]))
            current.arms[-1].append(open_branchings[-1])
        elif word in _CONTINUES + _CLOSES and current is top:
            raise Malformed(tag.start(), f"this Liquid {word} belongs to no if")
        elif word in _CONTINUES:
            current.question.append(tag[0])
            current.arms.append([])
        elif word in _CLOSES:
            _close(open_branchings.pop())
        elif mode := _MODE.match(tag[0]):
            line = _shifted(_read(tag[0][mode.end() :], substitute), tag.start() + mode.end())
            current.arms[-1].append(
                _Branching(["mode"], [line, []][:: 1 if mode[1] == "dev" else -1])
            )
        else:
            stand_in = _stand_in(tag, substitute)
            current.arms[-1].append(Piece(tag.start(), tag.end(), stand_in, is_verbatim=False))
        if len(open_branchings) > MAX_RENDERINGS:
            raise _too_many_ways()
    if len(open_branchings) > 1:
        raise Malformed(0, "a Liquid if is never closed")
    return [*top.arms[0], Piece(position, len(text), text[position:])]


def _shifted(parts: list[Piece | _Branching], by: int) -> list[Piece | _Branching]:
    return [
        Piece(part.start + by, part.end + by, part.text, part.is_verbatim)
        if isinstance(part, Piece)
        else _Branching(part.question, [_shifted(arm, by) for arm in part.arms])
        for part in parts
    ]


def _close(branching: _Branching) -> None:
    if re.match(r"\W*case\b", branching.question[0]) and len(branching.arms) > 1:
        del branching.arms[0]
    if not re.match(r"\W*else\b", branching.question[-1]):
        branching.arms.append([])


def _stand_in(tag: re.Match[str], substitute: Substitute) -> str:
    if tag[0][0] in "$@":
        return substitute(tag[0])
    if tag["word"] is None and tag[0].startswith("{%"):
        return ""
    return _FIXED.get(tag["word"], UNKNOWN)


_Way = tuple[dict[str, int], list[Piece]]


def _ways(parts: list[Piece | _Branching], ways: list[_Way]) -> list[_Way]:
    for part in parts:
        if isinstance(part, Piece):
            for _, pieces in ways:
                pieces.append(part)
            continue
        question = "".join(part.question)
        ways = [
            way
            for answers, pieces in ways
            for index, arm in enumerate(part.arms)
            if answers.get(question, index) == index
            for way in _ways(arm, [({**answers, question: index}, list(pieces))])
        ]
        if len(ways) > MAX_RENDERINGS:
            raise _too_many_ways()
    return ways


def _too_many_ways() -> Malformed:
    return Malformed(0, f"its Liquid has more paths than the limit of {MAX_RENDERINGS}")
