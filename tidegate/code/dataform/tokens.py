"""Splits JavaScript into tokens, nested by their brackets, that know where they stand."""

import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from tidegate.code.problems import Unparsable

_MAX_DEPTH = 60
_GAP = re.compile(r"(?:\s|//[^\n]*|/\*.*?\*/)*+", re.S)
_SIMPLE = re.compile(
    r"""(?P<string>"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+')|(?P<word>[\w$]+)
    |(?P<sign>=>|\.\.\.|\?\.|[=!]==?|[-+*/<>]=|&&|\|\||\?\?|.)""",
    re.S | re.X,
)
_PATTERN = re.compile(r"/(?:\\.|\[(?:\\.|[^]\\\n])*\]|[^/\\\n])+/\w*")
_TEMPLATE_TEXT = re.compile(r"(?:[^`\\$]|\\.|\$(?!\{))*+", re.S)
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


@dataclass(frozen=True, eq=False)
class Token:
    """A word, a sign, a literal, or a pair of brackets with what it holds."""

    kind: Literal["word", "sign", "string", "template", "text", "group"]
    text: str
    """Of a group, its opening bracket."""
    start: int
    end: int
    inside: Sequence["Token"] = ()
    """A template holds its pieces of text, and a group for each `${…}`."""
    starts_line: bool = False

    def is_one_of(self, texts: Container[str]) -> bool:
        return self.kind in ("word", "sign", "group") and self.text in texts


Tokens = Sequence[Token]


def read_script(text: str) -> Tokens:
    """The tokens of a whole file. Raises Unparsable."""
    return _tokens(text, 0, "", 0)[0]


def read_group(text: str, start: int, depth: int = 0) -> Token:
    """The brackets, or the `${…}`, that open at `start`. Raises Unparsable."""
    if depth > _MAX_DEPTH:
        raise Unparsable(start, "its JavaScript is nested too deeply")
    opener = start + (text[start] == "$")
    inside, end = _tokens(text, opener + 1, _CLOSERS[text[opener]], depth + 1)
    return Token("group", text[opener], start, end, inside)


def split(tokens: Tokens, signs: Container[str] = (",",)) -> list[Tokens]:
    """The runs of tokens between some signs, without the empty ones."""
    runs: list[list[Token]] = [[]]
    for token in tokens:
        if token.is_one_of(signs):
            runs.append([])
        else:
            runs[-1].append(token)
    return [run for run in runs if run]


def index_of(tokens: Tokens, *texts: str) -> int | None:
    return next((at for at, token in enumerate(tokens) if token.is_one_of(texts)), None)


def statements(tokens: Tokens) -> Iterator[Tokens]:
    """Split at semicolons, and at the line ends that JavaScript takes for one."""
    for run in split(tokens, (";",)):
        start = 0
        for at in range(1, len(run)):
            before, token = run[at - 1], run[at]
            begins = token.starts_line or before.is_one_of(("{",))
            if begins and token.kind == "word" and before.kind != "sign":
                yield run[start:at]
                start = at
        yield run[start:]


def _tokens(text: str, position: int, closer: str, depth: int) -> tuple[Tokens, int]:
    tokens: list[Token] = []
    opened = position
    while True:
        gap = _GAP.match(text, position)
        start = gap.end() if gap else position
        if text[start : start + 1] == closer:
            return tokens, start + 1
        if start == len(text) or text[start] in ")]}":
            raise Unparsable(max(opened - 1, 0), "a bracket in its JavaScript has no partner")
        token = _token(text, start, depth, takes_value=not tokens or tokens[-1].kind == "sign")
        starts_line = "\n" in text[position:start]
        tokens.append(Token(token.kind, token.text, start, token.end, token.inside, starts_line))
        position = token.end


def _token(text: str, start: int, depth: int, *, takes_value: bool) -> Token:
    if text[start] in _CLOSERS:
        return read_group(text, start, depth)
    if text[start] == "`":
        return _template(text, start, depth)
    if takes_value and (pattern := _PATTERN.match(text, start)):
        return Token("word", pattern[0], *pattern.span())
    found = _SIMPLE.match(text, start)
    assert found  # its last choice takes any character
    if found["string"]:
        return Token("string", found[0], *found.span())
    return Token("word" if found["word"] else "sign", found[0], *found.span())


def _template(text: str, start: int, depth: int) -> Token:
    parts, position = [], start + 1
    while piece := _TEMPLATE_TEXT.match(text, position):
        parts.append(Token("text", piece[0], *piece.span()))
        if text.startswith("`", piece.end()):
            return Token("template", "`", start, piece.end() + 1, parts)
        if not text.startswith("${", piece.end()):
            break
        parts.append(read_group(text, piece.end(), depth))
        position = parts[-1].end
    raise Unparsable(start, "a JavaScript template is never closed")
