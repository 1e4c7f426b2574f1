"""Gives the table and the query of a Dataform or SQLMesh model, whichever the file is."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from tidegate.code.dataform.project import Action, DataformProject, DataformProjects
from tidegate.code.dataform.queries import texts_of
from tidegate.code.dataform.sqlx import Sqlx, read_sqlx
from tidegate.code.embedded.text import Chars, TooComplex, text_of
from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import FileView
from tidegate.code.problems import Unparsable
from tidegate.code.sqlmesh.model import is_sqlmesh
from tidegate.code.sqlmesh.project import SqlMeshProjects
from tidegate.core.table_name import TableName


@dataclass(frozen=True)
class SqlModel:
    """A table that one file builds from a query. What cannot be told is a hole."""

    name: TableName
    dialect: str | None
    queries: list[Chars]
    """Each text that the query can give, that of a first run first. A declaration has none."""


class SqlModels:
    """Reads the models among some files."""

    def __init__(self, files: FileView) -> None:
        self._files = files
        self._dataform = DataformProjects(files)
        self._sqlmesh = SqlMeshProjects(files)

    def read(self, location: Path) -> SqlModel | None:
        """The file's model, if it has one. Raises Unparsable and TooComplex."""
        kind = kind_of(location)
        if kind is FileKind.DATAFORM:
            return self._sqlx(location)
        if kind is not FileKind.SQL or not is_sqlmesh(text := self._files.text(location)):
            return None
        file = self._sqlmesh.holding(location).read(location, text)
        name = TableName.parse(file.name)
        return SqlModel(name, file.dialect or None, file.query) if file.name else None

    def building(self, table: TableName) -> SqlModel | None:
        """The one model that builds a table from a file of the table's name."""
        return located[1] if (located := self.locate(table)) else None

    def locate(self, table: TableName) -> tuple[Path, SqlModel] | None:
        """Like `building`, with the model's file."""
        found = []
        for location in (e for e in self._files.locations if e.stem.lower() == table.table.lower()):
            with suppress(Unparsable, TooComplex):
                found.append((location, self.read(location)))
        models = [(at, e) for at, e in found if e and e.queries and e.name.matches(table)]
        return models[0] if len(models) == 1 else None

    def _sqlx(self, location: Path) -> SqlModel:
        project, file = self._dataform.of_sqlx(location), read_sqlx(self._files.text(location))
        return sqlx_model(file, project.action_of(location, file), project)


def sqlx_model(file: Sqlx, own: Action, project: DataformProject) -> SqlModel:
    """The model of a `.sqlx` file that has been read."""
    texts = [] if own.is_declared else texts_of(file.sql[0], file, own, project)
    return SqlModel(own.table, project.dialect, [each for each in texts if text_of(each).strip()])
