"""Finds the columns that a folder's schema files and DDL give to a table outside dbt."""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from pathlib import Path, PurePath

from tidegate.code.dbt.yaml_nodes import InvalidYaml, SequenceNode, child, compose, text_of
from tidegate.code.ddl.schema import replay
from tidegate.code.ddl.tables import Table
from tidegate.code.file_kinds import is_sql
from tidegate.code.files import FileView
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.queries import resolve_tree
from tidegate.code.sql.relations import placed
from tidegate.code.sql.schemas import LeadingColumns, Tables
from tidegate.code.sql.script import Statement, read_script
from tidegate.code.words import Words, word_set
from tidegate.core.table_name import TableName

_NO_SCHEMA = word_set("checks dags ddl etl queries schema schemas sql src tables templates views")
_NOT_THE_REAL_ONE = word_set("example examples fixture fixtures mocks samples test testdata tests")
_SCHEMA_SUFFIXES = (".json", ".yaml", ".yml")
_MAX_DEPTH = 4


def is_named_after(path: PurePath, table: TableName) -> bool:
    """Whether a file or its folder has the table's name, and is not under another schema's."""
    words = [word for part in (*path.parent.parts, path.stem) for word in part.lower().split(".")]
    *_, schema, name = ("", *table.folded())
    return any(
        not schema or at == 0 or words[at - 1] in (schema, *_NO_SCHEMA)
        for at in range(max(len(words) - 2, 0), len(words))
        if words[at] == name
    )


class DeclaredColumns:
    """Looks tables up in BigQuery's schema files, and else in the DDL that creates them.

    A table may have gained columns since. So wherever a star can leave columns out, the answer
    is only which columns come first, and an edit that rests on it loses none.
    """

    def __init__(self, files: FileView, dialects: Sequence[Rules]) -> None:
        self._files = files
        self._dialects = dialects
        self._found: dict[TableName, Mapping[str, str] | None] = {}
        self._sources: dict[TableName, Path] = {}
        self._depth = 0

    def lookup(self, table: str) -> Mapping[str, str] | None:
        """The table's columns in order, with no types. None if the folder does not say."""
        name = TableName.parse(table).folded()
        if name not in self._found and self._depth < _MAX_DEPTH:
            self._found[name] = None  # ends a circle of views
            self._depth += 1
            self._found[name] = self._from_schema_file(name) or self._from_ddl(name)
            self._depth -= 1
        return self._found.get(name)

    def source_of(self, table: str) -> str:
        """The path of the file that gave `lookup` its answer."""
        return self._files.path(self._sources[TableName.parse(table).folded()])

    def _path(self, location: Path) -> PurePath:
        return PurePath(self._files.path(location))

    def _is_real(self, location: Path) -> bool:
        return _NOT_THE_REAL_ONE.isdisjoint(self._path(location).parent.parts)

    def _from_schema_file(self, name: TableName) -> LeadingColumns | None:
        near = (each for each in self._files.locations if name.table in str(each).lower())
        listed = {
            fields: location
            for location in near
            if location.suffix in _SCHEMA_SUFFIXES and self._is_real(location)
            if is_named_after(self._path(location), name)
            if (fields := _fields(self._files.text(location)))
        }
        if len(listed) != 1:
            return None
        fields, self._sources[name] = listed.popitem()
        return LeadingColumns(dict.fromkeys(fields, ""))

    def _from_ddl(self, name: TableName) -> Mapping[str, str] | None:
        spelt = Words([name.table])
        texts = {each: self._files.text(each) for each in self._files.locations if is_sql(each)}
        scripts = {
            k: text for k, text in texts.items() if spelt.occur_in(text) and self._is_real(k)
        }
        schema = replay(scripts, self._parse)
        found = [table for each, table in schema.tables.items() if each.matches(name)]
        if len(found) != 1 or found[0].is_dropped or schema.unread:
            return None
        self._sources[name] = found[0].file.location
        names, is_complete = self._columns_of(found[0])
        columns = dict.fromkeys(names, "")
        is_whole = is_complete and not self._dialects[0].star_exclusion
        return (columns if is_whole else LeadingColumns(columns)) or None

    def _parse(self, text: str) -> list[Statement]:
        return read_script(text, self._dialects, None)

    def _columns_of(self, table: Table) -> tuple[list[str], bool]:
        """A table's first columns, and whether those are all."""
        if table.is_complete:
            return [column.name for column in table.columns], True
        if table.query is None or table.columns or table.former_names:
            return [], False
        try:
            result = resolve_tree(table.query, Tables(self._dialects[0], self.lookup)).result
        except RecursionError:
            return [], False
        columns = result.columns if result else ()
        names = list(takewhile(bool, (column.spelling for column in placed(columns))))
        return names, len(names) == len(columns)


def _fields(text: str) -> tuple[str, ...]:
    """The leading names in a list of `{name, type}`, by itself or under `fields`."""
    try:
        root = compose(text)
    except InvalidYaml:
        return ()
    listed = child(root, "fields") or child(root, "schema", "fields") or root
    if not isinstance(listed, SequenceNode):
        return ()
    fields = takewhile(lambda each: text_of(each, "name") and text_of(each, "type"), listed.value)
    return tuple(text_of(each, "name") for each in fields)
