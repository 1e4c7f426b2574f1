"""Expands Jinja as Airflow uses it into each text that it can give. Nothing is executed."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tidegate.code.embedded.text import (
    HOLE,
    VALUE,
    Chars,
    concatenations,
    generated,
    in_field,
    text_of,
)

Params = Mapping[str, Sequence[Chars]]

_TAG = re.compile(r"\{#.*?(?:#\}|\Z)|\{([{%])[-+]?(.*?)(?:[-+]?[}%]\}|\Z)", re.S)
_NAME = re.compile(r"""params\.(\w+)|params\[["'](\w+)["']\]|(\w+)""")
_ASSIGNMENT = re.compile(r"""set\s+(\w+)\s*=\s*(?:(["'])([^"'\\]*)\2\s*$)?""")
_CERTAIN_VALUE = re.compile(
    r"((prev_|next_|yesterday_|tomorrow_)?(ds|ts|execution_date)(_nodash\w*)?|logical_date|run_id"
    r"|data_interval_(start|end)|macros\.(ds_add|ds_format|datetime))\b.*|.*\|\s*(int|float)",
    re.S,
)
_SILENT_TAGS = ("set", "do", "import", "from", "raw", "endraw", "endset")


@dataclass
class _Block:
    """An `if` or a `for`: the parts of each of its branches."""

    branches: list[list[Sequence[Chars]]] = field(default_factory=lambda: [[]])
    is_exhaustive: bool = False

    def variants(self) -> list[Chars]:
        found = [chars for branch in self.branches for chars in concatenations(branch)]
        return found if self.is_exhaustive else [*found, ()]


def is_template(text: str) -> bool:
    """Whether the text holds Jinja."""
    return "{{" in text or "{%" in text or "{#" in text


def expand(chars: Chars, params: Params) -> list[Chars]:
    """List each text that the template can give.

    A loop's body counts once, and whatever is not a constant becomes a hole.
    """
    text = text_of(chars)
    if not is_template(text):
        return [chars]
    blocks = [_Block(is_exhaustive=True)]
    variables: dict[str, list[Chars]] = {}
    position = 0
    for tag in _TAG.finditer(text):
        parts = blocks[-1].branches[-1]
        parts.append([chars[position : tag.start()]])
        position = tag.end()
        source, code = chars[tag.start() : tag.end()], (tag[2] or "").strip()
        if tag[1] == "{":
            options = _lookup(code, params, variables) or [_hole(code, source)]
            parts.append([in_field(source, option) for option in options])
        elif assigned := _ASSIGNMENT.match(code):
            start = text.index(code, tag.start())
            value = chars[start + assigned.start(3) : start + assigned.end(3)]
            option = value if assigned[2] else _hole(code, source)
            variables.setdefault(assigned[1], []).append(option)
        elif tag[1]:
            _statement(re.split(r"\W", code)[0], source, blocks)
    blocks[-1].branches[-1].append([chars[position:]])
    while len(blocks) > 1:
        _close(blocks)
    return blocks[0].variants()


def _statement(word: str, source: Chars, blocks: list[_Block]) -> None:
    if word in ("if", "for"):
        blocks.append(_Block(is_exhaustive=word == "for"))
    elif word in ("elif", "else") and len(blocks) > 1:
        blocks[-1].branches.append([])
        blocks[-1].is_exhaustive = word == "else"
    elif word in ("endif", "endfor") and len(blocks) > 1:
        _close(blocks)
    elif word not in _SILENT_TAGS:
        blocks[-1].branches[-1].append([generated(f" {HOLE} ", source[0].start)])


def _close(blocks: list[_Block]) -> None:
    variants = blocks.pop().variants()
    blocks[-1].branches[-1].append(variants)


def _lookup(code: str, params: Params, variables: Params) -> Sequence[Chars]:
    if not (name := _NAME.fullmatch(code)):
        return ()
    return variables.get(name[3], ()) if name[3] else params.get(name[1] or name[2], ())


def _hole(code: str, source: Chars) -> Chars:
    return generated(VALUE if _CERTAIN_VALUE.fullmatch(code) else HOLE, source[0].start)
