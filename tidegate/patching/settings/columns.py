"""Finds where a settings file names a changed column as one of the table's."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from tidegate.code.embedded.masking import is_statement
from tidegate.code.outline.entries import Entry, Text
from tidegate.code.table_mentions import Schema, TableMentions
from tidegate.code.words import Words
from tidegate.patching.model import PatchRequest
from tidegate.patching.settings import keys
from tidegate.patching.settings.ties import CACHED_DOCUMENTS, Scope, Ties, code_in, naming
from tidegate.patching.spelt_uses import SpeltUses

_ADDRESS = re.compile(r"\S*://\S*|\S*/\S*\.\w+")
_QUALIFIERS = re.compile(r"(?:[\w-]+\.)+\Z")
_NAMES_ITS_TABLE = re.compile(r"""\bfrom\s+["`\[]?\w+\b(?!\()""", re.I)
_LIST_OF_COLUMNS = re.compile(r" ?\([\w\s,]+\)")
_PLAIN_WORD = re.compile(r"(?!true|false|null)[a-z_]\w*")
_STRUCT = re.compile(r"record|struct|object", re.I)
_SQL_TYPE = re.compile(
    r"(big|small|tiny)?int(eger|\d+)?|(var)?char|string|text|float\d*|double|decimal|numeric|number"
    r"|bool(ean)?|date(time)?|timestamp\w*",
    re.I,
)


@dataclass(frozen=True)
class ColumnUse:
    """A key or a value that names a changed column."""

    entry: Entry
    text: Text
    offset: int
    column: str
    is_sure: bool = True
    """Whether it is tied to the table, and not only to something of the table's name."""

    @property
    def is_key(self) -> bool:
        return self.text is self.entry.key

    @property
    def is_whole(self) -> bool:
        return self.text.written == self.column

    @property
    def is_cell(self) -> bool:
        """Whether it is the key of a value in one of a list of records."""
        row = self.entry.parent
        return self.is_key and self.is_whole and bool(row and row.parent and not row.key.written)


class ColumnUses:
    """Finds the uses in one document."""

    def __init__(
        self, request: PatchRequest, table: TableMentions, uses: SpeltUses, ties: Ties
    ) -> None:
        self._table = table
        self._uses = uses
        self._ties = ties
        self._has_nested_change = any("." in each.column for each in request.changes)

    def find(self, root: Entry, scopes: list[Scope]) -> list[ColumnUse]:
        """Each use once. It is sure if any scope makes it so."""
        found = [use for entry in naming(self._table, root) for use in self._qualified(entry)]
        for scope in scopes:
            names = _tables_in(root)
            found += [use for entry in scope.entries for use in self._in(entry, scope, names)]
        return list({each.offset: each for each in sorted(found, key=lambda e: e.is_sure)}.values())

    def _qualified(self, entry: Entry) -> Iterator[ColumnUse]:
        """Uses with no scope: `orders.amount`, `orders (amount)` and `[raw, orders, amount]`."""
        for text in (entry.key, code_in(entry)):
            for mention in () if is_statement(text.written) else self._table.find(text.written):
                schema = self._ties.schema_of(mention, entry)
                if mention.is_part or schema is Schema.OTHER:
                    continue
                if self._uses.columns.occur_in(mention.member):
                    offset = text.start + text.written.index(mention.member, mention.end)
                    is_caption = text is entry.key and entry.value.written[:1].isupper()
                    yield ColumnUse(entry, text, offset, mention.member, not is_caption)
                elif listed := _LIST_OF_COLUMNS.match(text.written, mention.end):
                    spelt = self._uses.spellings(text.written[: listed.end()])
                    yield from (_use(entry, text, e) for e in spelt if e.start() > mention.end)
                elif schema is Schema.SAME and (after := _next_item(entry)):
                    spelt = self._uses.spellings(after.value.written)
                    yield from (_use(after, after.value, each) for each in spelt)

    def _in(self, entry: Entry, scope: Scope, tables: Words) -> Iterator[ColumnUse]:
        if self._is_field_of_a_struct(entry, scope):
            return
        for text in self._texts(entry, scope):
            for found in self._uses.spellings(text.written):
                if not self._is_of_another_table(found, tables):
                    is_sure = scope.is_sure or _looks_like_a_column(entry, text, scope)
                    yield _use(entry, text, found, is_sure=is_sure)
            # Some tools call a field by its table and its column together.
            for table in self._table.names:
                column = text.written.lower().removeprefix(f"{table}_")
                if column != text.written.lower() and self._uses.columns.first(column) == 0:
                    yield ColumnUse(entry, text, text.start, column, scope.is_sure)

    def _texts(self, entry: Entry, scope: Scope) -> Iterator[Text]:
        """The entry's key and value, if they are places for a column's name."""
        key, value = entry.key.written, code_in(entry).written
        if entry is not scope.top and (not _is_common(key) or _is_keyed_by_column(entry, scope)):
            yield entry.key
        is_own_query = is_statement(value) and (
            _NAMES_ITS_TABLE.search(value) or self._table.words.occur_in(value)
        )
        is_other_word = keys.holds_vocabulary(entry) or keys.holds_table(entry)
        if value and not (is_own_query or is_other_word or _ADDRESS.fullmatch(value)):
            yield entry.value

    def _is_field_of_a_struct(self, entry: Entry, scope: Scope) -> bool:
        if self._has_nested_change or not entry.parent:
            return False
        for above in entry.parent.lineage():
            if above is scope.top:
                break
            kind = above.child("type")
            is_column = above.parent and (keys.is_about_columns(above.holder) or _is_item(above))
            if above is not entry.parent and is_column and kind:
                return bool(_STRUCT.fullmatch(kind.value.written))
        return False

    def _is_of_another_table(self, found: re.Match[str], tables: Words) -> bool:
        qualifiers = _QUALIFIERS.search(found.string, max(0, found.start() - 200), found.start())
        if not qualifiers or self._has_nested_change:
            return False
        if mentions := list(self._table.find(qualifiers[0])):
            return all(each.schema is Schema.OTHER for each in mentions)
        return len(re.findall(r"[.-]", qualifiers[0])) > 1 or tables.occur_in(qualifiers[0])


def _use(entry: Entry, text: Text, found: re.Match[str], *, is_sure: bool = True) -> ColumnUse:
    return ColumnUse(entry, text, text.start + found.start(), found[0], is_sure)


def _is_item(entry: Entry) -> bool:
    return not entry.key.written


def _is_common(key: str) -> bool:
    return key.lower() in keys.COMMON_KEYS or key.lower().removesuffix("s") in keys.COMMON_KEYS


def _next_item(entry: Entry) -> Entry | None:
    is_in_a_path = _is_item(entry) and entry.value.written.isidentifier()
    items = entry.parent.children if entry.parent and is_in_a_path else [entry]
    return next(iter(items[items.index(entry) + 1 :]), None)


@lru_cache(CACHED_DOCUMENTS)
def _tables_in(root: Entry) -> Words:
    return Words(each.value.written for each in root.walk() if _may_name_a_table(each))


def _may_name_a_table(entry: Entry) -> bool:
    is_word = entry.value.written.isidentifier()
    return is_word and keys.may_hold_table(entry) and bool(entry.key.written)


def _is_keyed_by_column(entry: Entry, scope: Scope) -> bool:
    """Whether the keys beside this one are columns: those of `columns:`, or of a row."""
    parent = entry.parent
    if not parent or not parent.parent:
        return False
    if _is_item(parent):
        is_in_rows = parent.holder.key.written == "rows" or parent.parent is scope.top
        is_listing = parent.child("name") and parent.child("type")
        return is_in_rows and not is_listing
    return keys.is_about_columns(parent) and parent.key.written.endswith("s")


def _looks_like_a_column(entry: Entry, text: Text, scope: Scope) -> bool:
    """Whether the word stands where columns do, so that what has the table's name is a table."""
    path = []
    for each in entry.lineage():
        path.append(each)
        if each is scope.top:
            break
    if any(map(keys.is_about_columns, path)):
        return True
    if text is entry.key and not entry.children:
        value = entry.value.written
        is_mapped = scope.is_keyed and len(path) == 2 and _PLAIN_WORD.fullmatch(value)
        return bool(is_mapped or _SQL_TYPE.fullmatch(value.partition("(")[0]))
    if text.written.istitle():  # a caption
        return False
    has_type = entry.parent and _is_item(entry.parent) and entry.parent.child("type")
    is_near = (scope.is_keyed and len(path) == 2) or (len(path) == 3 and _is_item(entry))
    return bool(has_type and entry.key.written == "name") or is_near
