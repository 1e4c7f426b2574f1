"""Tells the places in settings where a column's name can mean nothing but the column.

There a rename is followed: where the table's own columns are declared, and in a test's rows.
"""

import re
from pathlib import PurePath

from tidegate.code.outline.entries import Entry, words_of
from tidegate.code.table_mentions import Schema, TableMentions
from tidegate.code.words import word_set
from tidegate.patching.settings import keys
from tidegate.patching.settings.columns import ColumnUse

_TESTS = re.compile(r"(^|/)(tests?|fixtures?|testdata)/", re.I)
_LISTS_OF_COLUMNS = word_set("fields columns schema")
_OF_A_COLUMN = word_set("name type mode description nullable fields policyTags")


class Listings:
    """Judges the uses in one file, whose path may name the table with its schema."""

    def __init__(self, table: TableMentions, path: PurePath, *, is_named_by_path: bool) -> None:
        self._table = table
        self._path = path
        self._is_named_by_path = is_named_by_path
        self._is_for_tests = _TESTS.search(path.as_posix()) is not None

    def is_editable(self, use: ColumnUse) -> bool:
        if not use.is_whole:
            return False
        if use.is_key:
            return self._is_in_test_rows(use) or self._is_external_model(use.entry)
        columns = _list_of_typed_columns(use.entry)
        return columns is not None and (self._is_whole_file(columns) or self._is_loaded(columns))

    def is_data(self, use: ColumnUse) -> bool:
        """Whether it is a value in a file of records that no test reads."""
        row = use.entry.parent
        if not use.is_cell or not row or use.entry.children or self._is_in_test_rows(use):
            return False
        return not use.is_sure or (row.holder is row and not self._is_for_tests)

    def _is_whole_file(self, columns: Entry) -> bool:
        is_alone = not columns.parent or not (columns.parent.parent or columns.siblings)
        return self._is_named_by_path and is_alone

    def _is_loaded(self, columns: Entry) -> bool:
        """Whether the list is the schema of a load whose destination is the table."""
        destinations = (each.value for each in columns.siblings if keys.holds_destination(each))
        mentions = (each for value in destinations for each in self._table.find(value.written))
        is_schema = "schema" in words_of(columns.key.written)
        return is_schema and any(each.schema is Schema.SAME for each in mentions)

    def _is_in_test_rows(self, use: ColumnUse) -> bool:
        above = [each.key.written for each in use.entry.lineage()][-2:0:-1]
        if above == [""]:
            return self._is_named_by_path and self._is_for_tests
        # SQLMesh's unit tests: the test, `inputs`, the table, and its rows or its columns.
        is_input = above[1:2] == ["inputs"] and self._table.words.occur_in("".join(above[2:3]))
        return is_input and above[3:] in ([""], ["rows", ""], ["columns"])

    def _is_external_model(self, entry: Entry) -> bool:
        """Whether it is a key of `columns` where SQLMesh describes an external table."""
        above = [each.key.written for each in entry.lineage()][1:]
        is_file = "external_models" in self._path.as_posix() or self._path.name == "schema.yaml"
        return is_file and above == ["columns", "", ""]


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


def _list_of_typed_columns(name: Entry) -> Entry | None:
    """The list in which this is the `name` of a column that has a type, and nothing to compute."""
    column = name.parent
    if name.key.written != "name" or not column or column.key.written or not column.parent:
        return None
    given = {each.key.written for each in column.children}
    is_listed = _LISTS_OF_COLUMNS.issuperset(words_of(column.parent.key.written))
    return column.parent if is_listed and "type" in given and given <= _OF_A_COLUMN else None
