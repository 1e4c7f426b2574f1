"""Finds the fenced blocks of a Markdown page, and tells those that run from the examples."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_FENCE = re.compile(
    r"^[ \t]*(?P<fence>`{3,}|~{3,})[ \t]*(?P<info>[^\n`]*)\n(?P<code>.*?)"
    r"^[ \t]*(?P=fence)[`~]*[ \t]*\r?$",
    re.M | re.S,
)
_FRONT_MATTER = re.compile(r"---\r?\n.*?^---", re.M | re.S)
_CHUNK = re.compile(r"\{(\w+)[^{}]*\}")
_NAMED_QUERY = re.compile(r"(?:sql[ \t]+)?(?!sql\b)([A-Za-z_]\w*)")
_CELL = re.compile(r"sql\b.*\b(id=|echo\b|display\b)")
_TURNED_OFF = re.compile(r"\b(eval|run)[ \t]*[=:][ \t]*(false|f)\b", re.I)
_OPTION = re.compile(r"^[ \t]*(?:#|--)\|.*\n", re.M)
_COMPONENT = re.compile(r"^[ \t]*<[A-Z]\w*\s(?:[^<>]|(?<=\s)[<>]=?(?=\s))*>", re.M)


@dataclass(frozen=True)
class Block:
    """Code in a page."""

    code: str
    start: int
    is_sql: bool
    is_live: bool


def front_matter(text: str) -> str:
    found = _FRONT_MATTER.match(text)
    return found[0] if found else ""


def blocks_in(text: str, *, runs_plain_sql: bool, is_in_report_folder: bool) -> Iterator[Block]:
    """The page's fenced blocks, and the components outside them, whose attributes may hold SQL."""
    prose = _FENCE.sub(lambda found: " " * len(found[0]), text)
    yield from (
        Block(e[0], e.start(), is_sql=False, is_live=True) for e in _COMPONENT.finditer(prose)
    )
    for found in _FENCE.finditer(text):
        info, start = found["info"].strip(), found.start("code")
        options = "".join(_OPTION.findall(found["code"]))
        code = _OPTION.sub(lambda option: " " * len(option[0]), found["code"])
        if chunk := _CHUNK.fullmatch(info):
            is_sql, is_live = chunk[1].lower() == "sql", True
        elif (named := _NAMED_QUERY.fullmatch(info)) and _is_used(named[1], text):
            is_sql, is_live = True, True
        else:
            is_sql = info.lower().partition(" ")[0] == "sql"
            is_query = _CELL.match(info) or (named and is_in_report_folder)
            is_live = is_sql and bool(runs_plain_sql or is_query)
        yield Block(code, start, is_sql, is_live and not _TURNED_OFF.search(info + options))


def _is_used(query: str, text: str) -> bool:
    """Whether a component, a loop or another query takes the rows of the query of this name."""
    return (
        re.search(rf"(?:=|\$)\{{\s*{query}\s*\}}|\{{(?:#each\s+)?{query}(?:\[| as )", text)
        is not None
    )
