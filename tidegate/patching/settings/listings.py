"""Tells the places in settings where a column's name can mean nothing but the column.

A rename is followed where the table's own columns or layout are declared, and in a test's rows.
"""

import re
from dataclasses import replace
from itertools import pairwise
from pathlib import PurePath

from tidegate.code.outline.entries import Entry, words_of
from tidegate.code.table_mentions import TableMentions
from tidegate.code.words import word_set
from tidegate.core.table_name import TableName
from tidegate.patching.settings import keys
from tidegate.patching.settings.columns import ColumnUse

_TESTS = re.compile(r"(^|/)(tests?|fixtures?|testdata)/", re.I)
_LISTS_OF_COLUMNS = word_set("fields columns schema")
_OF_A_COLUMN = word_set("name type mode description nullable fields policyTags")
_LAYOUT = word_set("partition partitioning partitioned cluster clustering clustered")
_LEADS_TO_A_COLUMN = _LAYOUT | word_set("field fields column columns by")


class Listings:
    """Judges the uses in one file.

    `is_tables_own` if its path is just the table's name; `describes_table` if it is the table's
    metadata.
    """

    def __init__(
        self, table: TableMentions, path: PurePath, *, is_tables_own: bool, describes_table: bool
    ) -> None:
        self._table = table
        self._path = path
        self._is_tables_own = is_tables_own
        self._describes_table = describes_table
        self._is_for_tests = _TESTS.search(path.as_posix()) is not None

    def is_editable(self, use: ColumnUse) -> bool:
        """Whether the use must have the new name, and nothing else reads it by the old one."""
        if not use.is_whole:
            return False
        sharing = _entries_with_the_text_of(use)
        return all(self._is_listed(replace(use, entry=each)) for each in sharing)

    def is_data(self, use: ColumnUse) -> bool:
        """Whether it is a value in a file of records that no test reads."""
        row = use.entry.parent
        if not use.is_cell or not row or use.entry.children or self._is_in_test_rows(use):
            return False
        return not use.is_sure or (row.holder is row and not self._is_for_tests)

    def _is_listed(self, use: ColumnUse) -> bool:
        if use.text == use.entry.key:
            return self._is_in_test_rows(use) or self._is_external_model(use.entry)
        if columns := _list_of_typed_columns(use.entry):
            return self._is_whole_file(columns) or self._defines(columns)
        return self._describes_table and _is_in_layout(use.entry)

    def _is_whole_file(self, columns: Entry) -> bool:
        is_alone = not columns.parent or not (columns.parent.parent or columns.siblings)
        return self._is_tables_own and is_alone

    def _defines(self, columns: Entry) -> bool:
        """Whether the list is the schema of the table, as an external one or as a load from CSV.

        Any other load finds its source's fields by these names, and would fill in nulls.
        """
        beside = columns.siblings
        if "schema" not in words_of(columns.key.written):
            return False
        if not any(keys.holds_destination(e) and self._is_table(e.value.written) for e in beside):
            return False
        return any(map(_is_external_or_csv, beside))

    def _is_table(self, name: str) -> bool:
        return self._table.is_full_name(TableName.parse(name))

    def _is_in_test_rows(self, use: ColumnUse) -> bool:
        match _keys_above(use.entry):
            case [""] | ["", "<<"] | ["", "<<", ""]:
                # Under a mere `raw/orders.json`, the rows may be what a loader is given.
                return self._is_tables_own and self._is_for_tests and "." in self._path.stem
            # SQLMesh's unit tests.
            case [_, "inputs", table, *rest] if rest in ([""], ["rows", ""], ["columns"]):
                return self._table.words.occur_in(table)
        return False

    def _is_external_model(self, entry: Entry) -> bool:
        """Whether it is a key of `columns` where SQLMesh describes the table."""
        is_file = "external_models" in self._path.as_posix() or self._path.name == "schema.yaml"
        if not is_file or not entry.parent or _keys_above(entry) != ["", "columns"]:
            return False
        names = (each.value for each in entry.parent.siblings if each.key.written == "name")
        return any(self._table.words.occur_in(each.written) for each in names)


def has_namesake(use: ColumnUse, new_name: str) -> bool:
    """Whether the listing has the new name already."""
    if use.is_key:
        names = [each.key.written for each in use.entry.siblings]
    else:
        columns = use.entry.parent.siblings if use.entry.parent else []
        names = [name.value.written for each in columns if (name := each.child("name"))]
    return new_name.lower() in map(str.lower, names)


def type_of(use: ColumnUse) -> str:
    """The type that stands beside the column's name; empty if none does."""
    if use.is_key and not use.entry.children:
        return use.entry.value.written
    beside = use.entry.children if use.is_key else use.entry.siblings
    return next((e.value.written for e in beside if e.key.written.lower().endswith("type")), "")


def _keys_above(entry: Entry) -> list[str]:
    """The keys that lead from the root to the entry's parent. A list's item has an empty one."""
    _, *above, _ = entry.lineage()
    return [each.key.written for each in reversed(above)]


def _is_external_or_csv(entry: Entry) -> bool:
    if keys.holds_vocabulary(entry) and entry.value.written.lower() == "csv":
        return True
    return ("external", "table") in pairwise(words_of(entry.value.written))


def _is_in_layout(entry: Entry) -> bool:
    """Whether it is a column that a table is partitioned or clustered by."""
    above = {word for each in entry.lineage() for word in words_of(each.key.written)}
    last = words_of(entry.holder.key.written)
    return not above.isdisjoint(_LAYOUT) and _LEADS_TO_A_COLUMN.issuperset(last)


def _entries_with_the_text_of(use: ColumnUse) -> list[Entry]:
    """Its own entry, and those that a YAML alias gives the same text."""
    *_, root = use.entry.lineage()
    return [each for each in root.walk() if use.text in (each.key, each.value)] or [use.entry]


def _list_of_typed_columns(name: Entry) -> Entry | None:
    """The list in which this is the `name` of a column that has a type, and nothing to compute."""
    column = name.parent
    if name.key.written != "name" or not column or column.key.written or not column.parent:
        return None
    given = {each.key.written for each in column.children}
    is_listed = _LISTS_OF_COLUMNS.issuperset(words_of(column.parent.key.written))
    return column.parent if is_listed and "type" in given and given <= _OF_A_COLUMN else None
