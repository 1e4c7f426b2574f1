"""Tells by spelling what may tie a module to the changed table, and so is worth interpreting."""

import re
from functools import cache, cached_property, lru_cache
from pathlib import Path

from tidegate.code.embedded.masking import holds_query, is_fragment, is_statement
from tidegate.code.files import FileView
from tidegate.code.python.folder import PythonFolder
from tidegate.code.python.settings import ModuleSettings
from tidegate.code.python.spelling import (
    Spelling,
    constants_in,
    definitions_in,
    may_be_class_of,
    spelling_of,
)
from tidegate.code.table_mentions import Schema, TableMentions
from tidegate.code.table_settings import TableSettings
from tidegate.code.words import Words
from tidegate.core.table_name import TableName
from tidegate.patching.model import PatchRequest, changed_columns

READS_DATA = re.compile(r"select\b|table\(|read_sql", re.I)
SELECTS_ALL = re.compile(r"\bselect\s+(distinct\s+)?(\w+\.)?\*", re.I)
TAKES_RAW_SQL = re.compile(
    r"text|(literal_)?column|RawSQL|extra|Check(Constraint)?|Computed|index_elements|\w+_where"
)
MAKES_FRAME = re.compile(r"read_sql(_query)?|read_database")
SHOWS_ROW_KEYS = re.compile(r"_asdict|_mapping|_fields|mappings|keys|DataFrame")
_OPEN_TABLE = re.compile(r"""\b(from|join|update|into)\s+[\w."`\[\]-]*(\{|%[s(]|\$|\Z)""", re.I)
_OPEN_IN_SOURCE = re.compile(r"""\b(from|join|update|into)(\s|\\n)+[\w.`\[\]\\-]*[{%$"']""", re.I)
_LOADS_BY_NAME = re.compile(r"""(read_sql_table|\.table)\(\s*f?[^\s"')]""")
_SQL_VERB = re.compile(r"\b(select|update|insert|delete|merge)\s", re.I)
_ORM = re.compile(r"\b(\w*Column\(|mapped_column|Mapped\[|(SQL)?Model\b|models\.\w+\()")
_WRITES_FRAME = re.compile(r"\.(to_sql|to_gbq|saveAsTable|write_database|load_table_\w+)\(")
_DEFINITION = re.compile(r"^(?:async def|def|class)\s+(\w+)", re.M)
_FIELD = re.compile(r"\{\w*\}|%s")
_OPEN_WORD = re.compile(rf"(?<!\w)\w*(?:(?:{_FIELD.pattern})\w*)+")
_MAX_CHARACTERS_FOR_A_NOTE = 20_000
"""A longer module can take seconds to interpret, which a note is not worth."""
_IN_A_PATH = re.compile(r"/|\.(sql|ya?ml|json|csv|py)\b")
_LISTS_TABLES = re.compile(
    r"information_schema\W+(tables|columns)|pg_tables|show tables|list_?tables|get_table_names",
    re.I,
)
_CLASS = re.compile(r"^\s*class\s+(\w+)", re.M)


class Ties:
    """Searches a folder's modules and settings for the names of one table."""

    def __init__(self, request: PatchRequest, files: FileView, folder: PythonFolder) -> None:
        self._name = TableName.parse(request.table).folded()
        self._mentions = TableMentions(request.table)
        self._table = self._mentions.words
        self._member = re.compile(rf"\.\s*{re.escape(self._name.table)}\b", re.I)
        self._columns = changed_columns(request)
        self._folder = folder
        self.settings = ModuleSettings(TableSettings(self._mentions, files), folder)
        self._spelling = lru_cache(maxsize=128)(spelling_of)
        self.possible_callers = cache(self._possible_callers)

    def is_worth_reading(self, location: Path, source: str) -> bool:
        """Whether the module by itself, or with its settings, could show a use of the table."""
        if self.names_table(source) or self._may_map_table(source):
            return True
        if self._columns.occur_in(source) and (
            (self._table.occur_in(source) and self._member.search(source))
            or ("__tablename__" in source and "declared_attr" in source)
        ):
            return True
        if not self._has_open_table(source):
            return False
        if self._quotes_column(source) and (
            len(source) < _MAX_CHARACTERS_FOR_A_NOTE or self.may_be_given_table(location, source)
        ):
            return True
        return self._has_pattern(source) or bool(self.settings.read_for(location, source))

    def may_be_given_table(self, location: Path, source: str) -> bool:
        """Whether the name may reach the module from a setting, a command or the catalog."""
        spelling = self._spelling(source)
        if _LISTS_TABLES.search(source):
            schemas = Words(self._mentions.schemas)
            if any(map(schemas.occur_in, filter(_is_sql, spelling.strings))):
                return True
        return self.settings.may_give_table(location, source, spelling)

    def names_table(self, source: str) -> bool:
        """Whether the module spells the table's name in a string."""
        return self._table.occur_in(source) and self._names_table(self._spelling(source))

    def spells_column(self, source: str) -> bool:
        """Whether the module spells a changed column outside its prose."""
        if not self._columns.occur_in(source):
            return False
        spelling = self._spelling(source)
        return any(map(self._columns.occur_in, (*spelling.strings, *spelling.names)))

    def names_in(self, source: str) -> frozenset[str]:
        """The identifiers in the module's code."""
        return self._spelling(source).names

    def may_hold_names(self, source: str) -> bool:
        """Whether a module that imports this one could learn something from it."""
        if _ORM.search(source) or "sqlalchemy" in source:
            return True
        if self.names_table(source):
            return True
        constants = constants_in(source) if self._columns.occur_in(source) else ()
        return any(self._columns.occur_in(text) for _, each in constants for text in each.strings)

    def may_bypass_mapping(self, source: str) -> bool:
        """Whether code that uses an ORM class may see the column's own name, or declare it."""
        names = self.names_in(source)
        if _CLASS.search(source) and _ORM.search(source) and self.spells_column(source):
            return True
        if any(MAKES_FRAME.fullmatch(each) or SHOWS_ROW_KEYS.fullmatch(each) for each in names):
            return True
        return any(map(TAKES_RAW_SQL.fullmatch, names)) and self.spells_column(source)

    def holders_imported_by(self, location: Path, source: str) -> list[Path]:
        """The modules from which this one may import a name that stands for the table."""
        imported = self._folder.imported_by(location, source) if self._holders else frozenset()
        return [
            holder
            for holder, names in self._holders.items()
            if holder in imported and names & self.names_in(source)
        ]

    def may_be_called(self, source: str) -> bool:
        """Whether the module may be a helper that breaks when it is given the table."""
        if "def " not in source or not self.callers:
            return False
        if _LOADS_BY_NAME.search(source) or _WRITES_FRAME.search(source):
            return True
        if SELECTS_ALL.search(source) and self._has_open_table(source):
            return True
        return self._quotes_column(source)

    def _possible_callers(self, helper: Path, depth: int) -> dict[Path, str]:
        """The modules that may pass the table's name to a helper, at most `depth` calls away."""
        if not depth or helper not in self._folder.sources:
            return {}
        folder, package = self._folder, helper.with_name("__init__.py")
        defined = set(_DEFINITION.findall(folder.sources[helper]))
        found = {
            k: text for k, text in self.callers.items() if helper in folder.imported_by(k, text)
        }
        for each in (*folder.importers_of(helper), *folder.importers_of(package)):
            is_importer = helper in folder.imported_by(each, folder.sources[each])
            if is_importer and self.possible_callers(each, depth - 1):
                found[each] = folder.sources[each]
        return {each: text for each, text in found.items() if defined & self.names_in(text)}

    @cached_property
    def callers(self) -> dict[Path, str]:
        """The modules and notebooks that have the table's name to pass on, with their code."""
        found = self._folder.sources | self._folder.notebooks_with(self._table)
        constants = {name for each in self._holders for name in self._constants_of(each)}
        return {
            location: source
            for location, source in found.items()
            if "import" in source
            and (self.has_name(source) or self._uses_one_of(constants, location, source))
        }

    def has_name(self, source: str) -> bool:
        """Whether one of the module's strings is the table's name, and nothing else."""
        strings = self._spelling(source).strings if self._table.occur_in(source) else ()
        return any(" " not in each and self._is_named_in(each) for each in strings)

    def _constants_of(self, location: Path) -> set[str]:
        """The variables and class attributes of a module that may hold the table's name."""
        names: set[str] = set()
        for bound, spelling in constants_in(self._folder.sources[location]):
            if self._names_table(spelling) or names & spelling.names:
                names |= bound
        return names

    def _uses_one_of(self, constants: set[str], location: Path, source: str) -> bool:
        if not any(each in source for each in constants):
            return False
        return bool(
            self.holders_imported_by(location, source) and constants & self.names_in(source)
        )

    def _has_pattern(self, source: str) -> bool:
        """Whether a name such as `orders_{day}` may come to be the table's."""
        for text in self._spelling(source).strings:
            for word in _OPEN_WORD.findall(text) if _FIELD.search(text) else ():
                parts = _FIELD.split(word.lower())
                is_distinctive = len(re.sub(r"v?\d|_", "", "".join(parts))) > 2
                if is_distinctive and re.fullmatch(".*".join(parts), self._name.table):
                    return True
        return False

    def _may_map_table(self, source: str) -> bool:
        """Whether an ORM class may have the table's name by default."""
        names = _CLASS.findall(source) if "class " in source else ()
        is_named = any(may_be_class_of(each, self._name.table) for each in names)
        return is_named and bool(_ORM.search(source) or "django" in source)

    def _has_open_table(self, source: str) -> bool:
        """Whether the module may read a table whose name it does not write out."""
        if _LOADS_BY_NAME.search(source):
            return True
        may_be_open = _SQL_VERB.search(source) and _OPEN_IN_SOURCE.search(source)
        strings = self._spelling(source).strings if may_be_open else ()
        return any(map(_is_sql, filter(_OPEN_TABLE.search, strings)))

    def _quotes_column(self, source: str) -> bool:
        spelt = self._spelling(source).strings if self._columns.occur_in(source) else ()
        strings = filter(self._columns.occur_in, spelt)
        return any(
            each.isidentifier() or _is_sql(each) or _SQL_VERB.match(each) for each in strings
        )

    def _names_table(self, spelling: Spelling) -> bool:
        return any(map(self._is_named_in, spelling.strings))

    def _is_named_in(self, text: str) -> bool:
        """Whether a string spells the table, and not a path or another schema's namesake."""
        return any(
            each.schema is not Schema.OTHER and not _IN_A_PATH.match(text, each.end)
            for each in self._mentions.find(text)
        )

    @cached_property
    def _holders(self) -> dict[Path, set[str]]:
        """For each module that names the table, the top-level names that may stand for it."""
        found: dict[Path, set[str]] = {}
        for location, source in self._folder.sources.items():
            is_candidate = self._table.occur_in(source) or self._may_map_table(source)
            names: set[str] = set()
            for bound, spelling in definitions_in(source) if is_candidate else ():
                is_named = self._names_table(spelling) or self._name.table in spelling.names
                is_mapped = any(may_be_class_of(each, self._name.table) for each in bound)
                if is_named or is_mapped or names & spelling.names:
                    found[location] = names = names | bound
        return found


def _is_sql(text: str) -> bool:
    return is_statement(text) or is_fragment(text) or holds_query(text)
