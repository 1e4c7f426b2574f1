"""Reads a Jinja template into nested blocks that keep its characters. It accepts any text."""

import re
from dataclasses import dataclass, field

from tidegate.code.embedded.text import Chars, TooComplex, text_of

MAX_NESTING = 40
TAG = re.compile(r"\{#.*?(?:#\}|\Z)|\{([{%])([-+]?)(.*?)(?:([-+]?)[}%]\}|\Z)", re.S)
"""A tag: its kind, its opening sign, its code and its closing sign. A comment has none."""
_STRING = re.compile(r"""(["'])([^"'\\]*)\1""")
_BLOCKS = ("if", "for", "macro", "set")


@dataclass(eq=False)
class Tag:
    """`{{ code }}`, whose word is empty, or `{% word code %}`."""

    word: str
    code: str
    source: Chars
    body: list["Part"] = field(default_factory=list)
    otherwise: "Tag | None" = None
    """The `elif` or `else` that follows its body."""

    @property
    def start(self) -> int:
        """Where it stands in the source."""
        return self.source[0].start

    @property
    def opens_a_block(self) -> bool:
        """Whether it has a body and an end tag."""
        return self.word in _BLOCKS and not (self.word == "set" and "=" in self.code)

    def string(self, value: object) -> Chars:
        """The characters of its string literal with this value; none if it has no such one."""
        found = _STRING.search(text_of(self.source))
        return self.source[slice(*found.span(2))] if found and found[2] == value else ()

    def mentions(self, text: str) -> bool:
        """Whether its code, or that of any tag inside it, holds this text."""
        inner = [part for part in (*self.body, self.otherwise) if isinstance(part, Tag)]
        return text in self.code or any(tag.mentions(text) for tag in inner)


Part = Chars | Tag


def is_template(text: str) -> bool:
    """Whether the text holds Jinja."""
    return "{{" in text or "{%" in text or "{#" in text


def parse(chars: Chars) -> list[Part]:
    """Split a template into its text and its tags. Raises TooComplex."""
    text = text_of(chars)
    opened = [Tag("", "", ())]
    position = 0
    for found in TAG.finditer(text):
        end = len(text[: found.start()].rstrip()) if found[2] == "-" else found.start()
        opened[-1].body.append(chars[position:end])
        position = len(text) - len(text[found.end() :].lstrip()) if found[4] == "-" else found.end()
        if found[1]:
            code = found[3].strip()
            word = re.split(r"\W", code)[0] if found[1] == "%" else ""
            _add(Tag(word, code[len(word) :].strip(), chars[found.start() : found.end()]), opened)
    opened[-1].body.append(chars[position:])
    return opened[0].body


def _add(tag: Tag, opened: list[Tag]) -> None:
    if tag.word in ("elif", "else") and len(opened) > 1:
        opened[-1].otherwise = tag
        opened[-1] = tag
    elif tag.word.startswith("end"):
        if tag.word.removeprefix("end") in _BLOCKS and len(opened) > 1:
            opened.pop()
    else:
        opened[-1].body.append(tag)
        opened += [tag] if tag.opens_a_block else []
    if len(opened) > MAX_NESTING:
        raise TooComplex(f"Its Jinja is nested past the limit of {MAX_NESTING} levels.")
