"""Tells the places in settings where a column's name can mean nothing but the column.

There a rename is followed: in a file that lists the table's columns, and in a test's rows for it.
"""

import re
from pathlib import PurePath

from tidegate.code.outline.entries import Entry
from tidegate.code.table_mentions import TableMentions
from tidegate.code.words import word_set
from tidegate.patching.settings.columns import ColumnUse

_TESTS = re.compile(r"(^|/)(tests?|fixtures?|testdata)/", re.I)
_LISTS_OF_COLUMNS = word_set("fields columns")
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
        return self._is_named_by_path and _is_in_a_schema(use.entry)

    def is_data(self, use: ColumnUse) -> bool:
        """Whether it is a value in a file of records that no test reads."""
        row = use.entry.parent
        if not use.is_cell or not row or use.entry.children or self._is_in_test_rows(use):
            return False
        return not use.is_sure or (row.holder is row and not self._is_for_tests)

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


def _is_in_a_schema(entry: Entry) -> bool:
    """Whether it is a `name` in a file that holds only a list of columns with their types."""
    column = entry.parent
    if entry.key.written != "name" or not column or column.key.written or not column.parent:
        return False
    columns = column.parent
    is_whole_file = not columns.parent or (
        columns.key.written in _LISTS_OF_COLUMNS
        and not columns.parent.parent
        and not columns.siblings
    )
    has_only_a_type = {each.key.written for each in column.children} <= _OF_A_COLUMN
    return is_whole_file and has_only_a_type and column.child("type") is not None
