"""Tells which words of a hook can mean a column of its own table, without parsing it."""

import re

_VALUE = re.compile(r"(?:[=<>]|\b(?:is|like|when|then|else|in\s*\())(?:\s*,?\s*'[^']*')+", re.I)
_TAG = re.compile(r"{{.*?}}|{%.*?%}", re.S)
_TABLE = re.compile(
    r"\b(?:from|join|using|into|update|table|references|(?:index\b[^;(]*?\bon))\s+"
    r"(?:(?:if|not|exists|only|table)\s+)*+(?!(?:set|on|to|using|btree|hash|gin|gist|brin)\b)"
    r"""((?:{{.*?}}|[\w."`\[\]-])+)""",
    re.I | re.S,
)
_THIS = re.compile(r"{{-?\s*this\b[^{}]*}}\W?\Z")


def without_values(hook: str) -> str:
    """Blank the strings that are data. One that is an argument may be a column's name."""
    tags = [range(*each.span()) for each in _TAG.finditer(hook)]

    def blank(value: re.Match[str]) -> str:
        return value[0] if any(value.start() in each for each in tags) else " " * len(value[0])

    return _VALUE.sub(blank, hook)


def names_another_table(hook: str, own_name: str = "") -> bool:
    """Whether it reads, writes or refers to a table other than the one that it runs for."""
    tables = (each[1] for each in _TABLE.finditer(without_values(hook)))
    return any(
        not _THIS.search(each) and each.split(".")[-1].strip('"`[]').lower() != own_name.lower()
        for each in tables
    )
