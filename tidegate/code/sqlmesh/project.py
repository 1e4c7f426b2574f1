"""The settings of a SQLMesh project that bear on reading its models."""

import re
from functools import cached_property
from pathlib import Path

from sqlglot.dialects import DIALECT_MODULE_NAMES

from tidegate.code.embedded.text import Chars, generated
from tidegate.code.files import FileView
from tidegate.code.helpers import Helpers
from tidegate.code.outline.entries import Entry
from tidegate.code.outline.readers import read_outline
from tidegate.code.problems import Unparsable
from tidegate.code.sqlmesh.model import SqlMeshFile, read_sqlmesh

_CODE_FOLDERS = ("models", "audits")
_DIALECT_IN_PYTHON = re.compile(r"""ModelDefaultsConfig\([^()]*?dialect\s*=\s*["'](\w+)""")
_DEFINITION = re.compile(
    r"\{%-?\s*macro\s+(?P<macro>\w+).*?endmacro|^(?:def\s+)?(?P<name>\w+)\s*[(=:].*?(?=^[\w@]|\Z)",
    re.M | re.S,
)
_EACH = re.compile(r"@each\(\s*\[", re.I)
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
        """The code of the project's macros that a text calls."""
        return self._macros.reached_by(
            " ".join(each[1] or each[2] for each in _CALL.finditer(text))
        )

    def code_behind(self, call: str) -> str | None:
        """A macro's call with the code that it runs; None if that is not known."""
        name = _CALL.match(call)
        is_known = name and (name[1] or name[2]) in self._macros
        return f"{call}\n{self.macro_code(call)}" if is_known or _EACH.match(call) else None

    @cached_property
    def _macros(self) -> Helpers:
        folder = self._folder / "macros"
        texts = (self._files.text(each) for each in self._files.walk(folder) if each != folder)
        found = (each for text in texts for each in _DEFINITION.finditer(text))
        return Helpers((each["macro"] or each["name"], each[0]) for each in found)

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
