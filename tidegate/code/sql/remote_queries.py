"""Finds the queries that a statement sends to another database as strings."""

import re
from collections.abc import Iterator

from sqlglot.tokenizer_core import Token

from tidegate.code.sql.client_commands import as_kind

_SENDS = re.compile(r"\b(external_query|openquery|dblink|(postgres|mysql|sqlite)_query)\b", re.I)
_ONE_QUERY = re.compile(r"\s*(select|with)\b[^;]*;?\s*", re.I)
# The function, its bracket, a connection, a comma, and then the query.
_PLACE_OF_QUERY = 4


def remote_queries(tokens: list[Token], script: str) -> Iterator[Token]:
    """The strings that each hold one whole query, written with no escapes."""
    if not _SENDS.search(script, tokens[0].start, tokens[-1].end):
        return
    later = tokens[_PLACE_OF_QUERY:]
    for function, string, after in zip(tokens, later, later[1:], strict=False):
        is_whole = "STRING" in string.token_type.name and after.text in (",", ")")
        if is_whole and _SENDS.fullmatch(function.text) and _ONE_QUERY.fullmatch(string.text):
            yield from [string] if string.text in script[string.start : string.end] else []


def without_remote_queries(tokens: list[Token], script: str) -> list[Token]:
    """The tokens with those strings blank. Each is a statement by itself, and keeps its result."""
    remote = {string.start for string in remote_queries(tokens, script)}
    if not remote:
        return tokens
    return [as_kind(t, t.token_type, " ") if t.start in remote else t for t in tokens]
