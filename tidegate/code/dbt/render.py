"""Renders a template in each way that dbt might, under the old schema or the new."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from tidegate.code.dbt.context import Effects, Refusal, RenderContext
from tidegate.code.dbt.instrument import Excerpt, Unparsable
from tidegate.code.dbt.macros import Block
from tidegate.code.dbt.project import Package
from tidegate.code.dbt.relations import Relation
from tidegate.code.dbt.sandbox import UNKNOWN, Trail
from tidegate.code.dbt.traced import pieces_of, plain
from tidegate.code.dbt.world import World
from tidegate.code.words import columns_of
from tidegate.core.changes import Drop, Rename, Retype
from tidegate.patching.model import PatchRequest
from tidegate.patching.sql import Problem, SqlPatcher

MAX_VARIANTS = 64
_MAX_LOOKUP_DEPTH = 8
_HOOKS = ("pre_hook", "post_hook", "pre-hook", "post-hook", "sql_header")
Columns = Mapping[str, str]


@dataclass(frozen=True)
class Model:
    """Any template that gives SQL: a model, a snapshot, a test, an analysis or a hook."""

    name: str
    package: Package
    excerpt: Excerpt


@dataclass
class Rendering:
    trail: Trail
    effects: Effects
    statements: list[str] = field(default_factory=list)
    """The template's own text, then its hooks and the queries that it ran."""
    failure: Problem | None = None
    refused: bool = False

    @property
    def config(self) -> dict[str, str]:
        return {key: str(each) for key, each in self.effects.config.items() if key not in _HOOKS}


class Renderer:
    def __init__(self, world: World, request: PatchRequest) -> None:
        self._world = world
        self._request = request
        self._inferred: dict[str, Columns | None] = {}
        self._depth = 0
        self.edited_macros: Mapping[Block, Excerpt] = {}
        """How macros read after the change, where that differs."""
        self.engine = SqlPatcher(request, self._lookup)
        self.old_columns: Columns | None = columns_of(request.table, request.schemas)
        if self.old_columns is None and (produced := self._produced_columns()):
            self.old_columns = produced
            schemas = {**request.schemas, request.table: dict(self.old_columns)}
            self.engine = SqlPatcher(request.replace(schemas=schemas), self._lookup)

    def variants(self, model: Model) -> list[Rendering]:
        """Every combination of the open conditions, fewest departures from the default first.

        Past the limit, a few more follow, so that any two conditions meet in all four ways.
        """
        found: list[Rendering] = []
        pending: deque[dict[str, bool]] = deque([{}])
        queued: set[frozenset[tuple[str, bool]]] = set()
        seen: set[tuple[str, bool]] = set()
        while pending and len(found) < MAX_VARIANTS:
            forced = pending.popleft()
            found.append(self.render(model, forced))
            for key, outcome in found[-1].trail.conditions.items():
                other = {**forced, key: not outcome}
                if key not in forced and frozenset(other.items()) not in queued:
                    queued.add(frozenset(other.items()))
                    # A branch that has not been taken yet comes before any mere combination.
                    (pending.append if (key, not outcome) in seen else pending.appendleft)(other)
                    seen.add((key, not outcome))
        if pending:
            keys = sorted({key for key, _ in seen})
            found += [self.render(model, forced) for forced in _pairwise(keys)]
        return found

    def render(self, model: Model, forced: Mapping[str, bool], *, after: bool = False) -> Rendering:
        columns = partial(self._inspect, after=after)
        macros = self.edited_macros if after else {}
        run = RenderContext(self._world, model.package, model.name, columns, macros)
        trail = Trail(model.excerpt.file, forced, position=model.excerpt.start)
        rendering = Rendering(trail, run.effects)
        outer = self._world.sandbox.begin(trail)
        try:
            text = run.render(model.excerpt)
            hooks = [run.render(hook) for hook in _hooks(run.effects.config)]
            rendering.statements = [text, *hooks, *run.effects.queries]
        except Exception as error:  # a template can raise anything
            rendering.refused = isinstance(error, Refusal)
            rendering.failure = _failure(error, trail)
        finally:
            self._world.sandbox.trail = outer
        return rendering

    def _inspect(self, relation: Relation, after: bool) -> Columns:
        if not relation.is_changed:
            return self._lookup(relation.dotted) or {UNKNOWN: "text"}
        assumed = {UNKNOWN: "text"} | {change.column: "text" for change in self._request.changes}
        columns = self.old_columns or assumed
        return self._after_change(columns) if after else columns

    def _after_change(self, columns: Columns) -> Columns:
        changed = {}
        for name, dtype in columns.items():
            own = [each for each in self._request.changes if each.column.lower() == name.lower()]
            if not any(isinstance(change, Drop) for change in own):
                new_name = next((each.new_name for each in own if isinstance(each, Rename)), name)
                new_type = next((each.new_type for each in own if isinstance(each, Retype)), dtype)
                changed[new_name] = new_type
        return changed

    def _produced_columns(self) -> Columns | None:
        """The changed table's old columns, from a seed or model that may be changed already."""
        changed = self._world.resolver.changed
        names = (key[0] for key, doubt in changed.items() if len(key) == 1 and not doubt)
        columns = next(filter(None, map(self.columns_built_by, names)), {})
        changes = self._request.changes
        old = {change.column.lower() for change in changes}
        back = {each.new_name.lower(): each.column for each in changes if isinstance(each, Rename)}
        if old & back.keys():
            return None  # with names swapped, nothing tells before from after
        restored = [back.get(name.lower(), name) for name in columns]
        distinct = {name.lower() for name in restored}
        return (
            dict.fromkeys(restored, "")
            if old <= distinct and len(distinct) == len(restored)
            else None
        )

    def _lookup(self, dotted: str) -> Columns | None:
        name = self._world.resolver.model_behind(dotted)
        if not name:
            return columns_of(dotted, self._request.schemas)
        built = self.columns_built_by(name)
        listed = columns_of(name, self._request.schemas)
        # A table of the model's name may be another one, so it only lends its types.
        same = built and listed and [*map(str.lower, built)] == [*map(str.lower, listed)]
        return listed if same else built

    def columns_built_by(self, name: str) -> Columns | None:
        """Only what the code shows in full. YAML often lists some columns only."""
        node = self._world.resolver.buildables.get(name)
        if name not in self._inferred and node and self._depth < _MAX_LOOKUP_DEPTH:
            self._inferred[name] = None  # ends a cycle
            self._depth += 1
            text = node.package.text(node.location)
            columns: tuple[str, ...] | None = None
            if node.kind == "seed":
                columns = _header(text)
            elif node.kind == "model" and node.location.suffix == ".sql":
                columns = self._output(Model(name, node.package, Excerpt(text, str(node.location))))
            self._depth -= 1
            if columns and UNKNOWN not in "".join(columns).lower():
                self._inferred[name] = dict.fromkeys(columns, "")
        return self._inferred.get(name)

    def _output(self, model: Model) -> tuple[str, ...] | None:
        variants = [each for each in self.variants(model) if not each.refused]
        if any(each.failure or each.trail.unknown_macros for each in variants):
            return None
        texts = dict.fromkeys(plain(each.statements[0]) for each in variants)
        outputs = {self.engine.output_columns(text) for text in texts}
        return outputs.pop() if len(outputs) == 1 else None


def _pairwise(keys: Sequence[str]) -> Iterator[dict[str, bool]]:
    """Two indexes differ in some bit, and all agree in the one above the highest."""
    for bit in range(len(keys).bit_length() + 1):
        for side in (0, 1):
            yield {key: index >> bit & 1 == side for index, key in enumerate(keys)}


def _header(seed: str) -> tuple[str, ...]:
    line = re.split("[\r\n]", seed, maxsplit=1)[0][: csv.field_size_limit()]
    return tuple(next(csv.reader([line], delimiter=max(",;\t|", key=line.count)), ()))


def _hooks(config: Mapping[str, object]) -> Iterator[Excerpt]:
    """dbt renders a hook a second time. One that is a single string literal can be edited."""
    for key in _HOOKS:
        given = config.get(key) or []
        for hook in given if isinstance(given, list | tuple) else [given]:
            text = str(hook.get("sql", "") if isinstance(hook, dict) else hook)
            origin = next((at for _, _, at in pieces_of(text) if at.kind != "expression"), None)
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
    return Problem(offset, f"The template cannot be rendered: {cause}.")
