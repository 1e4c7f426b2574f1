"""Renders a template in each way that dbt might, and works out a node's columns from that."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tidegate.code.dbt.columns import BuiltColumns, Columns, query_columns
from tidegate.code.dbt.context import INCREMENTAL, CompilerError, Effects, RenderContext
from tidegate.code.dbt.manifest import JinjaBlock, blocks
from tidegate.code.dbt.project import Package
from tidegate.code.dbt.relations import DbtRelation, Resolver
from tidegate.code.dbt.sandbox import UNKNOWN, Trail, recording
from tidegate.code.dbt.traced import Excerpt, plain, traced_spans
from tidegate.code.problems import Problem, Unparsable, unreadable
from tidegate.code.sql.dialects import rules_to_try

MAX_VARIANTS = 64
_HOOKS = ("pre_hook", "post_hook", "pre-hook", "post-hook", "sql_header")


@dataclass(frozen=True)
class Template:
    """Any template that gives SQL: a model, a snapshot, a test, an analysis or a hook."""

    name: str
    package: Package
    excerpt: Excerpt


@dataclass
class Rendering:
    """What one run of a template gave, or why it failed."""

    trail: Trail
    effects: Effects
    statements: list[str] = field(default_factory=list)
    """The template's own text, then its hooks and the queries that it ran."""
    failure: Problem | None = None
    refused: bool = False

    @property
    def config(self) -> dict[str, str]:
        """What it passed to `config()`, as text and without the hooks."""
        return {key: str(each) for key, each in self.effects.config.items() if key not in _HOOKS}


class Renderer:
    """Renders the templates of one dbt project, with no warehouse behind them."""

    def __init__(self, resolver: Resolver) -> None:
        self.resolver = resolver
        self.manifest = resolver.manifest
        self._built = BuiltColumns(self._infer_columns)

    def variants(
        self, template: Template, given: Mapping[str, bool] | None = None
    ) -> list[Rendering]:
        """Render every combination of the open conditions, the default one first.

        Past the limit, a few more follow, so that any two conditions meet in all four ways.
        """
        found: list[Rendering] = []
        pending: deque[dict[str, bool]] = deque([dict(given or {})])
        queued: set[frozenset[tuple[str, bool]]] = set()
        seen: set[tuple[str, bool]] = set()
        while pending and len(found) < MAX_VARIANTS:
            forced = pending.popleft()
            found.append(self.render(template, forced))
            for key, outcome in found[-1].trail.conditions.items():
                other = {**forced, key: not outcome}
                if key not in forced and frozenset(other.items()) not in queued:
                    queued.add(frozenset(other.items()))
                    # A branch that has not been taken yet comes before any mere combination.
                    (pending.append if (key, not outcome) in seen else pending.appendleft)(other)
                    seen.add((key, not outcome))
        if pending:
            keys = sorted({key for key, _ in seen})
            found += [self.render(template, forced) for forced in _pairwise(keys)]
        return found

    def render(self, template: Template, forced: Mapping[str, bool]) -> Rendering:
        """Render once, with the given outcomes for open conditions."""
        return self._render(template, forced, self._listed_columns, {})

    def columns_built_by(self, name: str) -> Columns | None:
        """A node's columns, if its code shows them all. YAML is not asked: it often lists some."""
        return self._built.of(name)

    def _infer_columns(self, name: str) -> Columns | None:
        node = self.manifest.nodes.get(name)
        columns = _header(node.text) if node and node.kind == "seed" else None
        if node and node.is_sql_model:
            [template] = templates_in(node.location, node.text, node.package)
            # A table has the columns of its first build.
            variants = self.variants(template, {INCREMENTAL: False})
            variants = [each for each in variants if not each.refused]
            if not any(each.failure or each.trail.unknown_macros for each in variants):
                columns = self.output_columns(variants)
        is_known = columns and UNKNOWN not in "".join(columns).lower()
        return dict.fromkeys(columns or (), "") if is_known else None

    def output_columns(self, renderings: Sequence[Rendering]) -> tuple[str, ...] | None:
        """The names that a model gives, if they are known and the same in every rendering."""
        queries = dict.fromkeys(plain(each.statements[0]) for each in renderings)
        outputs = set(map(self._query_columns, queries))
        return outputs.pop() if len(outputs) == 1 else None

    def _render(
        self,
        template: Template,
        forced: Mapping[str, bool],
        columns: Callable[[DbtRelation], Columns],
        macros: Mapping[JinjaBlock, Excerpt],
    ) -> Rendering:
        run = RenderContext(self.resolver, template.package, template.name, columns, macros)
        trail = Trail(template.excerpt.file, forced, position=template.excerpt.start)
        rendering = Rendering(trail, run.effects)
        try:
            with recording(trail):
                text = run.render(template.excerpt)
                hooks = [run.render(hook) for hook in _hooks(run.effects.config)]
            rendering.statements = [text, *hooks, *run.effects.queries]
        except Exception as error:  # a template can raise anything
            rendering.refused = isinstance(error, CompilerError)
            rendering.failure = _failure(error, trail)
        return rendering

    def _listed_columns(self, relation: DbtRelation) -> Columns:
        """What a macro gets when it asks the warehouse for a relation's columns."""
        return self._columns_of(relation.dotted) or {UNKNOWN: "text"}

    def _columns_of(self, dotted: str) -> Columns | None:
        name = self.resolver.node_behind(dotted)
        return self.columns_built_by(name) if name else None

    def _query_columns(self, sql: str) -> tuple[str, ...] | None:
        return query_columns(sql, rules_to_try(self.manifest.dialect), self._columns_of)


def templates_in(location: Path, text: str, package: Package) -> list[Template]:
    """The templates in a file: each snapshot block, or else the whole text."""
    snapshots = []
    for block in blocks(text, str(location)) if package.kinds.get(location) == "snapshot" else ():
        whole = block.excerpt.text
        start, end = whole.find("%}") + 2, whole.rfind("{%")
        body = Excerpt(whole[start:end], str(location), block.excerpt.start + start)
        snapshots.append(Template(block.name, package, body))
    return snapshots or [Template(location.stem, package, Excerpt(text, str(location)))]


def _pairwise(keys: Sequence[str]) -> Iterator[dict[str, bool]]:
    """Outcomes in which any two conditions meet in all four ways.

    Two indexes differ in some bit, and all agree in the one above the highest.
    """
    for bit in range(len(keys).bit_length() + 1):
        for side in (0, 1):
            yield {key: index >> bit & 1 == side for index, key in enumerate(keys)}


def _header(seed: str) -> tuple[str, ...]:
    line = re.split("[\r\n]", seed, maxsplit=1)[0][: csv.field_size_limit()]
    return tuple(next(csv.reader([line], delimiter=max(",;\t|", key=line.count)), ()))


def _hooks(config: Mapping[str, object]) -> Iterator[Excerpt]:
    """The hooks, which dbt renders a second time. One that is a string literal can be edited."""
    for key in _HOOKS:
        given = config.get(key) or []
        for hook in given if isinstance(given, list | tuple) else [given]:
            text = str(hook.get("sql", "") if isinstance(hook, dict) else hook)
            origin = next((at for _, _, at in traced_spans(text) if at.kind != "expression"), None)
            if origin and origin.end - origin.start == len(text):
                yield Excerpt(plain(text), origin.file, origin.start)
            else:
                yield Excerpt(plain(text))


def _failure(error: Exception, trail: Trail) -> Problem:
    cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    offset = trail.position
    if isinstance(error, Unparsable) and not trail.evaluated:
        offset = error.offset
    cause = " ".join(cause.split())[:200].rstrip(".")
    return unreadable(offset, f"The template cannot be rendered: {cause}.")
