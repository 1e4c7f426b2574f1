"""Reads SQL, with or without Jinja, into a coarse tree of clauses, their items and brackets.

It only serves to propose edits: what a text means is for the proof to say. sqlglot's tokenizer does
not fit: it needs a dialect, raises on what it cannot read, knows no `{{ ref() }}`, and splits
dotted names. The ids of stored lessons depend on these tokens.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from sqlglot.parser import Parser
from sqlglot.tokens import Tokenizer

from tidegate.code.sql.dialects import RESERVED

_PART = r'(?:[^\W\d][\w$]*|"[^"\n]+"|`[^`\n]+`|\[[^\W\d][\w ]*\])'
_TOKEN = re.compile(
    rf"""
      (?P<comment> --[^\n]* | /\*.*?(?:\*/|\Z) | \{{\#.*?(?:\#\}}|\Z) )
    | (?P<relation> \{{\{{-?\s*(?:ref|source)\s*\([^()]{{0,300}}?
                    (?P<model>\w+)['"]\s*\)\s*-?\}}\}} )
    | (?P<value> '(?:[^']|'')*' | \d[\w.]* )
    | (?P<name> (?P<qualifier>(?:{_PART}\.){{0,6}}) (?P<last>{_PART}|\*) )
    | (?P<mark> \{{[{{%]-? | -?[%}}]\}} | :: | [<>!]= | <> | \|\| | => | \S )
    """,
    re.VERBOSE | re.DOTALL,
)
_KEYWORDS = RESERVED | {"merge", "over"}
_CALLS = {
    *map(str.lower, (*Parser.FUNCTIONS, *Parser.FUNCTION_PARSERS)),
    *("exclude", "rename", "replace", "ref", "source", "var", "adapter.quote", "dbt.cast"),
    *("dbt.safe_cast", "dbt_utils.star", "dbt_utils.generate_surrogate_key"),
}
_TYPES = {word.lower() for word, kind in Tokenizer.KEYWORDS.items() if kind in Parser.TYPE_TOKENS}
_OPENS_CALL = re.compile(r"\s*\(")
_ENDS_CAST = re.compile(r"\s*[()]")
TokenKind = Literal["word", "mark", "name", "value", "relation"]
MAX_TOKENS = 20_000
_MAX_DEPTH = 60
_CLOSERS = {"(": ")", "[": "]", "{{": "}}", "{%": "%}", "case": "end"}
_CLAUSES = {
    *("with", "select", "from", "join", "on", "using", "where", "group", "having", "qualify"),
    *("order", "limit", "union", "intersect", "insert", "update", "set", "values", ";"),
    *("delete", "returning"),
}
_CLAUSES_WITH_NAMES = {"names", "insert", "using", "with"}
_NAME_LIST_OPENERS = {"except", "exclude", "rename"}
_LEADING_WORDS = {"by", "distinct", "all"}
_JOIN_KINDS = {"left", "right", "full", "inner", "outer", "cross", "natural"}


@dataclass(frozen=True)
class Token:
    """One token; a dotted name is one.

    Words and marks belong to the language. Every other kind is the user's own text.
    """

    kind: TokenKind
    text: str
    start: int
    name: str
    """In lower case, without qualifier or quotes."""
    qualifier: str = ""
    """As written, with its last dot."""
    in_jinja: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def key(self) -> str:
        """The same for two spellings of one token."""
        if self.kind == "value":
            return self.text
        return f"{{{self.name}}}" if self.kind == "relation" else self.qualifier.lower() + self.name

    @property
    def is_star(self) -> bool:
        return self.kind == "name" and self.name == "*"


@dataclass
class SyntaxNode:
    """One token, or a bracket with the function's name before it and the items inside."""

    tokens: list[Token]
    items: list["ClauseItem"] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(token.key for token in self.tokens)


@dataclass
class ClauseItem:
    """What stands between two commas, ANDs or clause keywords."""

    clause: str
    """Its keyword; in brackets `arguments`, or `names` where no expression may stand."""
    lead: Token | None
    """The keyword or separator before it."""
    nodes: list[SyntaxNode] = field(default_factory=list)

    @property
    def tokens(self) -> list[Token]:
        return [token for node in self.nodes for token in node.tokens]

    @property
    def key(self) -> tuple[str, ...]:
        return (self.clause, *(token.key for token in self.tokens))

    @property
    def continues(self) -> bool:
        """Whether it follows another item of its clause."""
        return self.lead is not None and self.lead.key in (",", "and")


class SyntaxTree:
    """A text's tokens, and its top-level items.

    A text past the limits has no tokens and no items, so it teaches and matches nothing.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = tokenize(text)
        self._next = 0
        if len(self.tokens) > MAX_TOKENS:
            self.tokens = []
        self.items = self._items("names", closer=None, depth=0)

    def between(self, first: Token, last: Token) -> list[Token]:
        """The tokens from `first` to `last`, both included."""
        return [token for token in self.tokens if first.start <= token.start <= last.start]

    def lists(self) -> Iterator[list[ClauseItem]]:
        """The items of the whole text, and those of each bracket."""
        pending = [self.items]
        while pending:
            items = pending.pop()
            yield items
            pending += [node.items for item in items for node in item.nodes if node.items]

    def _items(self, clause: str, closer: str | None, depth: int) -> list[ClauseItem]:
        items = [ClauseItem(clause, None)]
        while self._next < len(self.tokens) and self.tokens[self._next].key != closer:
            token, item = self.tokens[self._next], items[-1]
            word = token.key if token.kind in ("word", "mark") else ""
            self._next += 1
            last = item.nodes[-1].tokens if item.nodes else []
            previous = self.tokens[self._next - 2].key if self._next > 1 else ""
            if word == "from" and previous in ("distinct", "delete"):
                item.nodes.append(SyntaxNode([token]))
            elif word in _CLAUSES:
                items.append(ClauseItem("names" if word == ";" else word, token))
            elif word == "," or (word == "and" and not _is_in_between(item)):
                items.append(ClauseItem(item.clause, token))
            elif word in _CLOSERS and depth < _MAX_DEPTH:
                follows_name = len(last) == 1 and last[0].kind in ("word", "name")
                is_call = word == "(" and follows_name and last[0].end == token.start
                head = item.nodes.pop().tokens if is_call else []
                first = self._next - 1
                has_names = item.clause in _CLAUSES_WITH_NAMES or previous in _NAME_LIST_OPENERS
                inside = "names" if has_names else "arguments"
                inner = self._items(inside, _CLOSERS[word], depth + 1)
                self._next += 1
                item.nodes.append(SyntaxNode(head + self.tokens[first : self._next], inner))
            elif not self._belongs_to_keyword(word, item):
                item.nodes.append(SyntaxNode([token]))
        return [item for item in items if item.nodes]

    def _belongs_to_keyword(self, word: str, item: ClauseItem) -> bool:
        is_call = self._next < len(self.tokens) and self.tokens[self._next].key == "("
        return (word in _LEADING_WORDS and not item.nodes) or (word in _JOIN_KINDS and not is_call)


def tokenize(text: str) -> list[Token]:
    """Split the text into tokens, leaving out comments."""
    tokens: list[Token] = []
    in_jinja = False
    for found in _TOKEN.finditer(text):
        if found["comment"]:
            continue
        tokens.append(_token(found, tokens[-1].key if tokens else "", in_jinja))
        if found["mark"] and found[0].strip("-") in ("{{", "{%", "}}", "%}"):
            in_jinja = found[0].startswith("{")
    return tokens


def is_balanced(tokens: Sequence[Token]) -> bool:
    """Whether as many parentheses close as open."""
    keys = [token.key for token in tokens]
    return keys.count("(") == keys.count(")")


def _token(found: re.Match[str], previous: str, in_jinja: bool) -> Token:
    text, start, lowered = found[0], found.start(), found[0].lower()
    if found["relation"]:
        return Token("relation", text, start, found["model"].lower())
    if found["value"] or (in_jinja and text.startswith('"')):
        return Token("value", text, start, lowered.strip("'\""), in_jinja=in_jinja)
    if found["mark"] or (text == "*" and previous not in ("select", "distinct", "all", ",")):
        # A lone character outside ASCII is nobody's syntax.
        return Token("mark" if text.isascii() else "value", text, start, text.strip("-") or text)
    is_call = _OPENS_CALL.match(found.string, found.end())
    is_type = previous == "::" or (previous == "as" and _ENDS_CAST.match(found.string, found.end()))
    if lowered in _KEYWORDS or (is_call and lowered in _CALLS) or (is_type and lowered in _TYPES):
        return Token("word", text, start, lowered)
    name = found["last"].strip('"`[]').lower().rpartition(".")[2]
    return Token("name", text, start, name, found["qualifier"], in_jinja)


def _is_in_between(item: ClauseItem) -> bool:
    keys = [node.tokens[0].key for node in item.nodes]
    return keys.count("between") > keys.count("and")
