"""Tells SQL from other strings, makes it parseable, and notes what its unknown parts may hide."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from tidegate.code.embedded.text import (
    HOLE,
    VALUE,
    Char,
    Chars,
    generated,
    has_hole,
    source_map_of,
    text_of,
)
from tidegate.code.source_map import SourceMap
from tidegate.core.table_name import TableName

_LEAD = r"(?:[\s(;]|--[^\n]*+|/\*(?>.*?\*/)|\{[#%](?>.*?[#%]\}))*+"
_STATEMENT = re.compile(
    _LEAD
    + r"""(select\b.*\bfrom\b | with\s.*\bas\b[\s\w]*\( | insert\s+(into|overwrite|or|ignore)\b
    | update\s.*\bset\b | delete\s+(\w+\s+)?from\b | (merge|replace)\s+into\b
    | create\s+(\w+\s+){0,4}(table|view|index|function|procedure|macro|schema)\b
    | (alter|drop|truncate)\s+(table|view|index|schema)\b | (un)?pivot\s.*\bon\b
    | (copy|unload)\s*(\(|into\b|\S+\s*(\(|to\b|from\b))
    | (explain|begin|declare|set|use|summarize|pragma|install|attach|truncate)\b
        .*\b(select\b.*\bfrom|update\s.*\bset|insert\s+into|delete\s+from)\b
    | from\s+\S+(\s+\w+){0,2}?\s+(select|where)\b)""",
    re.I | re.S | re.X,
)
_CLAUSE = r"(select|from|where|having|(order|group)\s+by|((left|right|inner|full|outer)\s+)*join)\b"
_FRAGMENT = re.compile(rf"[\s{HOLE},(]*+({_CLAUSE}|(and|or|on|set)\s.*([=<>]|\b(is|in)\b))", re.I)
_QUERY_INSIDE = re.compile(
    r"\bselect\s+(\*|[\w.\"(]+\s*([,(]|\s(from|as)\b)).*|\bupdate\s+\S+\s+set\b|\binsert\s+into\b",
    re.I | re.S,
)
MASK = "_tidegate"
_HOLES = HOLE + VALUE
_FIELD = r"\$?\{\w*\}"
_TOKEN = re.compile(
    rf"""(?P<inert>--[^\n]*|/\*.*?(?:\*/|\Z)|'(?:[^'\\]|\\.)*'|'[^']*'
            |\bdistinct\s+from\b|\bextract\s*\(\s*\w+\s+from\b)
        |\b(?:from|join|update|into|table|view|exists)\s+
            (?P<relation>(?:[\w.{_HOLES}"`\[\]]|(?<=\w)-(?=\w)|{_FIELD}|%s)+)
        |(?P<bind>%(?:\(\w+\))?[sdf]\b|(?<![:\w\[]):\d+|\?(?![|&?]))
        |(?P<percent>%%)
        |(?P<word>(?<!\w)\w*(?:[{_HOLES}]|{_FIELD})[\w{_HOLES}]*)""",
    re.I | re.S | re.X,
)
_UNKNOWN = re.compile(rf"[{_HOLES}]|{_FIELD}|%s")
_TAKES_A_LIST = re.compile(r"\b(in|values)\s*$", re.I)
_TAKES_A_VALUE = re.compile(
    r"([=<>+/-]|[\w)]\s*(?<!select )\*|\b(i?like|between|limit|offset|interval|top|date|timestamp"
    r"|then|else|as)|\bbetween\s+\S+\s+and|\b(in|values)\s*\(([^()]*,)?|\b(any|all)\s*\()\s*$",
    re.I,
)
_TAKES_A_DIRECTION = re.compile(r"\border\s+by\s[^()]*[\w\"`)](?<!\bby)\s+$", re.I)
_LOOK_BACK = 300


def is_statement(text: str) -> bool:
    """Whether the text is a whole SQL statement."""
    return _STATEMENT.match(text) is not None


def is_fragment(text: str) -> bool:
    """Whether the text starts like a clause or a condition."""
    return _FRAGMENT.match(text) is not None


def holds_query(text: str) -> bool:
    """Whether a query stands anywhere in the text, as it may in a shell command."""
    return _QUERY_INSIDE.search(text) is not None


@dataclass
class MaskedSql:
    """SQL in which each unknown part has a placeholder that parses."""

    chars: list[Char] = field(default_factory=list)
    dynamic: list[int] = field(default_factory=list)
    """Where SQL enters that could name any column."""
    guessed: list[int] = field(default_factory=list)
    """Where a table's name is unknown, and could be that of the changed table."""
    assumes_values: bool = False

    @property
    def sql(self) -> str:
        return text_of(self.chars)

    @cached_property
    def source_map(self) -> SourceMap:
        return source_map_of(tuple(self.chars))


def mask(chars: Chars, table: TableName, *, assume_table: bool = False) -> MaskedSql:
    """Put placeholders in place of holes and bind parameters.

    With `assume_table`, a relation that could be `table` is written as if it were.
    """
    masked = MaskedSql()
    position = 0
    for token in _TOKEN.finditer(text_of(chars)):
        kind = token.lastgroup or "inert"
        start, end = token.span(kind)
        if kind == "inert" or (kind == "relation" and not _UNKNOWN.search(token[kind])):
            continue
        masked.chars += chars[position:start]
        position = end
        if kind == "relation":
            _relation(masked, chars[start:end], table, assume_table)
        elif kind == "percent":
            masked.chars.append(chars[start]._replace(end=chars[start + 1].end))
        else:
            _operand(masked, chars[start:end], is_value=kind == "bind" or token[kind] == VALUE)
    masked.chars += chars[position:]
    return masked


def _relation(masked: MaskedSql, chars: Chars, table: TableName, assume_table: bool) -> None:
    text = text_of(chars)
    parts = list(re.finditer(r'[^."`\[\]]+', text))
    position = 0
    for index, part in enumerate(parts):
        if not _UNKNOWN.search(part[0]):
            continue
        level = len(parts) - index
        wanted = table[-level] if level <= len(table) else ""
        pattern = ".*".join(map(re.escape, _UNKNOWN.split(part[0])))
        offset = _place(chars[part.start()])
        name = MASK
        if wanted and re.fullmatch(pattern, wanted, re.I):
            # Code that leaves only the database open runs against each environment's copy.
            if level <= 2:
                masked.guessed.append(offset)
            if assume_table or level > 2:
                name = wanted
        masked.chars += (*chars[position : part.start()], *_placeholder(name, chars[part.start()]))
        position = part.end()
    masked.chars += chars[position:]


def _operand(masked: MaskedSql, chars: Chars, *, is_value: bool) -> None:
    before = text_of(masked.chars[-_LOOK_BACK:])
    is_alone = len(chars) == 1 or not has_hole(text_of(chars))
    if _TAKES_A_LIST.search(before):
        text = f"(:{MASK})"
    elif re.search(r"\bas\s+[\"`]?$", before, re.I):
        text = MASK
    elif is_value or (is_alone and _TAKES_A_VALUE.search(before)):
        text = "1" if re.search(r"\b(top|interval)\s*$", before, re.I) else f":{MASK}"
    else:
        masked.dynamic.append(_place(next((c for c in chars if c.value == HOLE), chars[0])))
        text = "asc" if _TAKES_A_DIRECTION.search(before) else MASK
    masked.assumes_values |= not is_value
    masked.chars += _placeholder(text, chars[0])


def _place(hole: Char) -> int:
    """Where the unknown text enters the query, rather than where it comes from."""
    return (hole.field or hole).start


def _placeholder(text: str, first: Char) -> Chars:
    return tuple(char._replace(field=first.field) for char in generated(text, first.start))
