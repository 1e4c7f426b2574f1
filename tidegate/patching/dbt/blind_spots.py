"""Finds where a template's renderings may not show everything that dbt would send.

Such a place needs a person only if something ties the template to the changed table, and the
template could use the column. Without a tie it is at most a note.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from tidegate.code.dbt.calls import computes_a_table
from tidegate.code.dbt.messages import in_plain_words, unknown_macro
from tidegate.code.dbt.render import Rendering
from tidegate.code.dbt.sandbox import UNKNOWN, UNSET
from tidegate.code.dbt.searches import asks_the_catalog, fits
from tidegate.code.problems import Problem, unreadable
from tidegate.core.findings import FindingKind
from tidegate.patching.dbt.graph_walks import graph_walks
from tidegate.patching.dbt.rendered import RenderedTemplate
from tidegate.patching.dbt.spelt_uses import STAR, SpeltUses, without_sql_comments
from tidegate.patching.dbt.unnamed_tables import UnnamedTables, breaks_with, without_strings
from tidegate.patching.model import changed_columns
from tidegate.patching.patcher import FileResult

_LISTS_COLUMNS = re.compile(
    r"information_schema\W+columns|^\s*(desc|describe|show(?!\s+(terse\s+)?tables)|pragma)\b", re.I
)
_NAME = rf"[\"`]?\w*{UNSET}\w*[\"`]?"
# Where a column is likelier than a value: an item of a list, a left operand, a lone argument.
_COLUMN = re.compile(
    rf"""(?:\b(?:select|distinct|by|where|on|or)\s+|\b(?:sum|min|max|avg|count)\(\s*|\w\.)
        ({_NAME})(?![\w"`.])
    | (?:,|\band)\s*({_NAME})\s*(?:\b(?:as|from|is|in|like|between)\b|[<>=!]|,?[ \t]*\r?$)""",
    re.I | re.M | re.X,
)
_at_run_time = partial(Problem.unknown, FindingKind.RUNTIME)


class BlindSpots:
    """The places in one template that rendering cannot decide."""

    def __init__(self, template: RenderedTemplate) -> None:
        self._template = template
        self._renderer = template.renderer
        self._lookup = template.renderer.lookup
        self._columns = changed_columns(template.renderer.request)
        self._spelt = SpeltUses(template)
        self._unnamed = UnnamedTables(template, self._spelt)

    def result(self) -> FileResult:
        """The places that need a person, and those that are only worth a note."""
        own = FileResult(problems=tuple(self._problems()), notes=tuple(self._notes()))
        return FileResult.combined(
            [own, self._unnamed.result(), graph_walks(self._template, self._spelt)]
        )

    @property
    def _is_tied(self) -> bool:
        return self._template.reads_table or self._spelt.names_table

    def _problems(self) -> Iterator[Problem]:
        template = self._template
        failure = self._failure()
        if failure and (self._is_tied or self._hides_a_search()) and self._spelt.may_use_column:
            yield failure
            return
        for rendering in template.variants:
            yield from self._unknown_macros(rendering)
        if template.complete:
            yield from self._never_rendered()
            yield from self._unknown_schemas()
        if template.reads_table:
            yield from self._catalog_queries()
            yield from self._unset_columns()

    def _notes(self) -> Iterator[Problem]:
        failure = self._failure()
        is_open = failure and not self._is_tied and computes_a_table(self._spelt.all_code)
        if failure and is_open and self._spelt.names_column and not self._unnamed.searches:
            yield failure

    def _failure(self) -> Problem | None:
        for rendering in self._template.variants:
            # A template may reject a setting that we made up.
            is_excused = rendering.refused and self._template.complete
            if rendering.failure and not is_excused:
                return replace(rendering.failure, reason=in_plain_words(rendering.failure.reason))
        return None

    def _hides_a_search(self) -> bool:
        """Whether rendering failed before a search for tables, so that its pattern is unknown."""
        return not self._unnamed.searches and asks_the_catalog(self._spelt.all_code)

    def _unknown_macros(self, rendering: Rendering) -> Iterator[Problem]:
        arguments = rendering.trail.unknown_arguments
        for name, offset in rendering.trail.unknown_macros.items():
            is_given = arguments & self._lookup.spellings or self._may_find(name, arguments)
            if is_given or self._is_tied:
                yield unreadable(offset, unknown_macro(name, self._renderer.manifest.project))

    def _may_find(self, macro: str, arguments: set[str]) -> bool:
        """Whether an unknown macro is given a pattern or a prefix that fits the table."""
        if not asks_the_catalog(macro):
            return False
        patterns = [f"{each}%" if "prefix" in macro else each for each in arguments if each]
        is_whole_schema = "list_relations" in macro and self._unnamed.may_be_in(arguments)
        return is_whole_schema or any(fits(each, self._lookup.table) for each in patterns)

    def _never_rendered(self) -> Iterator[Problem]:
        template = self._template
        evaluated = set().union(*(each.trail.evaluated for each in template.variants))
        skipped = [each for each in template.constants if each.origin not in evaluated]
        if not skipped or not self._is_tied:
            return
        has_star = any(STAR.search(without_sql_comments(each.text)) for each in skipped)
        may_read_there = has_star or (not template.reads_table and self._spelt.may_use_column)
        for constant in skipped:
            text = without_sql_comments(constant.text)
            found = self._columns.first(text)
            if found is None and may_read_there:
                found = template.table.first(text)
            if found is not None:
                reason = "This is in a branch or loop that tidegate could not render."
                yield _at_run_time(constant.origin.start + found, reason)

    def _unknown_schemas(self) -> Iterator[Problem]:
        table = re.escape(self._lookup.table)
        written = re.compile(rf"[\w\"`.-]*{UNKNOWN}\w*\W?\.\W?({table})\b[\"`]?", re.I)
        target = str(self._renderer.resolver.target())
        for each in self._template.statements:
            found = written.search(each.text) if UNKNOWN in each.text.lower() else None
            if not found or self._renderer.engine.is_target(found[0]):
                continue
            if breaks_with(self._template, each.text, found[0], target):
                reason = "This may be the changed table: its schema is only known when dbt runs."
                problem = Problem.unknown(FindingKind.TABLE, found.start(1), reason)
                yield self._template.located(each.text, problem)

    def _unset_columns(self) -> Iterator[Problem]:
        reason = "This may be the changed column: its name is only known when dbt runs."
        names = [change.column for change in self._renderer.request.changes]
        for text in (e.text for e in self._template.statements if UNSET in e.text.lower()):
            for found in _COLUMN.finditer(without_strings(text)):
                start, end = found.span(found.lastindex or 0)
                marked = f"{text[:start]}{UNKNOWN}_column{text[end:]}"
                if self._unnamed.is_table_at(text, start):
                    continue
                if any(breaks_with(self._template, marked, f"{UNKNOWN}_column", n) for n in names):
                    yield self._template.located(text, _at_run_time(start, reason))

    def _catalog_queries(self) -> Iterator[Problem]:
        reason = "This asks the warehouse for the table's columns, which have changed."
        for rendering in self._template.complete:
            for query in rendering.effects.queries:
                if (found := _LISTS_COLUMNS.search(query)) and self._template.table.occur_in(query):
                    problem = Problem.breaks(FindingKind.STAR, found.start(), reason)
                    yield self._template.located(query, problem)
