"""The settings of a SQLMesh project that bear on reading its models."""

import re
from functools import cached_property
from pathlib import Path

from sqlglot.dialects import DIALECT_MODULE_NAMES

from tidegate.code.embedded.text import Chars, generated
from tidegate.code.files import FileView
from tidegate.code.outline.entries import Entry
from tidegate.code.outline.readers import read_outline
from tidegate.code.problems import Unparsable
from tidegate.code.sqlmesh.model import SqlMeshFile, read_sqlmesh

_CODE_FOLDERS = ("models", "audits")
_DIALECT_IN_PYTHON = re.compile(r"""ModelDefaultsConfig\([^()]*?dialect\s*=\s*["'](\w+)""")
_CALL = re.compile(r"@(\w+)|\{\{\s*(\w+)")


class SqlMeshProject:
    """The project in one folder."""

    def __init__(self, files: FileView, folder: Path) -> None:
        self._files = files
        self._folder = folder

    def read(self, location: Path, text: str) -> SqlMeshFile:
        """Read a model or an audit. Raises Unparsable and TooComplex."""
        file = read_sqlmesh(text, f"{location.parent.name}.{location.stem}", self._variables)
        # Options may follow the dialect's name, and a template may stand for it.
        dialect = (file.dialect or self._dialect).partition(",")[0].strip().lower()
        file.dialect = dialect if dialect in DIALECT_MODULE_NAMES else ""
        return file

    def macro_code(self, text: str) -> str:
        """The code of each file of macros that defines one that the text calls."""
        names = "|".join({each[1] or each[2] for each in _CALL.finditer(text)})
        defines = re.compile(rf"\b(def|macro)\s+({names})\s*\(", re.I)
        return "\n".join(code for code in self._macros if names and defines.search(code))

    @cached_property
    def _macros(self) -> list[str]:
        folder = self._folder / "macros"
        return [self._files.text(each) for each in self._files.walk(folder) if each != folder]

    @cached_property
    def _settings(self) -> list[Entry]:
        entries = []
        for location in (self._folder / "config.yaml", self._folder / "config.yml"):
            try:
                roots = read_outline(location, self._files.text(location))
            except Unparsable:
                continue
            entries += [each for root in roots for each in root.walk()]
        return entries

    @cached_property
    def _dialect(self) -> str:
        defaults = (each for each in self._settings if each.key.written == "model_defaults")
        given = [dialect.value.written for each in defaults if (dialect := each.child("dialect"))]
        given += _DIALECT_IN_PYTHON.findall(self._files.text(self._folder / "config.py"))
        return next(iter(given), "")

    @cached_property
    def _variables(self) -> dict[str, list[Chars]]:
        """Each value that the settings, or one of their gateways, give each variable, as SQL."""
        found: dict[str, list[Chars]] = {}
        lists = (each for each in self._settings if each.key.written == "variables")
        for variable in (child for each in lists for child in each.children):
            value = variable.value.written
            if value and "{{" not in value:
                sql = value if value.isdigit() else "'" + value.replace("'", "''") + "'"
                found.setdefault(variable.key.written.lower(), []).append(generated(sql, 0))
        return found


class SqlMeshProjects:
    """Finds the project that a file belongs to."""

    def __init__(self, files: FileView) -> None:
        self._files = files
        self._projects: dict[Path, SqlMeshProject] = {}

    def holding(self, location: Path) -> SqlMeshProject:
        """The project that has the file among its models or audits."""
        above = (each.parent for each in location.parents if each.name in _CODE_FOLDERS)
        folder = next(above, location.parent)
        return self._projects.setdefault(folder, SqlMeshProject(self._files, folder))
