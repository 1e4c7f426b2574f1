"""Finds the places outside SQL where code names a column."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import libcst as cst

from tidegate.code.embedded.masking import is_statement
from tidegate.code.python.syntax import ParsedModule, last_name
from tidegate.code.python.values import TextUse
from tidegate.code.words import Words

_KEYED_BY_COLUMN = re.compile(
    r"agg(regate)?|rename|astype|cast|fillna|with_?[cC]olumns\w*|insert\w*|upsert|values|update"
    r"|execute\w*|DataFrame|createDataFrame|read_\w+|to_sql"
)
_EFFECTS = {
    "a filter": r"filter\w*|where|query|exclude|having|dropna|isin|between",
    "a join": r"merge\w*|join\w*",
    "the grouping": r"group_?[bB]y|pivot\w*|partitionBy|over",
    "the ordering": r"sort\w*|order_?[bB]y|order|nlargest|nsmallest",
    "which rows are distinct": r"drop_?[dD]uplicates|unique|distinct",
}


@dataclass(frozen=True)
class ColumnMention:
    """A column's name as the code spells it, and where."""

    offset: int
    word: str


def keys_given_to(call: cst.Call, uses: Sequence[TextUse], words: Words) -> Iterator[ColumnMention]:
    """The dict keys in a call that are among `words`.

    Beside a table's name, a dict's keys are likely to be its columns.
    """
    for use in uses:
        if use.keyword == "{}" and use.call and use.call.node is call:
            for found in words.find(use.text.string):
                yield ColumnMention(use.text.chars[found.start()].start, found[0])


def mentions(syntax: ParsedModule, uses: Sequence[TextUse], words: Words) -> list[ColumnMention]:
    """The strings, attributes and keyword arguments that spell one of `words`.

    A key of a plain dict, a variable and a message that share the spelling do not count.
    """
    found = [*_in_strings(uses, words), *_in_names(syntax, words)]
    return sorted({each.offset: each for each in found}.values(), key=lambda each: each.offset)


def _in_strings(uses: Sequence[TextUse], words: Words) -> Iterator[ColumnMention]:
    for use in uses:
        if use.role not in ("argument", "other") or is_statement(use.text.string):
            continue
        if use.keyword == "{}" and not (use.call and _KEYED_BY_COLUMN.fullmatch(use.call.name)):
            continue
        for found in words.find(use.text.string):
            offset = use.text.chars[found.start()].start
            yield ColumnMention(offset, found[0])


def _in_names(syntax: ParsedModule, words: Words) -> Iterator[ColumnMention]:
    for spelling, names in syntax.names.items():
        # Django writes a condition as `amount__gt=0`.
        word = spelling.partition("__")[0]
        for name in names if words.occur_in(word) else ():
            parent = syntax.parents[name]
            is_attribute = isinstance(parent, cst.Attribute) and parent.attr is name
            is_keyword = isinstance(parent, cst.Arg) and parent.keyword is name
            if is_attribute or is_keyword:
                yield ColumnMention(syntax.start(name), word)


def effect(syntax: ParsedModule, mention: ColumnMention) -> str:
    """Say what a mention bears on, such as "a filter", for a message."""
    inner, compared = syntax.node_at(mention.offset), False
    for node in syntax.ancestors(inner):
        compared |= isinstance(node, cst.Comparison)
        if isinstance(node, cst.Subscript) and compared and inner is not node.value:
            return "a filter"
        if isinstance(node, cst.Call) and inner is not node.func:
            for name, methods in _EFFECTS.items():
                if re.fullmatch(methods, last_name(node)):
                    return name
        inner = node
    return "the output"
