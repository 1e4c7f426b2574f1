"""The settings of a SQLMesh project that bear on reading its models."""

import re
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from sqlglot.dialects import DIALECT_MODULE_NAMES

from tidegate.code.embedded.text import Chars, TooComplex, generated
from tidegate.code.file_kinds import is_sql
from tidegate.code.files import FileView
from tidegate.code.helpers import Helpers
from tidegate.code.outline.entries import Entry
from tidegate.code.outline.readers import read_outline
from tidegate.code.problems import Unparsable
from tidegate.code.sqlmesh.model import SqlMeshFile, read_sqlmesh
from tidegate.code.words import Words

_CODE_FOLDERS = ("models", "audits")
_DIALECT_IN_PYTHON = re.compile(r"""ModelDefaultsConfig\([^()]*?dialect\s*=\s*["'](\w+)""")
_VARIABLES_IN_PYTHON = re.compile(r"\bvariables\s*=\s*\{([^{}]*)")
_STRING_ENTRY = re.compile(r"""["'](\w+)["']\s*:\s*["']([^"']*)["']\s*(?:,|$)""")
_AUDIT_NAME = re.compile(r"\baudit\s*\([^;]*?\bname\s+(\w+)", re.I)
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
        variables = self._variables
        if audited := self._models_audited_by(text):
            variables = variables | {"this_model": [generated(each, 0) for each in audited]}
        file = read_sqlmesh(text, _default_name(location), variables)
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

    def _models_audited_by(self, text: str) -> list[str]:
        """The models that name one of the text's audits, and so are its `@this_model`."""
        audits = Words(_AUDIT_NAME.findall(text))
        users = (e for e in self._models if audits.occur_in(self._files.text(e)))
        names = []
        for location in users if audits.occur_in(text) else ():
            with suppress(Unparsable, TooComplex):
                model = self._files.text(location)
                names.append(read_sqlmesh(model, _default_name(location), self._variables).name)
        return list(filter(None, names))

    @cached_property
    def _models(self) -> list[Path]:
        return [each for each in self._files.walk(self._folder / "models") if is_sql(each)]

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

    @property
    def _python_settings(self) -> str:
        return self._files.text(self._folder / "config.py")

    @cached_property
    def _dialect(self) -> str:
        defaults = (each for each in self._settings if each.key.written == "model_defaults")
        given = [dialect.value.written for each in defaults if (dialect := each.child("dialect"))]
        given += _DIALECT_IN_PYTHON.findall(self._python_settings)
        return next(iter(given), "")

    @cached_property
    def _variables(self) -> dict[str, list[Chars]]:
        """Each value that the settings, or one of their gateways, give each variable, as SQL."""
        found: dict[str, list[Chars]] = {}
        lists = (each for each in self._settings if each.key.written == "variables")
        given = [(e.key.written, e.value.written) for each in lists for e in each.children]
        for name, value in given + _variables_in_python(self._python_settings):
            if value and "{{" not in value:
                sql = value if value.isdigit() else "'" + value.replace("'", "''") + "'"
                found.setdefault(name.lower(), []).append(generated(sql, 0))
        return found


def _default_name(location: Path) -> str:
    return f"{location.parent.name}.{location.stem}"


def _variables_in_python(source: str) -> list[tuple[str, str]]:
    """The plain strings of each `variables={...}`, with their names."""
    dicts = _VARIABLES_IN_PYTHON.findall(source)
    return [entry for each in dicts for entry in _STRING_ENTRY.findall(each)]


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
