"""Patches one template: proposes on the rendered SQL, edits the template, proves by rendering."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cache, cached_property, partial
from itertools import chain, starmap
from pathlib import Path

from tidegate.code.dbt.manifest import BUILT_IN, computes_a_table, without_comments
from tidegate.code.dbt.render import MAX_VARIANTS, Rendering, Template
from tidegate.code.dbt.sandbox import UNKNOWN, UNSET, compile_template
from tidegate.code.dbt.traced import Constant, foreign_origin, plain, source_map_of, traced_spans
from tidegate.code.edits import Splice, apply_splices, line_of
from tidegate.code.problems import Problem, unreadable
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.dbt.proposals import Proposals, RenderedStatement, spliced
from tidegate.patching.dbt.renderer import ChangeRenderer
from tidegate.patching.model import TAKES_ALL_COLUMNS, changed_columns
from tidegate.patching.patcher import FileResult
from tidegate.patching.sql.edits import Candidate

_SQL_COMMENT = re.compile(r"--[^\n]*|/\*.*?\*/", re.S)
_LISTS_COLUMNS = re.compile(r"information_schema\W+columns|^\s*(desc|describe|show|pragma)\b", re.I)
_GRAPH = re.compile(r"\bgraph\b\W+(get\W+)?(sources|nodes)\b")
_SELECTED_STAR = re.compile(r"\bselect\s+\*", re.I)
_STAR = re.compile(r"(?<!\()\*")
_at_run_time = partial(Problem.unknown, FindingKind.RUNTIME)
_NAME = rf"[\"`]?\w*{UNSET}\w*[\"`]?"
_TABLE = re.compile(rf"\b(?:from|join)\s+(?:[\w\"`-]+\.)*({_NAME})(?![\w\"`.])", re.I)
# Where a column is likelier than a value: an item of a list, a left operand, a lone argument.
_COLUMN = re.compile(
    rf"""(?:\b(?:select|distinct|by|where|on|or)\s+|\b(?:sum|min|max|avg|count)\(\s*|\w\.)
        ({_NAME})(?![\w"`.])
    | (?:,|\band)\s*({_NAME})\s*(?:\b(?:as|from|is|in|like|between)\b|[<>=!]|,?[ \t]*\r?$)""",
    re.I | re.M | re.X,
)
_PATTERN = re.compile(r"\btable_(name|schema)\)?\s+i?like\s+(?:lower\s*\()?'([^']*)'", re.I)
_STRING_OR_COMMENT = re.compile(r"'[^']*'|--[^\n]*|/\*.*?\*/", re.S)


class TemplatePatch:
    """One template's renderings before the change, and the edit that keeps their results."""

    def __init__(self, renderer: ChangeRenderer, model: Template) -> None:
        request, table = renderer.request, renderer.lookup.table
        self._lookup = renderer.lookup
        self._renderer = renderer
        self._engine = renderer.engine
        self._model = model
        self._excerpt = model.excerpt
        self._columns = changed_columns(request)
        self._table = Words([table, f"{table}_"])
        self._path = TableName.parse(request.table).folded()
        self._outcome = cache(self._engine.patch)
        self.renderings = renderer.variants(model)
        self._rendered = [each for each in self.renderings if not each.failure]
        self.macros = {macro for each in self.renderings for macro in each.effects.macros}
        self._reached = [place for each in self.renderings for place in each.effects.reached]
        self._inspected = sorted({at for each in self._rendered for at in each.effects.inspected})

    def result(self) -> FileResult:
        """Return the first proposed edit that is proved, or else the problems."""
        reads = bool(self._reached) or any(each.outcome.reads_table for each in self.statements)
        if problems := tuple(self._blind_spots(reads)):
            return FileResult(problems=problems, reads_table=reads)
        if not (reads or self._runs_edited_macro) or self._unaffected():
            return FileResult(reads_table=reads)
        for relation, offset in self._reached:
            if relation.doubt:
                reason = f"The change breaks this if it reads the changed table. {relation.doubt}"
                doubt = Problem.unknown(FindingKind.TABLE, offset, reason)
                return FileResult(problems=(doubt,), reads_table=True)
        tried = set()
        for candidate in self._proposals.repairs():
            if candidate.splices and candidate.splices not in tried:
                tried.add(candidate.splices)
                if self._holds(self._rendered, self._edited(candidate.splices)):
                    return self._patched(candidate)
        reason = "The change alters this template's SQL."
        unexplained = Problem.breaks(FindingKind.COLUMN, self._excerpt.start, reason)
        return FileResult(problems=tuple(self._obstacles()) or (unexplained,), reads_table=True)

    def prove(self, text: str) -> FileResult | None:
        """A result without splices if `text` is a sound replacement for the template, else None."""
        if any(self._blind_spots(reads=True)) or any(each.doubt for each, _ in self._reached):
            return None
        edited = replace(self._model, excerpt=replace(self._excerpt, text=text))
        holds = self._rendered and self._holds(self._rendered, edited)
        return self._patched(Candidate(())) if holds else None

    @cached_property
    def statements(self) -> list[RenderedStatement]:
        """Each distinct rendered statement that names the table, as the SQL patcher judges it."""
        texts = {
            (plain(text), traced_spans(text)): text
            for rendering in self._rendered
            for text in rendering.statements
            if self._table.occur_in(text)
        }
        return [RenderedStatement(text, self._outcome(plain(text))) for text in texts.values()]

    @cached_property
    def _constants(self) -> Sequence[Constant]:
        return compile_template(self._excerpt, steer=True).constants

    def _blind_spots(self, reads: bool) -> Iterator[Problem]:
        """Places where the renderings may not show everything that dbt would send."""
        code = without_comments(self._excerpt.text)
        names_column = self._columns.occur_in(code)
        may_read = reads or self._lookup.seems_read_by(code)
        for rendering in self.renderings:
            # A template may reject a setting that we made up.
            excused = rendering.refused and self._rendered
            if rendering.failure and not excused and (may_read or names_column):
                yield rendering.failure
                return
            given_table = rendering.trail.unknown_arguments & self._lookup.spellings
            if may_read or given_table:
                for name, offset in rendering.trail.unknown_macros.items():
                    yield unreadable(
                        offset,
                        f"The macro {name} is unknown and can reach the table. "
                        "If it comes from a package, run `dbt deps` first.",
                    )
        if self._rendered:
            yield from self._never_rendered(may_read, table_unreached=not reads)
            yield from self._unknown_schemas()
            yield from self._catalog_queries(reads)
            yield from self._unset_names(reads)
            yield from self._tables_found_at_run_time(code)

    def _never_rendered(self, may_read: bool, table_unreached: bool) -> Iterator[Problem]:
        evaluated = set().union(*(each.trail.evaluated for each in self.renderings))
        for constant in self._constants if may_read else ():
            if constant.origin not in evaluated:
                text = _SQL_COMMENT.sub(lambda found: " " * len(found[0]), constant.text)
                found = self._columns.first(text)
                if found is None and table_unreached:
                    found = self._table.first(text)
                if found is not None:
                    reason = "This is in a branch or loop that tidegate could not render."
                    yield _at_run_time(constant.origin.start + found, reason)

    def _unknown_schemas(self) -> Iterator[Problem]:
        table = re.escape(self._lookup.table)
        for each in self.statements:
            found = re.search(rf"{UNKNOWN}\w*\W?\.\W?{table}\b", each.text, re.I)
            exposed = self._columns.occur_in(each.text) or _STAR.search(each.text)
            if found and exposed and not self._engine.is_target(found[0]):
                reason = "This may be the changed table: its schema is only known when dbt runs."
                offset = self._locate(each.text, found.end() - 1)
                yield Problem.unknown(FindingKind.TABLE, offset, reason)

    def _unset_names(self, reads: bool) -> Iterator[Problem]:
        reason = "This may be the changed {}: its name is only known when dbt runs."
        for text in (text for each in self._rendered for text in each.statements):
            for offset in unset_tables(text) if self._columns.occur_in(text) else ():
                yield self._located(text, _at_run_time(offset, reason.format("table")))
            for offset in unset_columns(text) if reads else ():
                yield self._located(text, _at_run_time(offset, reason.format("column")))

    def _tables_found_at_run_time(self, code: str) -> Iterator[Problem]:
        reason = "This looks tables up when dbt runs, and may find the changed one."
        for query in (query for each in self._rendered for query in each.effects.queries):
            if (offset := pattern_that_fits(query, self._path)) is not None:
                yield _at_run_time(self._locate(query, offset), reason)
        texts = (code, *(without_comments(macro.excerpt.text) for macro in self.macros))
        if any(_GRAPH.search(text) and computes_a_table(text) for text in texts):
            for found in (*self._columns.find(code), *_SELECTED_STAR.finditer(code)):
                yield _at_run_time(self._excerpt.start + found.start(), reason)

    def _catalog_queries(self, reads: bool) -> Iterator[Problem]:
        for rendering in self._rendered if reads else ():
            for query in rendering.effects.queries:
                if (found := _LISTS_COLUMNS.search(query)) and self._table.occur_in(query):
                    reason = "This asks the warehouse for the table's columns, which have changed."
                    problem = Problem.breaks(FindingKind.STAR, found.start(), reason)
                    yield self._located(query, problem)

    @cached_property
    def _proposals(self) -> Proposals:
        after = [
            self._renderer.render_after(self._model, each.trail.forced)
            for each in (self._rendered if self._inspected else ())
        ]
        calls = (each.effects.calls.items() for each in self._rendered)
        return Proposals(
            template=self._excerpt,
            statements=self.statements,
            strings=[each for each in self._constants if each.origin.kind == "string"],
            unedited_after=[text for each in after for text in each.statements],
            calls=dict(chain.from_iterable(calls)),
            renderer=self._renderer,
        )

    @property
    def _runs_edited_macro(self) -> bool:
        return not self.macros.isdisjoint(self._renderer.edited_macros)

    def _unaffected(self) -> bool:
        if not self._inspected and not self._runs_edited_macro:
            return all(each.outcome.is_clear for each in self.statements)
        if self._holds(self._rendered, self._model):
            return True
        # Code that is fixed already no longer makes sense under the old schema. It is recognised
        # by being the proved repair of itself with the repair taken back.
        for splices in self._proposals.undoings():
            variants = self._renderer.variants(self._edited(splices))
            earlier = [each for each in variants if not each.failure]
            if earlier and self._holds(earlier, self._model):
                return True
        return False

    def _edited(self, splices: Sequence[Splice]) -> Template:
        return replace(self._model, excerpt=spliced(self._excerpt, splices))

    def _holds(self, before: Sequence[Rendering], edited: Template) -> bool:
        """Whether `edited` under the new schema does what each rendering did under the old."""
        proved: set[tuple[str, str]] = set()
        for old in before:
            new = self._renderer.render_after(edited, old.trail.forced)
            if (
                new.failure
                or new.config != old.config
                or list(new.trail.conditions.values()) != list(old.trail.conditions.values())
                or len(new.statements) != len(old.statements)
            ):
                return False
            for pair in zip(map(plain, old.statements), map(plain, new.statements), strict=True):
                if pair not in proved and not self._same_result(*pair):
                    return False
                proved.add(pair)
        return True

    def _same_result(self, old: str, new: str) -> bool:
        if old == new and not self._table.occur_in(old):
            return True
        outcome = self._outcome(old)
        if not outcome.problems and apply_splices(old, outcome.splices) == new:
            return True  # the SQL patcher has proved just this
        return self._engine.prove(old, new) is None

    def _patched(self, candidate: Candidate) -> FileResult:
        count = len({tuple(map(plain, each.statements)) for each in self._rendered})
        method = (
            f"Rendered {'once' if count == 1 else f'in {count} variants'} before and after the "
            "change; with columns resolved to their sources, the SQL is the same."
        )
        assumed = self._inspected and not self._renderer.old_columns
        if assumed:
            method += " A macro lists the table's columns, of which only the changed were known."
        sampled = len(self.renderings) > MAX_VARIANTS
        if sampled:
            method += " Its conditions were combined in every pair, but not in every way."
        return FileResult(
            splices=candidate.splices,
            assurance="checked" if assumed or sampled else "proved",
            method=method,
            broad=candidate.broad,
            reads_table=True,
        )

    def _obstacles(self) -> Iterator[Problem]:
        if problems := [(s.text, each) for s in self.statements for each in s.outcome.problems]:
            yield from starmap(self._located, problems)
            return
        reason = (
            "A macro here lists the table's columns, so its SQL changes with them, "
            "possibly without an error."
        )
        if self._renderer.request.additions:
            reason = TAKES_ALL_COLUMNS
        elif not self._renderer.old_columns:
            reason += " The table's schema may let it be fixed."
        yield from (Problem.breaks(FindingKind.STAR, at, reason) for at in self._inspected)
        reason = "The changed column is used here, and no edit of the template could be proved."
        for each in () if self._inspected else self.statements:
            for splice in each.outcome.splices:
                problem = Problem.breaks(FindingKind.COLUMN, splice.start, reason)
                yield self._located(each.text, problem)

    def _located(self, text: str, problem: Problem) -> Problem:
        """Move a problem from rendered SQL to the template, and name the macro that wrote it."""
        offset, reason = problem.offset, problem.reason
        origin = foreign_origin(self._excerpt, text, offset)
        if origin and origin.file != BUILT_IN:
            line = line_of(self._lookup.manifest.project.text(Path(origin.file)), origin.start)
            reason += f" The SQL comes from {Path(origin.file).name}, line {line}."
        return replace(problem, offset=self._locate(text, offset), reason=reason)

    def _locate(self, text: str, offset: int) -> int:
        fallback = self._reached[0][1] if self._reached else self._excerpt.start
        return source_map_of(self._excerpt, text).source_offset(offset, fallback)


def unset_tables(sql: str) -> Iterator[int]:
    """The offsets of table names that come from an unset `var` or `env_var`."""
    return (found.start(1) for found in _TABLE.finditer(_without_strings(sql)))


def unset_columns(sql: str) -> Iterator[int]:
    """The offsets of likely column names that come from an unset `var` or `env_var`."""
    tables = set(unset_tables(sql))
    starts = (
        found.start(found.lastindex or 0) for found in _COLUMN.finditer(_without_strings(sql))
    )
    return (start for start in starts if start not in tables)


def pattern_that_fits(query: str, table: tuple[str, ...]) -> int | None:
    """Where a search of `information_schema.tables` asks for names like the table's."""
    wanted = dict(zip(("name", "schema"), reversed(table), strict=False))
    fits = {
        found[1].lower(): found.start()
        for found in _PATTERN.finditer(query)
        if _is_like(wanted.get(found[1].lower()), found[2].lower())
    }
    asks_for_schema = any(found[1].lower() == "schema" for found in _PATTERN.finditer(query))
    return fits.get("name") if "schema" in fits or not asks_for_schema else None


def _is_like(name: str | None, pattern: str) -> bool:
    if name is None or UNKNOWN in pattern:
        return True
    return fnmatchcase(name, pattern.replace("%", "*").replace("_", "?"))


def _without_strings(sql: str) -> str:
    return _STRING_OR_COMMENT.sub(lambda found: " " * len(found[0]), sql) if UNSET in sql else ""
