"""Reads the calls of `ref` and `source` in a template, without rendering it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from tidegate.code.dbt.searches import may_search_tables

CallKey = tuple[str, ...]
"""The arguments that name a table: two for `source`, one for `ref`."""

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CALL = re.compile(r"(ref|source)\s*\(")
_PLAIN_REF = re.compile(r"""ref\(\s*(['"])(\w+)\1\s*\)""")
_NO_CALL = re.compile(r"(?:\w|macro\s+)\Z")
_WORD = re.compile(r"\w+")
_LOOK_BACK = 12
_MAKES_RELATION = re.compile(r"(?:get_relation|Relation\s*\.\s*create)\s*\(")
_NAME_OF_A_RELATION = ("identifier", "name", "table", "alias")
_TAG = re.compile(rf"""{{[{{%](?:[^"'}}%]++|{_STRING}|%(?!}})|}}(?!}}))*+""", re.S)
_ARGUMENT_TOKEN = re.compile(rf"{_STRING}|\w+|\S", re.S)
_MAX_ARGUMENTS_LENGTH = 2000
HOLE = "\0"
"""Stands for a part of a name that is computed."""
_FORMAT_FIELD = re.compile(r"{{.*?}}|{\w*}|%(?:\(\w+\))?[sd]")
_SETTING_AS_TABLE = re.compile(
    # With the words first and in lower case, a search skips ahead to them.
    r"(?:from|join)(?<!\w{5})\s+(?:[\w.\"`-]|{{[^{}]*}}){0,99}?"
    r"{{-?\s*(?:env_)?var\b[^{}]*}}(?![\w\"`]*\.)"
)
_CACHED_TEMPLATES = 16384


@dataclass(frozen=True)
class TableCall:
    """A call of `ref` or `source`. In its arguments, a hole stands for what is computed."""

    arguments: CallKey
    start: int
    end: int

    @property
    def is_computed(self) -> bool:
        """Whether its spelling does not tell the table."""
        return any(HOLE in each for each in self.arguments)

    def may_be(self, key: CallKey) -> bool:
        """Whether the call can give this table."""
        return len(key) == len(self.arguments) and all(map(fits, self.arguments, key))


@lru_cache(_CACHED_TEMPLATES)
def table_calls(template: str) -> tuple[TableCall, ...]:
    """The `ref` and `source` calls in a template."""
    calls = []
    for found in _CALL.finditer(template):
        if _NO_CALL.search(template, max(0, found.start() - _LOOK_BACK), found.start()):
            continue
        # Nearly every call is a plain `ref`, which needs no tokens.
        if plain := _PLAIN_REF.match(template, found.start()):
            calls.append(TableCall((plain[2],), *plain.span()))
        else:
            arguments, end = _arguments(template, found.end())
            key = _key(found[1], arguments)
            calls += [TableCall(key, found.start(), end)] if arguments else []
    return tuple(calls)


def identifiers_made(template: str) -> Iterator[str]:
    """The table names, with their holes, that a template gives to `get_relation` or the like."""
    for found in _MAKES_RELATION.finditer(template) if "elation" in template else ():
        arguments, _ = _arguments(template, found.end())
        named = (each[2:] for each in arguments if each[:2] == ["identifier", "="])
        tokens = next(named, arguments[2] if len(arguments) > 2 else [])
        # Such as `this.identifier`, which is the name of a table that the code has already.
        is_known = tokens[1:-1] == ["."] and tokens[-1] in _NAME_OF_A_RELATION
        yield from [] if is_known else [_pattern(tokens)]


@lru_cache(_CACHED_TEMPLATES)
def names_in_jinja(template: str) -> frozenset[str]:
    """The words in a template's tags, without those of the text between them."""
    return frozenset(_WORD.findall(" ".join(_TAG.findall(template))))


def computes_a_table(template: str) -> bool:
    """Whether a template may read a table whose name it does not spell out."""
    return may_read_any_table(template) or any(each.is_computed for each in table_calls(template))


@lru_cache(_CACHED_TEMPLATES)
def may_read_any_table(template: str) -> bool:
    """Whether a template takes a table's whole name from a setting, or searches for tables."""
    by_setting = "var(" in template and _SETTING_AS_TABLE.search(template.lower())
    return bool(by_setting or may_search_tables(template))


def with_holes(text: str) -> str:
    """Put a hole for each Jinja expression or format field in a text."""
    return _FORMAT_FIELD.sub(HOLE, text)


def _arguments(template: str, start: int) -> tuple[list[list[str]], int]:
    """The tokens of each argument of the call that opens before `start`, and where it ends."""
    arguments: list[list[str]] = [[]]
    depth, end = 0, start
    for token in _ARGUMENT_TOKEN.finditer(template, start, start + _MAX_ARGUMENTS_LENGTH):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        end = token.end()
        if depth < 0:
            break
        if token[0] == "," and not depth:
            arguments.append([])
        else:
            arguments[-1].append(token[0])
    return [each for each in arguments if each], end


def _key(function: str, arguments: list[list[str]]) -> CallKey:
    named = [each for each in arguments if each[:2] not in (["v", "="], ["version", "="])]
    patterns = [_pattern(each[2:] if each[1:2] == ["="] else each) for each in named]
    if function == "ref":
        return (patterns[-1] if patterns else HOLE,)
    is_in_order = len(patterns) >= 2 and named[0][0] != "table_name"
    return tuple(patterns[:2]) if is_in_order else (HOLE, HOLE)


def _pattern(tokens: list[str]) -> str:
    """The text of a sum of strings and names. Anything else may give any text."""
    text = ""
    for token in tokens:
        if token[0] in "'\"" and len(token) > 1:
            text += with_holes(token[1:-1])
        elif token in ("if", "or", "and") or not re.fullmatch(r"\w+|[~+.]", token):
            return HOLE
        elif not text.endswith(HOLE):
            text += HOLE
    return text


def fits(pattern: str, name: str) -> bool:
    """Whether the holes of a pattern can be filled so that it gives the name, in any case."""
    parts = map(re.escape, pattern.split(HOLE))
    return bool(re.fullmatch(".*".join(parts), name, re.I))
