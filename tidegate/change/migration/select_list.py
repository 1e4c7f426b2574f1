"""Finds the items of a query's outermost select list, or of a bracket, in SQL or a template."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from tidegate.code.edits import Splice, line_end
from tidegate.code.sql.dialects import Rules

THIS = "this____"
_JINJA = re.compile(r"""{#.*?#}|{%.*?%}|{{(?:'[^']*'|"[^"]*"|[^'"])*?}}""", re.S)
_OPENERS = (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.L_BRACE)
_CLOSERS = (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.R_BRACE)
_SET_OPERATORS = ("union", "intersect", "except", "minus")


def masked(template: str) -> str:
    """Turn a template into SQL of the same length: expressions become names, other Jinja spaces."""

    def mask(found: re.Match[str]) -> str:
        code = found[0]
        if not code.startswith("{{") or re.match(r"{{-?\s*config\s*\(", code):
            return re.sub(r"[^\r\n]", " ", code)
        return THIS.ljust(len(code)) if code.strip("{}- ") == "this" else "_" * len(code)

    return _JINJA.sub(mask, template)


def config_calls(template: str) -> list[re.Match[str]]:
    """Find the `{{ config(...) }}` calls in a template."""
    return [each for each in _JINJA.finditer(template) if re.match(r"{{-?\s*config\b", each[0])]


def indent_at(text: str, offset: int) -> str:
    """The indentation of the line that holds `offset`."""
    line = text[:offset].rpartition("\n")[2]
    return line[: len(line) - len(line.lstrip())]


@dataclass(frozen=True)
class Item:
    """One item of a list with commas."""

    tokens: Sequence[Token]

    @property
    def start(self) -> int:
        """The offset of its first token."""
        return self.tokens[0].start

    @property
    def end(self) -> int:
        """The offset after its last token."""
        return self.tokens[-1].end + 1

    @property
    def is_star(self) -> bool:
        """Whether it is a bare `*`."""
        return len(self.tokens) == 1 and self.tokens[0].token_type is TokenType.STAR

    @property
    def is_column(self) -> bool:
        """Whether it is only a name, qualified or not."""
        return len(self.tokens) % 2 == 1 and all(each.text == "." for each in self.tokens[1::2])

    @property
    def is_aliased(self) -> bool:
        """Whether it ends in `AS name`."""
        return len(self.tokens) > 2 and self.tokens[-2].token_type is TokenType.ALIAS

    @property
    def name(self) -> str:
        """Its output name in lower case; empty if it takes a parser to tell."""
        return self.tokens[-1].text.lower() if self.is_aliased or self.is_column else ""

    @property
    def value(self) -> "Item":
        """The item without its alias."""
        return Item(self.tokens[:-2]) if self.is_aliased else self


@dataclass(frozen=True)
class Items:
    """A list with commas, and the text that it stands in."""

    text: str
    items: Sequence[Item]

    def source(self, item: Item) -> str:
        """An item as the text has it."""
        return self.text[item.start : item.end]

    def appended(self, additions: Sequence[str]) -> list[Splice]:
        """Add items in the list's own layout. A comment after the last item stays with it."""
        text, last = self.text, self.items[-1]
        before = text[: last.start].rpartition("\n")[2]
        rest = re.compile(r"[ \t]*(,?)[ \t]*(--[^\r\n]*)?(?=\r?\n)").match(text, last.end)
        if before.strip(" \t,") or not rest:
            return [Splice(last.end, last.end, "".join(f", {each}" for each in additions))]
        lines = [f"{line_end(text)}{before}{each}" for each in additions]
        if "," in before:
            return [Splice(rest.end(), rest.end(), "".join(lines))]
        comma = Splice(last.end, last.end, "" if rest[1] else ",")
        return [comma, Splice(rest.end(), rest.end(), ",".join(lines) + rest[1])]

    def removed(self, item: Item) -> list[Splice]:
        """Remove an item and one comma, and its lines with their comment if it has them alone."""
        text, index = self.text, self.items.index(item)
        before = text[: item.start].rpartition("\n")[2]
        rest = re.compile(r"[ \t]*(,?)[ \t]*(--[^\r\n]*)?\r?\n").match(text, item.end)
        commas = before.count(",") + len(rest[1] if rest else "")
        is_last = index == len(self.items) - 1
        if rest and not before.strip(" \t,") and commas < 2:
            lines = Splice(item.start - len(before), rest.end(), "")
            if commas:
                return [lines]
            start = self.items[index - 1].end if is_last else rest.end()
            if comma := re.compile(r"\s*(,)").match(text, start):
                return [lines, Splice(*comma.span(1), "" if is_last else " ")]
        if is_last:
            return [Splice(self.items[index - 1].end, item.end, "")]
        return [Splice(item.start, self.items[index + 1].start, "")]


@dataclass(frozen=True)
class SelectList(Items):
    """The outermost select list of a query."""

    is_distinct: bool
    clauses: Sequence[Token]
    """From FROM on."""

    def named(self, name: str) -> Item | None:
        """The item with this output name."""
        return next((item for item in self.items if item.name == name.lower()), None)

    @property
    def names(self) -> tuple[str, ...] | None:
        """The output names; None unless every item shows its own."""
        is_plain = all(item.name.strip("_*") for item in self.items)
        return tuple(item.tokens[-1].text for item in self.items) if is_plain else None

    @property
    def words(self) -> list[str]:
        """The tokens of the list and of the clauses after it, in lower case."""
        tokens = (*(token for item in self.items for token in item.tokens), *self.clauses)
        return [token.text.lower() for token in tokens]

    @property
    def counts_on_positions(self) -> bool:
        """Whether GROUP BY or ORDER BY may mean items by their number, or all of them."""
        outer = " ".join(token.text.lower() for token in _outermost(self.clauses))
        by_macro = self.clauses and re.search(
            "(group|order)_by", self.text[self.clauses[0].start :]
        )
        return bool(by_macro or re.search(r"(group|order) by (.*, )?(\d+|all|___+)\b", outer))


def select_list(text: str, rules: Rules) -> SelectList | None:
    """Find the outermost select list.

    None for a set operation, and for a list that Jinja's loops or conditions write.
    """
    try:
        tokens = rules.parser.tokenize(masked(text))
    except SqlglotError:
        return None
    outer = _outermost(tokens)
    selects = [token for token in outer if token.token_type is TokenType.SELECT]
    if len(selects) != 1 or any(token.text.lower() in _SET_OPERATORS for token in outer):
        return None
    first = tokens.index(selects[0]) + 1
    ends = [
        tokens.index(token)
        for previous, token in pairwise(outer)
        if token.token_type is TokenType.FROM and previous.token_type is not TokenType.DISTINCT
    ]
    end = next((index for index in ends if index > first), len(tokens))
    is_distinct = first < end and tokens[first].token_type is TokenType.DISTINCT
    listed = tokens[first + is_distinct : end]
    if not listed or listed[0].text.lower() in ("on", "top", "all", "as"):
        return None
    stop = tokens[end].start if end < len(tokens) else len(text)
    if "{%" in text[selects[0].start : stop]:
        return None
    return SelectList(text, split(listed), is_distinct, tokens[end:])


def split(tokens: Sequence[Token]) -> list[Item]:
    """Split tokens at the commas outside brackets."""
    commas = {id(each) for each in _outermost(tokens) if each.token_type is TokenType.COMMA}
    edges = [-1, *(i for i, token in enumerate(tokens) if id(token) in commas), len(tokens)]
    return [Item(tokens[a + 1 : b]) for a, b in pairwise(edges) if a + 1 < b]


def bracketed(tokens: Sequence[Token]) -> Sequence[Token]:
    """What stands in the first pair of brackets."""
    edges = [each for each in _outermost(tokens) if each.token_type in (*_OPENERS, *_CLOSERS)]
    return tokens[tokens.index(edges[0]) + 1 : tokens.index(edges[1])]


def _outermost(tokens: Sequence[Token]) -> list[Token]:
    found, depth = [], 0
    for token in tokens:
        depth -= token.token_type in _CLOSERS
        if depth == 0:
            found.append(token)
        depth += token.token_type in _OPENERS
    return found
