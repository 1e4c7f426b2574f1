"""One model of a project's code, which knows nothing of any change to it.

Patching, checking, planning a migration and retiring a table all start here:

    index = ProjectIndex(FileView.of(folder))
    for lookup in index.lookups("analytics.orders"):    # one for each dbt project
        for node in lookup.builders:                    # what defines the table
            lookup.manifest.config(node, "materialized")
        lookup.may_be_reached_by(template_text)         # what is worth rendering
    index.find("core__orders").name                     # a model's name in the warehouse
    index.ddl_schema(index.dialect).tables              # what plain SQL defines
    index.columns("analytics.orders")                   # its columns, from either
    index.references("analytics.orders", location)      # where a file uses it, and how
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property, partial
from pathlib import Path

from tidegate.code.dbt.identity import FoundTable, TableFinder
from tidegate.code.dbt.lookup import SpeltLookup, TableLookup, TableResolver
from tidegate.code.dbt.manifest import DbtNode, Manifest
from tidegate.code.dbt.names import WarehouseNames
from tidegate.code.dbt.project import DbtProject, find_projects
from tidegate.code.dbt.relations import Resolver
from tidegate.code.dbt.render import Renderer, templates_in
from tidegate.code.dbt.traced import plain, source_map_of
from tidegate.code.ddl.history import History
from tidegate.code.ddl.schema import Parser, Schema, replay
from tidegate.code.file_kinds import FileKind, is_sql, kind_of
from tidegate.code.files import FileView, Overlay
from tidegate.code.sql.analysis import Role
from tidegate.code.sql.dialects import Rules, rules_to_try
from tidegate.code.sql.references import Use, find_references
from tidegate.code.sql.script import read_script
from tidegate.code.words import Words
from tidegate.core.table_name import TableName

_QUALIFIER = re.compile(r"""\b(\w+)[\\"`\]]{0,2}\Z""")
_MAX_NAME_LENGTH = 130


class ProjectIndex:
    """Answers questions about the code in `files`, and reads only what a question needs.

    It keeps its answers, so ask one index about many tables or changes. It is for one thread;
    parsed YAML and compiled templates are shared between indexes by their content.
    """

    def __init__(self, files: FileView, dialect: str | None = None) -> None:
        self.files = files
        self._given_dialect = dialect
        self._lookups: dict[TableName, list[TableLookup]] = {}
        self._found: dict[TableName, FoundTable] = {}
        self._parsers: dict[str | None, Parser] = {}

    def overlaid(self, overlay: Overlay) -> "ProjectIndex":
        """The index of another revision of the folder. The two parse the same SQL only once."""
        other = ProjectIndex(self.files.overlaid(overlay), self._given_dialect)
        other._parsers = self._parsers
        return other

    @cached_property
    def dbt(self) -> list[Manifest]:
        """What each dbt project defines, the innermost project first."""
        return [Manifest(project, self._given_dialect) for project in find_projects(self.files)]

    @cached_property
    def dialect(self) -> str | None:
        """The dialect that was given, or else that of a dbt project's profile."""
        return self._given_dialect or next(filter(None, (each.dialect for each in self.dbt)), None)

    @property
    def dialects(self) -> tuple[Rules, ...]:
        """The dialects in which to read SQL outside dbt, the likeliest first."""
        return rules_to_try(self.dialect)

    @cached_property
    def own_files(self) -> list[Path]:
        """All files except those that dbt generates or installs.

        A dbt project in view brings along its files in other folders, and its local packages.
        """
        root = self.files.root
        projects = [each.project for each in self.dbt if each.project.folder.is_relative_to(root)]
        packages = (each for project in projects for each in project.packages)
        named = [location for each in packages if not each.is_installed for location in each.kinds]
        listed = dict.fromkeys([*self.files.locations, *named])
        return [each for each in listed if not self.is_generated(each)]

    @cached_property
    def scripts(self) -> list[Path]:
        """The SQL files outside dbt."""
        return [each for each in self.own_files if not self.dbt_holding(each) and is_sql(each)]

    @cached_property
    def migrations(self) -> History:
        """The scripts that are numbered migrations, in the order in which they ran."""
        return History(self.scripts, self.dialects, self.files.root)

    def ddl_schema(self, dialect: str | None, new: Iterable[Path] = ()) -> Schema:
        """The tables and views that the scripts leave behind, with the `new` ones run last."""
        texts = {each: self.files.text(each) for each in self.scripts}
        return replay(texts, self.parser(dialect), new)

    def parser(self, dialect: str | None) -> Parser:
        """A SQL parser that reads each text once. Callers share its trees."""
        parse = cache(partial(read_script, dialects=rules_to_try(dialect), mention=None))
        return self._parsers.setdefault(dialect, parse)

    def is_generated(self, location: Path) -> bool:
        """Whether dbt writes the file, as it does those in `target/` and `dbt_packages/`."""
        return any(each.project.is_generated(location) for each in self.dbt)

    def dbt_holding(self, location: Path) -> Manifest | None:
        """The dbt project that has the file among its models, seeds, macros and the like."""
        own = next((each for each in self.dbt if location in each.project.kinds), None)
        return own or next((each for each in self.dbt if each.project.is_editable(location)), None)

    def dbt_at(self, folder: Path) -> Manifest:
        """The dbt project in a folder; with dbt's defaults if this revision has none there."""
        found = next((each for each in self.dbt if each.project.folder == folder), None)
        return found or Manifest(DbtProject(self.files, folder), self._given_dialect)

    def lookups(self, table: str) -> list[TableLookup]:
        """How each dbt project knows the table that has this name in the warehouse."""
        return self._lookups_of(TableName.parse(table).folded())

    def _lookups_of(self, name: TableName) -> list[TableLookup]:
        if name not in self._lookups:
            self._lookups[name] = [TableLookup(each, name) for each in self._names]
        return self._lookups[name]

    def find(self, table: str) -> FoundTable:
        """The table that a person means: by its name in the warehouse, or by that in dbt."""
        name = TableName.parse(table).folded()
        if name not in self._found:
            self._found[name] = self._finder.find(name)
        return self._found[name]

    def find_built(self, manifest: Manifest, node: DbtNode) -> FoundTable:
        """The table that a node of a dbt project builds."""
        return self._finder.built_by(self._names[self.dbt.index(manifest)], node)

    @cached_property
    def _finder(self) -> TableFinder:
        return TableFinder(self._names, self._lookups_of, self._schemas_before)

    def spelt_lookups(self, name: TableName) -> list[TableLookup]:
        """Lookups that find a name only where SQL spells it out, as one of `other_names`."""
        return [SpeltLookup(each, name) for each in self._names]

    @cached_property
    def _names(self) -> list[WarehouseNames]:
        return [WarehouseNames(each) for each in self.dbt]

    def _schemas_before(self, table: str) -> Iterator[str]:
        """Each qualifier with which the code spells a table."""
        last_part = re.compile(rf"""\.[\\"`\[]{{0,2}}{re.escape(table)}\b""")
        for lowered in (each for each in self._lowered_code if table in each):
            for found in last_part.finditer(lowered):
                before = lowered[max(0, found.start() - _MAX_NAME_LENGTH) : found.start()]
                yield from _QUALIFIER.findall(before)

    @cached_property
    def _lowered_code(self) -> list[str]:
        code = (each for each in self.own_files if kind_of(each) is not FileKind.NOT_CODE)
        return [self.files.text(each).lower() for each in code]

    def columns(self, table: str) -> list[str] | None:
        """A table's columns, if its dbt node, its DDL or a complete list in dbt shows them all."""
        lookups = self.find(table).lookups
        for lookup in lookups:
            for node in lookup.builders:
                built = Renderer(Resolver(lookup.manifest)).columns_built_by(node.name)
                return list(built or lookup.manifest.declared.of_node(node) or ()) or None
        return self._columns_in_ddl(table) or _columns_of_source(lookups)

    def _columns_in_ddl(self, table: str) -> list[str] | None:
        defined = self.ddl_schema(self.dialect).tables.items()
        found = [each for name, each in defined if name.matches(TableName.parse(table))]
        is_known = len(found) == 1 and found[0].is_complete and not found[0].is_dropped
        return [column.name for column in found[0].columns] if is_known else None

    def references(self, table: str, location: Path, column: str | None = None) -> list[Use]:
        """Where a SQL file or dbt template uses a table, or that column of it, and in which role.

        Other languages give no uses: only their patchers read them.
        """
        if not is_sql(location):
            return []
        text = self.files.text(location)
        found = self.find(table)
        if found.name != TableName.parse(table).folded():
            table = str(found.name)
        for lookup in found.lookups:
            if location in lookup.manifest.project.kinds:
                return sorted(set(_template_uses(lookup, table, column, location, text)))
        return find_references(text, self.dialects, table, column)

    def mentions(self, table: str, among: Iterable[Path]) -> dict[Path, int]:
        """The offset at which each file first spells a table's name; 0 in an unreadable file."""
        name = Words([TableName.parse(table).table])
        texts = ((each, self.files.text_or_none(each)) for each in among)
        offsets = ((each, 0 if text is None else name.first(text)) for each, text in texts)
        return {each: offset for each, offset in offsets if offset is not None}


def _columns_of_source(lookups: list[TableLookup]) -> list[str] | None:
    for lookup in lookups:
        for key, doubt in lookup.keys.items():
            if len(key) == 2 and not doubt and (found := lookup.manifest.declared.of_source(*key)):
                return list(found)
    return None


def _template_uses(
    lookup: TableLookup, table: str, column: str | None, location: Path, text: str
) -> Iterator[Use]:
    renderer = Renderer(TableResolver(lookup))
    dialects = rules_to_try(lookup.manifest.dialect)
    templates = templates_in(location, text, lookup.manifest.project)
    for template in templates if lookup.may_be_reached_by(text) else ():
        for rendering in renderer.variants(template):
            if (failure := rendering.failure) and not rendering.refused:
                yield Use(failure.offset, failure.offset, Role.UNREADABLE, is_certain=False)
            is_certain = not any(relation.doubt for relation, _ in rendering.effects.reached)
            yield from (Use(at, at, Role.STAR, is_certain) for at in rendering.effects.inspected)
            for sql in rendering.statements:
                locate = source_map_of(template.excerpt, sql).source_offset
                for use in find_references(plain(sql), dialects, table, column):
                    start = locate(use.start, template.excerpt.start)
                    end = max(start, locate(use.end - 1) + 1)
                    yield Use(start, end, use.role, use.is_certain and is_certain)
