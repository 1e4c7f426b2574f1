"""Tells SQL from other strings, by their first words."""

import re

from tidegate.code.embedded.text import HOLE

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


def is_statement(text: str) -> bool:
    """Whether the text is a whole SQL statement."""
    return _STATEMENT.match(text) is not None


def is_fragment(text: str) -> bool:
    """Whether the text starts like a clause or a condition."""
    return _FRAGMENT.match(text) is not None


def holds_query(text: str) -> bool:
    """Whether a query stands anywhere in the text, as it may in a shell command."""
    return _QUERY_INSIDE.search(text) is not None
