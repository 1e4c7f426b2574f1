"""Splits a `.sqlx` file into its config, its JavaScript and its pieces of SQL."""

import re
from dataclasses import dataclass, field

from tidegate.code.dataform.tokens import Token, read_group
from tidegate.code.problems import Unparsable

_MARK = re.compile(
    r"""(?P<separator>^[ \t]*---[ \t]*\r?$)|(?P<comment>--[^\n]*|\#[^\n]*|/\*.*?\*/)
    |(?P<field>\$\{)|(?P<quote>"{3}|'{3}|["'])|(?P<close>\})
    |(?<![\w.])(?P<block>config|js|pre_operations|post_operations|incremental_where
        |input(?P<names>(?:[\s,]*"[^"\n]*")+))\s*\{""",
    re.M | re.S | re.X,
)


@dataclass
class Sql:
    """One statement or more: pieces of text, and a group for each `${…}`."""

    block: str = ""
    """The block that holds it, such as `pre_operations`; empty for the file's own query."""
    names: tuple[str, ...] = ()
    """The table that an `input` block stands in for."""
    parts: list[Token] = field(default_factory=list)


@dataclass
class Sqlx:
    """The parts of a `.sqlx` file."""

    config: Token | None = None
    script: list[Token] = field(default_factory=list)
    sql: list[Sql] = field(default_factory=list)


def read_sqlx(text: str) -> Sqlx:
    """Raises Unparsable."""
    main = current = Sql()
    file = Sqlx(sql=[main])
    position = written = 0
    while mark := _MARK.search(text, position):
        position = mark.end()
        if mark["quote"] or mark["field"]:
            groups, position = _fields(text, mark)
            for group in groups:
                current.parts += (_text(text, written, group.start), group)
                written = group.end
            continue
        if mark["comment"] or (mark["close"] and current is main):
            continue
        current.parts.append(_text(text, written, mark.start()))
        if mark["block"] in ("config", "js"):
            position = _add_script(file, mark["block"], read_group(text, position - 1))
        elif mark["close"]:
            current = main
        else:
            names = tuple(re.findall(r'"([^"]*)"', mark["names"] or ""))
            following = Sql("input" if names else mark["block"] or current.block, names)
            main = following if mark["separator"] and current is main else main
            file.sql.append(current := following)
        written = position
    if current is not main:
        raise Unparsable(written, f"its {current.block} block is never closed")
    main.parts.append(_text(text, written, len(text)))
    return file


def _add_script(file: Sqlx, block: str, group: Token) -> int:
    if block == "config":
        file.config = group
    else:
        file.script += (*group.inside, Token("sign", ";", group.end, group.end))
    return group.end


def _text(text: str, start: int, end: int) -> Token:
    return Token("text", text[start:end], start, end)


def _fields(text: str, mark: re.Match[str]) -> tuple[list[Token], int]:
    """The `${…}` at the mark, or those in the SQL string that it opens; and where that ends."""
    if mark["field"]:
        group = read_group(text, mark.start())
        return [group], group.end
    line_end = r"|\n" if len(mark["quote"]) == 1 else ""
    stops = re.compile(rf"\\.|(?P<field>\$\{{)|(?P<end>{mark['quote']}{line_end})")
    groups, position = [], mark.end()
    while (stop := stops.search(text, position)) and not stop["end"]:
        position = stop.end()
        if stop["field"]:
            groups.append(read_group(text, stop.start()))
            position = groups[-1].end
    return groups, stop.end() if stop else len(text)
