"""Chooses, from the code around it, what parses in place of an unknown part of a statement."""

import re
from enum import Enum, auto

from tidegate.code.embedded.text import HOLE, VALUE
from tidegate.code.sql.dialects import RESERVED
from tidegate.code.words import word_set

MASK = "_tidegate"

_TAKES_A_LIST = re.compile(r"\b(in|values) ?$", re.I)
_TAKES_A_NAME = re.compile(r"\bas [\"`]?$", re.I)
_TAKES_A_VALUE = re.compile(
    r"([=<>+/-]|[\w)] ?(?<!select )\*|\b(i?like|between|limit|offset|interval|top|date|timestamp"
    r"|then|else|as)|\bbetween (- ?)?\S+ and|\b(in|values) ?\(([^()]*,)?|\b(any|all) ?\() ?$",
    re.I,
)
_TAKES_A_NUMBER = re.compile(r"\b(top|interval) ?$", re.I)
_TAKES_A_DIRECTION = re.compile(r"\border by [^()]*[\w\"`)](?<!\bby) $", re.I)
_STATEMENT_ENDED = re.compile(rf"(^|;)[ {HOLE}]*$")
_STATEMENT_WORD = "select|with|create|insert|update|delete|merge|declare|set|assert|begin|drop|if"
_STATEMENT_FOLLOWS = re.compile(rf"[ {HOLE}]*($|;|({_STATEMENT_WORD})\b)", re.I)
_NAMED_CTE = re.compile(rf"[ {HOLE}]*\w[\w{HOLE}]* as ?\(", re.I)
_OPENS_A_CTE = re.compile(r"(\bwith|\) ?,) ?$", re.I)
_AFTER_A_CTE = re.compile(rf" ?(select\b|,{_NAMED_CTE.pattern})", re.I)
_LAST_WORD = re.compile(rf"(\w+|[)\]'{HOLE}{VALUE}]|[\"`](?= )) ?$")
_ENDS_AN_OPERAND = word_set("asc desc end false null true")
_WANTS_MORE = RESERVED - _ENDS_AN_OPERAND | word_set("over partition recursive escape zone")


class Meaning(Enum):
    """What an unknown part is taken to be."""

    VALUE = auto()
    """A value, an alias or a type, which uses no column."""
    NAME = auto()
    """A part of one name, as in `{metric}_count`."""
    SQL = auto()
    STATEMENTS = auto()


def stand_in(word: str, before: str, after: str, *, is_value: bool) -> tuple[str, Meaning]:
    """The text for a word with holes in it, given the code on each side with single spaces."""
    is_alone = not word.strip(HOLE)
    name = word.replace(HOLE, MASK)
    if _TAKES_A_LIST.search(before):
        return f"(:{MASK})", Meaning.VALUE
    if _TAKES_A_NAME.search(before):
        # Before a bracket it may be the type of a cast.
        return "int" if is_alone and after.lstrip().startswith(")") else name, Meaning.VALUE
    if is_value or (is_alone and _TAKES_A_VALUE.search(before)):
        return "1" if _TAKES_A_NUMBER.search(before) else f":{MASK}", Meaning.VALUE
    if is_alone:
        return _clause(before, after)
    is_one_name = not word.startswith(HOLE) or word.lstrip(HOLE).startswith("_")
    return name, Meaning.NAME if is_one_name else Meaning.SQL


def _clause(before: str, after: str) -> tuple[str, Meaning]:
    """The text for a hole that may be anything from a name to several statements."""
    if _STATEMENT_ENDED.search(before) and _STATEMENT_FOLLOWS.match(after):
        return " ", Meaning.STATEMENTS
    if _TAKES_A_DIRECTION.search(before):
        return "asc", Meaning.SQL
    if _OPENS_A_CTE.search(before):
        if _NAMED_CTE.match(after):
            return " ", Meaning.SQL
        if _AFTER_A_CTE.match(after):
            return f"{MASK} as (select 1)", Meaning.SQL
    last = _LAST_WORD.search(before)
    follows_operand = last is not None and last[1].lower() not in _WANTS_MORE
    return " " if follows_operand else MASK, Meaning.SQL
