"""A syntax tree that keeps every token's place: clauses, their items, and what brackets hold.

It is coarse on purpose. It reads any dialect and unrendered Jinja, and only proposes edits: what
a text means is for the proof to say.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tidegate.patching.learning.tokens import Token, tokenize

MAX_TOKENS = 20_000
_MAX_DEPTH = 60
_CLOSERS = {"(": ")", "[": "]", "{{": "}}", "{%": "%}", "case": "end"}
_CLAUSES = {
    *("with", "select", "from", "join", "on", "using", "where", "group", "having", "qualify"),
    *("order", "limit", "union", "intersect", "insert", "update", "set", "values", ";"),
    *("delete", "returning"),
}
_CLAUSES_WITH_NAME_LISTS = {"names", "insert", "using", "with"}
_NAME_LIST_OPENERS = {"except", "exclude", "rename"}
_LEADING_WORDS = {"by", "distinct", "all"}
_JOIN_KINDS = {"left", "right", "full", "inner", "outer", "cross", "natural"}


@dataclass
class Node:
    """One token, or a bracket with the function's name before it and the items inside."""

    tokens: list[Token]
    items: list["Item"] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, ...]:
        return tuple(token.key for token in self.tokens)


@dataclass
class Item:
    """What stands between two commas, ANDs or clause keywords."""

    clause: str
    """Its keyword; in brackets `arguments`, or `names` where no expression may stand."""
    lead: Token | None
    """The keyword or separator before it."""
    nodes: list[Node] = field(default_factory=list)

    @property
    def tokens(self) -> list[Token]:
        return [token for node in self.nodes for token in node.tokens]

    @property
    def key(self) -> tuple[str, ...]:
        return (self.clause, *(token.key for token in self.tokens))

    @property
    def continues(self) -> bool:
        return self.lead is not None and self.lead.key in (",", "and")


class Tree:
    """A text past the limits has no tokens and no items, so it teaches and matches nothing."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = tokenize(text)
        self._next = 0
        if len(self.tokens) > MAX_TOKENS:
            self.tokens = []
        self.items = self._items("names", closer=None, depth=0)

    def between(self, first: Token, last: Token) -> list[Token]:
        return [token for token in self.tokens if first.start <= token.start <= last.start]

    def lists(self) -> Iterator[list[Item]]:
        """The items of the whole text, and those of each bracket."""
        pending = [self.items]
        while pending:
            items = pending.pop()
            yield items
            pending += [node.items for item in items for node in item.nodes if node.items]

    def _items(self, clause: str, closer: str | None, depth: int) -> list[Item]:
        items = [Item(clause, None)]
        while self._next < len(self.tokens) and self.tokens[self._next].key != closer:
            token, item = self.tokens[self._next], items[-1]
            word = token.key if token.kind in ("word", "mark") else ""
            self._next += 1
            last = item.nodes[-1].tokens if item.nodes else []
            previous = self.tokens[self._next - 2].key if self._next > 1 else ""
            if word == "from" and previous in ("distinct", "delete"):
                item.nodes.append(Node([token]))
            elif word in _CLAUSES:
                items.append(Item("names" if word == ";" else word, token))
            elif word == "," or (word == "and" and not _is_in_between(item)):
                items.append(Item(item.clause, token))
            elif word in _CLOSERS and depth < _MAX_DEPTH:
                is_call = word == "(" and len(last) == 1 and _names_a_function(last[0], token)
                head = item.nodes.pop().tokens if is_call else []
                first = self._next - 1
                has_names = (
                    item.clause in _CLAUSES_WITH_NAME_LISTS or previous in _NAME_LIST_OPENERS
                )
                inside = "names" if has_names else "arguments"
                inner = self._items(inside, _CLOSERS[word], depth + 1)
                self._next += 1
                item.nodes.append(Node(head + self.tokens[first : self._next], inner))
            elif not self._belongs_to_keyword(word, item):
                item.nodes.append(Node([token]))
        return [item for item in items if item.nodes]

    def _belongs_to_keyword(self, word: str, item: Item) -> bool:
        is_call = self._next < len(self.tokens) and self.tokens[self._next].key == "("
        return (word in _LEADING_WORDS and not item.nodes) or (word in _JOIN_KINDS and not is_call)


def _names_a_function(token: Token, bracket: Token) -> bool:
    return token.kind in ("word", "name") and token.end == bracket.start


def _is_in_between(item: Item) -> bool:
    keys = [node.tokens[0].key for node in item.nodes]
    return keys.count("between") > keys.count("and")
