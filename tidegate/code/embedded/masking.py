"""Tells SQL from other strings, makes it parseable, and notes what its unknown parts may hide."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from tidegate.code.embedded.stand_ins import MASK, Meaning, stand_in
from tidegate.code.embedded.text import (
    HOLE,
    VALUE,
    Char,
    Chars,
    generated,
    source_map_of,
    text_of,
    verbatim,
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
_HOLES = HOLE + VALUE
_FIELD = r"\$?\{\w*\}"
_RELATION = re.compile(
    rf"""\b(?:from|join|update|into|table|view|exists|merge(?!\s+into\b))\s+(?!if\b)
    (?P<relation>(?:[\w.{_HOLES}"`\[\]]|(?<=[\w{_HOLES}])-(?=[\w{_HOLES}])|{_FIELD}|%s
        |\*(?=`)|\$(?=[{_HOLES}]))+)""",
    re.I | re.X,
)
_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_STRING = r"'(?:[^'\\]|\\.)*'|'[^']*'"
# In these engines double quotes make a string, and `#` starts a comment.
_LIKE_MYSQL = ("bigquery", "mysql")
_UNKNOWN = re.compile(rf"(?:[{_HOLES}]|{_FIELD}|%s)+")
_LOOK_AROUND = 300
_FEWEST_LETTERS = 3
_ENOUGH_LETTERS = 6


def is_statement(text: str) -> bool:
    """Whether the text is a whole SQL statement."""
    return _STATEMENT.match(text) is not None


def is_fragment(text: str) -> bool:
    """Whether the text starts like a clause or a condition."""
    return _FRAGMENT.match(text) is not None


def holds_query(text: str) -> bool:
    """Whether a query stands anywhere in the text, as it may in a shell command."""
    return _QUERY_INSIDE.search(text) is not None


class Fragment(NamedTuple):
    """A place where unknown SQL enters."""

    offset: int
    """In the source."""
    masked_offset: int
    spelling: str = ".*"
    """A pattern for the names that it may be."""

    def may_be(self, names: Iterable[str]) -> bool:
        """Whether it may use any of these names."""
        return any(re.fullmatch(self.spelling, name, re.I) for name in names)


@dataclass
class MaskedSql:
    """SQL in which each unknown part has a placeholder that parses."""

    chars: list[Char] = field(default_factory=list)
    dynamic: list[Fragment] = field(default_factory=list)
    """Where SQL enters that could name a column."""
    statements: list[int] = field(default_factory=list)
    """Where whole statements enter."""
    guessed: list[int] = field(default_factory=list)
    """Where a table's name is unknown, and could be that of the changed table."""
    fitting: list[int] = field(default_factory=list)
    """Those places where enough of the name is written out to tie it to that table."""
    may_read_ctes: bool = False
    """Whether one of those names has no qualifier, and so may be a CTE's."""
    assumes_values: bool = False

    @property
    def sql(self) -> str:
        return text_of(self.chars)

    @cached_property
    def source_map(self) -> SourceMap:
        return source_map_of(tuple(self.chars))


def mask(
    chars: Chars, table: TableName, *, assume_table: bool = False, family: str = ""
) -> MaskedSql:
    """Put placeholders in place of holes and bind parameters.

    With `assume_table`, a relation that could be `table` is written as if it were. `family` is
    that of the dialect, if it is known.
    """
    masked, text = MaskedSql(), text_of(chars)
    tokens = list(_tokens(family).finditer(text))
    code = _without_comments(text, tokens)
    position = 0
    for token in tokens:
        kind = token.lastgroup or "inert"
        start, end = token.span(kind)
        if kind in ("comment", "inert") or (
            kind == "relation" and not _UNKNOWN.search(token[kind])
        ):
            continue
        masked.chars += chars[position:start]
        position = end
        if kind == "relation":
            may_be = TableName() if _is_cte(token[kind], code) else table
            _relation(masked, chars[start:end], may_be, assume_table)
        elif kind == "percent":
            masked.chars.append(chars[start]._replace(end=chars[start + 1].end))
        else:
            is_value = kind == "bind" or token[kind] == VALUE
            _operand(masked, chars[start:end], *_around(code, start, end), is_value=is_value)
    masked.chars += chars[position:]
    return masked


def mask_tables(text: str, table: TableName) -> MaskedSql:
    """Like `mask` for nothing but the names of tables, which takes far less time."""
    masked = MaskedSql()
    for found in _RELATION.finditer(text):
        if _UNKNOWN.search(name := found["relation"]):
            _relation(masked, verbatim(name, found.start("relation")), table, assume_table=False)
    return masked


@cache
def _tokens(family: str) -> re.Pattern[str]:
    comment, string = _COMMENT, _STRING
    if family in _LIKE_MYSQL:
        comment += r"|\#[^\n]*"
        string = "|".join(["\"{3}.*?\"{3}|'{3}.*?'{3}", string, string.replace("'", '"')])
    return re.compile(
        rf"""(?P<comment>{comment})
        |(?P<inert>{string}|\bdistinct\s+from\b|\bextract\s*\(\s*\w+\s+from\b)
        |{_RELATION.pattern}
        |(?P<bind>%(?:\(\w+\))?[sdf]\b|(?<![:\w\[]):\d+|\?(?![|&?]))
        |(?P<percent>%%)
        |(?P<word>(?<!\w)\w*(?:[{_HOLES}]|{_FIELD})[\w{_HOLES}]*)""",
        re.I | re.S | re.X,
    )


def _without_comments(text: str, tokens: list[re.Match[str]]) -> str:
    pieces: list[str] = []
    position = 0
    for comment in (token for token in tokens if token.lastgroup == "comment"):
        pieces += (text[position : comment.start()], " " * len(comment[0]))
        position = comment.end()
    return "".join(pieces) + text[position:]


def _around(code: str, start: int, end: int) -> tuple[str, str]:
    """The code before and after a span, with each run of space made one space."""
    before, after = code[:start].rstrip(), code[end:].lstrip()
    left = " ".join(before[-_LOOK_AROUND:].split()) + " " * (len(before) < start)
    right = " " * (len(after) < len(code) - end) + " ".join(after[:_LOOK_AROUND].split())
    return left, right


def _relation(masked: MaskedSql, chars: Chars, table: TableName, assume_table: bool) -> None:
    parts = list(re.finditer(r'[^."`\[\]]+', text_of(chars)))
    ours = dict(zip(reversed(parts), reversed(table), strict=False))
    if not all(_fits(part[0], name) for part, name in ours.items()):
        ours = {}
    position = 0
    for part in (part for part in parts if _UNKNOWN.search(part[0])):
        first = chars[part.start()]
        # Code that leaves only the database open runs against each environment's copy.
        is_guessed = part in ours and part in parts[-2:]
        if is_guessed:
            masked.guessed.append(_place(first))
            masked.fitting += [_place(first)] * _is_distinctive(parts[-1][0], table.table)
            masked.may_read_ctes |= len(parts) == 1
        is_ours = part in ours and (assume_table or not is_guessed)
        name = ours[part] if is_ours else _UNKNOWN.sub(MASK, part[0])
        masked.chars += (*chars[position : part.start()], *_placeholder(name, first))
        position = part.end()
    masked.chars += chars[position:]


def _is_cte(name: str, code: str) -> bool:
    """Whether the code defines a CTE of this name, which is written out at least in part."""
    definition = rf"(?:\bwith\s|,)\s*{re.escape(name)}\s+as\s*\("
    return not _UNKNOWN.fullmatch(name) and re.search(definition, code, re.I) is not None


def _spelling(word: str) -> str:
    return ".*".join(map(re.escape, _UNKNOWN.split(word)))


def _fits(written: str, name: str) -> bool:
    """Whether a part of a table's name may be `name`, a wildcard over it, or one of its shards."""
    forms = (written.replace("*", HOLE), re.sub(rf"(?<=\w)[_$][{VALUE}*]$", "", written))
    return any(re.fullmatch(_spelling(each), name, re.I) for each in forms)


def _is_distinctive(written: str, name: str) -> bool:
    """Whether the fixed part of a name that fits says enough: `ord{x}` does, `{x}_v1` does not."""
    fixed, whole = (re.findall(r"[^\W\d_]", _UNKNOWN.sub("", each)) for each in (written, name))
    is_most = 2 * len(fixed) >= len(whole) and len(fixed) >= min(_FEWEST_LETTERS, len(whole))
    return is_most or len(fixed) >= _ENOUGH_LETTERS


def _operand(masked: MaskedSql, chars: Chars, before: str, after: str, *, is_value: bool) -> None:
    word = text_of(chars)
    text, meaning = stand_in(_UNKNOWN.sub(HOLE, word), before, after, is_value=is_value)
    offset = _place(next((char for char in chars if char.value == HOLE), chars[0]))
    if meaning is Meaning.STATEMENTS:
        masked.statements.append(offset)
    elif meaning is not Meaning.VALUE:
        spelling = _spelling(word) if meaning is Meaning.NAME else ".*"
        masked.dynamic.append(Fragment(offset, len(masked.chars), spelling))
    masked.assumes_values |= not is_value
    masked.chars += _placeholder(text, chars[0])


def _place(hole: Char) -> int:
    """Where the unknown text enters the query, rather than where it comes from."""
    return (hole.field or hole).start


def _placeholder(text: str, first: Char) -> Chars:
    return tuple(char._replace(field=first.field) for char in generated(text, first.start))
