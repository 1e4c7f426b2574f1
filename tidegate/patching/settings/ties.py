"""Finds the parts of a settings file that are about the table.

One rule serves every format. An entry that is called by the table's name, or has a key that gives
it, is about the table, and so is all that it holds, up to any entry that is about another table.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count
from operator import itemgetter

from tidegate.code.outline.entries import Entry, Text
from tidegate.code.table_mentions import Schema, TableMention, TableMentions, is_sentence
from tidegate.patching.settings import keys

_ONE_NAME = re.compile(r"""(?:\{\{.*?\}\}|\w+\([^()]*\)|\S)+""")
_PLAIN_NAME = re.compile(r"""[\w."`\[\]-]*[^\W\d][\w."`\[\]-]*""")
_FILE_NAME = re.compile(r"\.(csv|json\w?|parquet|sql|ya?ml|py|md|txt|gz|sh)$", re.I)
CACHED_DOCUMENTS = 64
"""For how many documents to keep what does not depend on the table."""


@dataclass(frozen=True)
class Scope:
    """Entries that are about the table."""

    top: Entry
    entries: list[Entry]
    is_sure: bool
    """False if the name is bare and nothing calls it a table, so it may be a service or a page."""
    is_keyed: bool = False
    """Whether the table's name is the key of `top`."""


def naming(table: TableMentions, root: Entry) -> list[Entry]:
    """The entries whose key or value may name the table. Nothing nested in prose is among them."""
    by_text = _outside_prose(root)
    found = (each for text in table.among(by_text) for each in by_text[text])
    return [entry for _, entry in sorted(found, key=itemgetter(0))]


@lru_cache(CACHED_DOCUMENTS)
def _outside_prose(root: Entry) -> dict[str, list[tuple[int, Entry]]]:
    """A document's entries with their places in it, by their key and value in lower case."""
    found, pending, places = defaultdict(list), [root], count()
    while pending:
        entry = pending.pop()
        found[f"{entry.key.written}\n{entry.value.written}".lower()].append((next(places), entry))
        if entry.children and not keys.holds_prose(entry):
            pending += reversed(entry.children)
    return found


def code_in(entry: Entry) -> Text:
    """The entry's value, unless that is prose."""
    is_prose = keys.holds_prose(entry) or is_sentence(entry.value.written)
    return Text() if is_prose else entry.value


class Ties:
    """Finds the scopes of one table in a document."""

    def __init__(self, table: TableMentions, in_path: Schema | None) -> None:
        self._table = table
        self._in_path = in_path

    def scopes(self, root: Entry) -> Iterator[Scope]:
        if self._in_path in (Schema.SAME, Schema.OPEN) and not self._is_another_table(root):
            yield Scope(root, self._held_by(root), self._in_path is Schema.SAME)
        for entry in naming(self._table, root):
            if scope := self._under_key(entry) or self._around_value(entry):
                yield scope
            elif (
                (top := entry.parent) and self._is_label(entry) and not self._is_another_table(top)
            ):
                yield Scope(top, self._held_by(top), is_sure=False)

    def schema_of(self, mention: TableMention, entry: Entry) -> Schema:
        """The mention's schema. A bare name takes it from the entries around, or from the path."""
        if mention.schema is not Schema.OPEN:
            return mention.schema
        given = self._schema_around(entry)
        if given is None:
            return Schema.OTHER if self._in_path is Schema.OTHER else Schema.OPEN
        return self._table.schema_called(given)

    def _under_key(self, entry: Entry) -> Scope | None:
        """The scope of `orders:` or `checks for orders:`."""
        mention = self._mention_in(entry.key, entry)
        if not mention or not entry.parent or self._is_another_table(entry):
            return None
        is_sure = (
            self.schema_of(mention, entry) is Schema.SAME
            or keys.may_hold_table(entry.parent)
            or keys.is_about_columns(entry)
        )
        if not is_sure and not _is_cased_like_a_table(entry.key, mention):
            return None
        return Scope(entry, self._held_by(entry), is_sure, is_keyed=True)

    def _around_value(self, entry: Entry) -> Scope | None:
        """The scope of `table: orders` or `name: orders`."""
        value, top = code_in(entry), entry.holder.parent
        mention = self._mention_in(value, entry)
        if not mention or not top or keys.is_link(entry.holder):
            return None
        if not _ONE_NAME.fullmatch(value.written) and not keys.may_hold_table(entry):
            return None
        if self.schema_of(mention, entry) is Schema.SAME and not mention.member:
            is_sure = mention.schema is Schema.SAME or keys.is_name(entry)
        else:
            is_sure = mention.schema is Schema.SAME
        if is_sure or keys.may_hold_table(entry):
            if keys.is_name(entry) and not keys.holds_table(entry) and self._is_overruled(entry):
                return None
            return self._widened(top, entry.holder.key.written)
        if self._is_another_table(top) or not _is_cased_like_a_table(value, mention):
            return None
        return Scope(top, self._held_by(top), is_sure=False) if entry.key.written else None

    def _is_label(self, entry: Entry) -> bool:
        is_title = keys.is_name(entry) and not keys.may_hold_table(entry)
        return is_title and self._table.is_label(entry.value.written)

    def _mention_in(self, text: Text, entry: Entry) -> TableMention | None:
        if _FILE_NAME.search(text.written):
            return None
        for mention in self._table.find(text.written):
            is_last_part = mention.end == len(text.written) and not self._table.schemas
            is_name = not mention.is_part or (is_last_part and keys.may_hold_table(entry))
            is_ours = self.schema_of(mention, entry) is not Schema.OTHER
            if is_name and is_ours and not mention.is_queried:
                return mention
        return None

    def _schema_around(self, entry: Entry) -> str | None:
        """The schema that a key beside the entry or above it gives, or else the file's servers."""
        if not entry.key.written and entry.parent and _is_a_path(entry.parent):
            place = entry.parent.children.index(entry)
            return entry.parent.children[place - 1].value.written if place else None
        for each in entry.lineage():
            if each is not entry and self._is_keyed_by_schema(each):
                return each.key.written
            for sibling in each.siblings if each.key.written else ():
                if self._gives_a_schema(sibling):
                    return sibling.value.written
        *_, root = entry.lineage()
        given = [e.value.written for e in _about_servers(root) if self._gives_a_schema(e)]
        return min(given, key=lambda name: name.lower() not in self._table.schemas, default=None)

    def _gives_a_schema(self, entry: Entry) -> bool:
        name = entry.value.written
        is_plain = name.isidentifier() and name.lower() not in (*self._table.names, "null")
        return is_plain and keys.holds_schema(entry)

    def _is_keyed_by_schema(self, entry: Entry) -> bool:
        """Whether the key is the table's schema, or one of several keys of which one is."""
        if not entry.key.written:
            return False
        alike = (each for each in (entry, *entry.siblings) if each.children)
        return any(each.key.written.lower() in self._table.schemas for each in alike)

    def _widened(self, top: Entry, key: str) -> Scope:
        """Where a mapping only points to the table, the entries around it have the columns."""
        entries = self._held_by(top)
        while top.parent and not any(e.children and keys.is_about_columns(e) for e in entries):
            if keys.is_link(top.holder) or self._is_another_table(top.parent):
                break
            for sibling in top.siblings:
                is_alike = sibling.child(key) is not None
                if not is_alike and not any(map(self._is_another_table, sibling.walk())):
                    entries += self._held_by(sibling)
            top = top.parent
        return Scope(top, entries, is_sure=True)

    def _held_by(self, top: Entry) -> list[Entry]:
        """The entries from `top` down, without those that are about another table."""
        found, pending = [], [top]
        while pending:
            entry = pending.pop()
            if entry is top or not self._is_another_table(entry):
                found.append(entry)
                pending += [] if keys.holds_prose(entry) else reversed(entry.children)
        return found

    def _is_overruled(self, name: Entry) -> bool:
        """Whether a mapping is only called like the table, and gives another as its own."""
        return any(self._names_another_table(each) for each in name.siblings)

    def _is_another_table(self, entry: Entry) -> bool:
        named = [each for each in entry.children if self._names_another_table(each)]
        others = (
            each for each in entry.children if each not in named and keys.may_hold_table(each)
        )
        return bool(named) and not any(self._mention_in(each.value, each) for each in others)

    def _names_another_table(self, entry: Entry) -> bool:
        name = entry.value.written
        if not entry.key.written or keys.is_link(entry) or not _PLAIN_NAME.fullmatch(name):
            return False
        if mentions := list(self._table.find(name)):
            return all(self.schema_of(each, entry) is Schema.OTHER for each in mentions)
        is_table = keys.holds_table(entry) or (keys.is_name(entry) and keys.may_hold_table(entry))
        return is_table and name.lower() not in ("true", "false", "null")


@lru_cache(CACHED_DOCUMENTS)
def _about_servers(root: Entry) -> list[Entry]:
    return [each for part in root.children if keys.holds_server(part) for each in part.walk()]


def _is_a_path(items: Entry) -> bool:
    """Whether a list spells one name, as `[database, schema, table]` does."""
    is_plural = items.key.written.endswith("s")
    return not is_plural and len(items.children) in (3, 4) and not keys.may_hold_table(items)


def _is_cased_like_a_table(text: Text, mention: TableMention) -> bool:
    """A bare `Orders` is a class or a heading."""
    return not text.written[mention.start : mention.end].istitle()
