"""Judges the tables whose names a template gets from a setting or a search."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property, partial

from tidegate.code.dbt.relations import MODEL_SCHEMA
from tidegate.code.dbt.sandbox import UNKNOWN, UNSET
from tidegate.code.dbt.searches import CatalogRow, fits, search_in
from tidegate.code.dbt.traced import plain
from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import rules_to_try
from tidegate.code.words import word_set
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.dbt.rendered import RenderedTemplate
from tidegate.patching.dbt.spelt_uses import SpeltUses
from tidegate.patching.patcher import FileResult

_TABLE = re.compile(
    rf"""\b(?:from|join|update)\s+((?:[\w"`-]+\.)*[\w"`-]*{UNKNOWN}[\w"`]*+)(?!\.)""", re.I
)
_STRING_OR_COMMENT = re.compile(r"'[^']*'|--[^\n]*|/\*.*?\*/", re.S)
_SETTING = re.compile(r"""\b(?:env_)?var\s*\(\s*['"]([^'"]+)['"]\s*\)""")
_FILLER_WORDS = word_set("dbt table tbl name source src relation identifier model ref")
_MAY_BE_IT = "This may be the changed table: its name is only known when dbt runs."
_LOOKS_UP = "This looks tables up when dbt runs, and may find the changed one."
_UNRELATED = "\0"
_at_run_time = partial(Problem.unknown, FindingKind.RUNTIME)


class UnnamedTables:
    """The tables that one template reads without naming them."""

    def __init__(self, template: RenderedTemplate, spelt: SpeltUses) -> None:
        self._template = template
        self._spelt = spelt
        self._lookup = template.renderer.lookup
        self._target = str(template.renderer.resolver.target())

    def result(self) -> FileResult:
        """A problem for each one that is tied to the changed table, and notes on the others."""
        problems: list[Problem] = []
        notes: list[Problem] = []
        for problem, is_tied in self._found_by_search():
            (problems if is_tied else notes).append(problem)
        for text, found in self._placeholders:
            name = TableName.parse(found[1]).folded()
            is_searched = self.searches and UNSET not in name.table
            if is_searched or not self._may_be_target(name):
                continue
            is_tied = self._is_tied(name)
            if (is_tied or self._spelt.names_column) and self._would_break(text, found):
                problem = self._template.located(text, _at_run_time(found.start(1), _MAY_BE_IT))
                (problems if is_tied else notes).append(problem)
        return FileResult(problems=tuple(problems), notes=tuple(notes))

    @cached_property
    def searches(self) -> dict[str, int]:
        """Each search of the catalog, and where it names that. Failed renderings count too."""
        queries = (query for each in self._template.variants for query in each.effects.queries)
        return {query: at for query in queries if (at := search_in(query)) is not None}

    def is_table_at(self, text: str, offset: int) -> bool:
        """Whether a placeholder in rendered SQL is a part of a table's name."""
        places = (found.span(1) for each, found in self._placeholders if each is text)
        return any(start <= offset < end for start, end in places)

    def may_be_in(self, schemas: Collection[str]) -> bool:
        """Whether one of these may be the table's schema. It may if none is given."""
        ours = self._schemas
        return not (schemas and ours) or any(fits(each, own) for each in schemas for own in ours)

    @cached_property
    def _placeholders(self) -> list[tuple[str, re.Match[str]]]:
        texts = (text for text in self._template.texts if UNKNOWN in text.lower())
        return [(text, found) for text in texts for found in _TABLE.finditer(without_strings(text))]

    @cached_property
    def _schemas(self) -> set[str]:
        """The schemas that may hold the table; none if that cannot be told."""
        lookup, manifest = self._lookup, self._lookup.manifest
        if lookup.schema:
            return {lookup.schema}
        sources = (each for each in manifest.sources(lookup.table) if each.key in lookup.keys)
        schemas = {manifest.evaluate(each.package, each.schema).lower() for each in sources}
        return set() if any(UNKNOWN in each for each in schemas) else schemas

    @property
    def _source_names(self) -> set[str]:
        return {key[0].lower() for key in self._lookup.keys if len(key) == 2}

    def _would_break(self, text: str, found: re.Match[str]) -> bool:
        return breaks_with(self._template, text, found[1], self._target)

    def _may_be_target(self, name: TableName) -> bool:
        *_, schema, table = ("", *name)
        if not any(fits(table, each) for each in self._lookup.spellings):
            return False
        if schema == MODEL_SCHEMA:
            return bool(self._lookup.builders)
        return not schema or schema in self._source_names or self.may_be_in([schema])

    def _is_tied(self, name: TableName) -> bool:
        """Whether some of a name that fits is spelt out, or a setting is called after the table."""
        *_, schema, table = ("", *name)
        return (
            schema in self._schemas | self._source_names
            or bool(table.replace(UNSET, "").replace(UNKNOWN, "").strip("_"))
            or any(map(self._is_called_after_table, _SETTING.findall(self._spelt.all_code)))
        )

    def _is_called_after_table(self, setting: str) -> bool:
        own = set(self._lookup.table.split("_"))
        beside = _FILLER_WORDS.union(*(each.split("_") for each in self._schemas))
        words = set(re.split(r"[\W_]+", setting.lower()))
        return own <= words <= own | beside

    def _found_by_search(self) -> Iterator[tuple[Problem, bool]]:
        """Each search that may find the table, and whether something in it points at the table."""
        table = self._lookup.table
        for query, offset in self.searches.items():
            may_find = any(self._may_find(plain(query), e, table) for e in self._schemas or [""])
            if may_find and self._may_use_what_it_finds():
                problem = self._template.located(query, _at_run_time(offset, _LOOKS_UP))
                yield problem, bool(self._schemas) or not self._looks_elsewhere(plain(query))

    def _looks_elsewhere(self, query: str) -> bool:
        """Whether a search takes every table of a schema that nothing connects with the model."""
        lookup, names = self._lookup, self._lookup.names
        if not (lookup.builders or (lookup.known and lookup.known.nodes)):
            return False
        if self._may_find(query, _UNRELATED, lookup.table):
            return False
        schemas = (e for n in lookup.builders for e in (*names.spelt_schemas(n), *names.schemas(n)))
        spelt = filter(None, (each.replace(UNKNOWN, "").strip("_") for each in schemas))
        is_own = any(e in query.lower() or self._may_find(query, e, lookup.table) for e in spelt)
        return self._may_find(query, "", _UNRELATED) and not is_own

    def _may_find(self, query: str, schema: str, table: str) -> bool:
        dialects = rules_to_try(self._template.renderer.request.dialect)
        return CatalogRow(schema, table).may_be_found_by(query, dialects)

    def _may_use_what_it_finds(self) -> bool:
        if len(self._template.complete) < len(self._template.variants):
            return self._spelt.may_use_column
        if self._placeholders:
            uses = (self._would_break(*each) for each in self._placeholders)
            return self._spelt.lists_columns or any(uses)
        # A template that reads the table by name only asks whether it exists.
        return not self._template.reads_table and self._spelt.may_use_column


def breaks_with(template: RenderedTemplate, text: str, placeholder: str, name: str) -> bool:
    """Whether the change affects rendered SQL in more places once a placeholder is this name."""
    whole = rf"(?<![\w\"`-]){re.escape(placeholder)}(?![\w\"`])"
    filled = re.sub(whole, lambda _: name, plain(text))
    before, after = template.outcome(plain(text)), template.outcome(filled)
    return len(after.problems) > len(before.problems) or len(after.splices) > len(before.splices)


def without_strings(sql: str) -> str:
    """Blank out SQL's strings and comments, so that offsets stay the same."""
    return _STRING_OR_COMMENT.sub(lambda found: " " * len(found[0]), sql)
