"""Tells by spelling what may tie a module to the changed table."""

import re
from functools import cached_property, lru_cache
from pathlib import Path

from tidegate.code.embedded.masking import holds_query, is_fragment, is_statement
from tidegate.code.python.folder import PythonFolder, imported_words, module_name
from tidegate.code.python.settings import SettingsNaming
from tidegate.code.python.spelling import Spelling, definitions_in, spelling_of
from tidegate.code.words import Words
from tidegate.core.table_name import TableName
from tidegate.patching.model import PatchRequest, changed_columns

READS_DATA = re.compile(r"select\b|table\(|read_sql", re.I)
_OPEN_TABLE = re.compile(r"""\b(from|join|update|into)\s+[\w."`\[\]-]*(\{|%[s(]|\$|\Z)""", re.I)
_LOADS_BY_NAME = re.compile(r"""(read_sql_table|\.table)\(\s*f?[^\s"')]""")
_SQL_VERB = re.compile(r"\b(select|update|insert|delete|merge)\s", re.I)
_MODEL = re.compile(r"\(\s*(\w+\.)?(SQL)?Model\b")


class Ties:
    """Searches a folder's modules and settings for the names of one table."""

    def __init__(self, request: PatchRequest, folder: PythonFolder) -> None:
        self._name = TableName.parse(request.table).folded()
        self._table = Words([self._name.table])
        self._columns = changed_columns(request)
        self._folder = folder
        self._settings = SettingsNaming(self._name, folder)
        self._spelling = lru_cache(maxsize=16)(spelling_of)

    def is_worth_reading(self, location: Path, source: str) -> bool:
        """Whether interpreting the module could show a use of the table."""
        if self.names_table(source):
            return True
        if self._spells_column(source):
            is_open = _MODEL.search(source) or self._has_open_table(source)
            return bool(is_open) or self._imports_table(source)
        if not READS_DATA.search(source):
            return False
        is_given = self._imports_table(source) or self.is_configured(location, source)
        return is_given and self._has_open_table(source)

    def names_table(self, source: str) -> bool:
        """Whether the module spells the table's name outside its prose."""
        return self._table.occur_in(source) and self._names_table(self._spelling(source))

    def is_configured(self, location: Path, source: str) -> bool:
        """Whether a settings file gives the module the table's name."""
        return bool(self._settings.read_by(location, source))

    def _has_open_table(self, source: str) -> bool:
        """Whether the module may read a table whose name it does not write out."""
        if _LOADS_BY_NAME.search(source):
            return True
        strings = self._spelling(source).strings if _SQL_VERB.search(source) else ()
        open_ended = filter(_OPEN_TABLE.search, strings)
        return any(is_statement(s) or is_fragment(s) or holds_query(s) for s in open_ended)

    def _spells_column(self, source: str) -> bool:
        if not self._columns.occur_in(source):
            return False
        spelling = self._spelling(source)
        return any(map(self._columns.occur_in, (*spelling.strings, *spelling.names)))

    def _names_table(self, spelling: Spelling) -> bool:
        return any(map(self._table.occur_in, spelling.strings))

    def _imports_table(self, source: str) -> bool:
        modules = imported_words(source) & self._holders.keys() if self._holders else ()
        return any(self._holders[each] & self._spelling(source).names for each in modules)

    @cached_property
    def _holders(self) -> dict[str, set[str]]:
        """For each module that names the table, the top-level names that may stand for it."""
        found: dict[str, set[str]] = {}
        for location, source in self._folder.sources.items():
            if self._table.occur_in(source):
                names = found.setdefault(module_name(location), set())
                for bound, spelling in definitions_in(source):
                    if self._names_table(spelling) or names & spelling.names:
                        names |= bound
        return found
