"""Judges the calls in a query that were not followed, by the spelling of the code behind them."""

import re
from collections.abc import Callable, Iterable, Iterator

from tidegate.code.embedded.text import HOLE, VALUE, Char, Chars, text_of
from tidegate.code.problems import Problem
from tidegate.code.table_mentions import Schema, TableMentions
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind
from tidegate.patching.model import PatchRequest, changed_columns

CodeBehind = Callable[[str], str | None]
"""Gives a call with all the code that it may run; None if that cannot be told."""

_STAR = re.compile(
    r"""(\bselect|\bdistinct|[,."'`])\s*\*|\bstar\b|\bnatural\b|columns_to_types""", re.I
)
_GAP = r"(?:\s|--[^\n]*\n|/\*.*?\*/)"
_EXPECTS_A_VALUE = re.compile(
    rf"(?:[,(=<>+*/|-]|\b(?:select|distinct|where|having|on|and|or|not|by|when|then|else)){_GAP}*\Z",
    re.I | re.S,
)
_ENDS_A_VALUE = re.compile(
    rf"{_GAP}*(?:[,)=<>+*/|;-]|\Z|(?:as|from|where|and|or|is|in|then|else|when|end|group|order|having"
    r"|qualify|limit|union|left|right|inner|full|cross|join|on|using|asc|desc)\b)",
    re.I | re.S,
)
_EXPECTS_A_NAME = re.compile(
    rf"(?:\S|\b(?:from|join|into|update|table|with|as){_GAP}+|\A\s*)\Z", re.I | re.S
)
_LOOK_BACK = 200


class UnknownCalls:
    """A call can only use a column, or read the table, if its code spells that name or a star."""

    def __init__(self, request: PatchRequest) -> None:
        self._request = request
        self._table = TableMentions(request.table)
        self._names = (changed_columns(request), Words(request.new_names))

    def settled(self, chars: Chars, source: str, behind: CodeBehind) -> Chars:
        """The text with a plain value, or nothing, for each call that the change cannot touch."""
        text, settled = text_of(chars), list(chars)
        for at in (found.start() for found in re.finditer(HOLE, text)):
            call = _call_of(chars[at], source)
            code = behind(call) if call else None
            if code is not None and not self._may_be_touched(code):
                settled[at] = chars[at]._replace(value=_stand_in(text, at))
        return tuple(settled)

    def given_the_table(
        self, texts: Iterable[Chars], source: str, behind: CodeBehind
    ) -> Iterator[Problem]:
        """Report the calls that are given the table or name it, and so may take any column."""
        reason = (
            f"This call is given {self._request.table}, or names it, and tidegate does not run it. "
            "Check by hand which columns it takes."
        )
        holes = (char for chars in texts for char in chars if char.value == HOLE and char.field)
        for start, call in {each.start: _call_of(each, source) for each in holes}.items():
            if self._names_table(behind(call) or call):
                yield Problem.unknown(FindingKind.RUNTIME, start, reason)

    def _may_be_touched(self, code: str) -> bool:
        is_spelt = any(each.occur_in(code) for each in self._names)
        return is_spelt or _STAR.search(code) is not None or self._names_table(code)

    def _names_table(self, code: str) -> bool:
        for each in self._table.find(code):
            is_a_string = re.fullmatch(r"""(["'`])\w+\1""", code[each.start - 1 : each.end + 1])
            is_qualified = code[: each.start].endswith(".") and not self._table.schemas
            is_named = each.is_queried or each.schema is Schema.SAME or is_a_string or is_qualified
            if is_named and each.schema is not Schema.OTHER:
                return True
        return False


def _call_of(hole: Char, source: str) -> str:
    return source[hole.field.start : hole.field.end] if hole.field else ""


def _stand_in(text: str, at: int) -> str:
    """What makes the SQL around a call parse. It stays a hole where its part is not plain."""
    before = text[max(0, at - _LOOK_BACK) : at]
    if not _ENDS_A_VALUE.match(text, at + 1):
        return HOLE
    if _EXPECTS_A_VALUE.search(before):
        # DuckDB reads a parameter after SELECT as an alias.
        return "1" if before.rstrip().lower().endswith("select") else VALUE
    return HOLE if _EXPECTS_A_NAME.search(before) else " "
