"""Tells whether a file's path names the table, as `raw/orders/schema.yaml` does."""

from functools import cached_property
from pathlib import Path

from tidegate.code.file_kinds import without_template_suffix
from tidegate.code.index import ProjectIndex
from tidegate.code.table_mentions import Schema, TableMentions
from tidegate.code.words import Words
from tidegate.core.table_name import TableName

_DEFINITIONS = ("schema", "columns", "fields")


class TablePaths:
    """Reads the paths of a folder's files as names of one table."""

    def __init__(self, index: ProjectIndex, table: TableMentions) -> None:
        self._index = index
        self._table = table
        self._is_schema: dict[tuple[Path, str], bool] = {}

    def schema_in(self, location: Path) -> Schema | None:
        """Where the path puts the table; None unless the file or its folder has its name."""
        parts = location.name.lower().split(".")[:-1]
        named = next((at for at, part in enumerate(parts) if part in self._table.names), None)
        if named is not None and named > 0:
            return self._table.schema_called(parts[named - 1])
        if named is not None:
            return self._schema_of_folder(location.parent, parts[0])
        if parts and self._table.is_label(parts[0]):
            return Schema.OPEN
        folder = location.parent
        name = folder.name.lower()
        if name in self._table.names and folder != self._index.files.root and len(parts) < 3:
            return self._schema_of_folder(folder.parent, name)
        return None

    def is_tables_own(self, location: Path) -> bool:
        """Whether the path says nothing but the table's full name, and perhaps `schema`.

        `raw/orders/schema.yaml` and `raw.orders.json` do, and `raw/orders/response.json` does not.
        """
        name = without_template_suffix(location).stem.lower().split(".")
        name = name[:-1] if name[-1] in _DEFINITIONS else name
        folder = location.parent
        while len(name) < 2:
            name, folder = [folder.name, *name], folder.parent
        has_database = (
            self._table.database and folder.parent / self._table.database in self._folders
        )
        if has_database and len(name) == 2:
            name = [folder.name, *name]
        return self._table.is_full_name(TableName(name))

    def is_tables_metadata(self, location: Path) -> bool:
        """Whether it is a file such as `raw/orders/metadata.yaml`, which describes the table."""
        is_metadata = without_template_suffix(location).stem.lower() == "metadata"
        return is_metadata and self.is_tables_own(location.with_name("schema.yaml"))

    def _schema_of_folder(self, folder: Path, table: str) -> Schema:
        schema = self._table.schema_called(folder.name)
        if schema is not Schema.OTHER:
            return schema
        if self._table.schema_called(folder.parent.name) is Schema.SAME:
            return Schema.OPEN  # such as raw/tables/orders
        if (folder, table) not in self._is_schema:
            self._is_schema[folder, table] = self._is_a_schema(folder, table)
        return Schema.OTHER if self._is_schema[folder, table] else Schema.OPEN

    def _is_a_schema(self, folder: Path, table: str) -> bool:
        """Whether the folder lies beside that of the table's schema, or SQL reads from it."""
        if any(folder.parent / schema in self._folders for schema in self._table.schemas):
            return True
        qualified = Words([f"{folder.name}.{table}"])
        return any(qualified.occur_in(self._index.files.text(each)) for each in self._index.scripts)

    @cached_property
    def _folders(self) -> set[Path]:
        holders = {each.parent for each in self._index.files.locations}
        return {folder for each in holders for folder in (each, *each.parents)}
