"""A breadth-first walk of lineage that knows when it has not seen everything.

The graph index only proposes neighbours. An entity's own aspects decide: they drop the index's
stale edges, and supply the entity's own edges even before those are indexed.

Table edges are followed first. Column edges then add whatever those did not reach.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tidegate.catalog.assets import Asset, aspects_of
from tidegate.catalog.column_edges import column_edges, column_neighbours, former_paths
from tidegate.catalog.lineage import DECLARED_IN, FEEDS, READS, Direction, LineageReader, is_lineage
from tidegate.catalog.spellings import also_reading, other_spellings
from tidegate.core.batches import chunks, gather
from tidegate.core.errors import Refused, TidegateError
from tidegate.core.urns import entity_type

# A failed request costs the walk this many assets' details, or their neighbours.
_ASSETS_PER_READ = 200
_ASSETS_PER_SCROLL = 500
# A table's own columns get further lookups. More roots than this are a catalog's, and get none.
_MOST_ROOTS_OF_A_TABLE = 10


class Budget(NamedTuple):
    """The most assets and hops that one walk may cover."""

    assets: int
    hops: int


class _Step(NamedTuple):
    near: str
    far: str


@dataclass
class Graph:
    """The assets and edges that a walk found. `gaps` say why it may have missed some."""

    roots: tuple[str, ...]
    assets: dict[str, Asset] = field(default_factory=dict)
    """Everything reached, the roots included, nearest first."""
    reached_from: dict[str, str] = field(default_factory=dict)
    """The previous asset on a shortest route. Roots have none."""
    parents: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """For each asset, all those from which a lineage edge leads to it."""
    shortcuts: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Further parents, by column edges alone, of assets that were reached without them."""
    gaps: list[str] = field(default_factory=list)

    def route_to(self, urn: str) -> tuple[str, ...]:
        """Return a shortest route from a root to this asset."""
        route = [urn]
        while route[-1] in self.reached_from:
            route.append(self.reached_from[route[-1]])
        return tuple(reversed(route))


async def walk(
    reader: LineageReader,
    roots: Sequence[str],
    direction: Direction,
    budget: Budget,
    *,
    columns: bool = False,
    named: Sequence[str] = (),
) -> Graph:
    """Follow lineage from the roots. With `columns`, the assets keep their column mappings.

    `named` are columns of the roots that lineage may name, whether or not their schemas do.
    Raises if the roots cannot be read. Any later failure is a gap in the graph.
    """
    return await _Walk(reader, Graph(tuple(roots)), direction, budget, columns).run(named)


@dataclass
class _Walk:
    reader: LineageReader
    graph: Graph
    direction: Direction
    budget: Budget
    columns: bool
    known: dict[str, Asset] = field(default_factory=dict)
    """Everything read, also what only a stale edge led to."""
    by_column: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Where the column edges of everything read lead, from each asset."""

    async def run(self, named: Sequence[str]) -> Graph:
        frontier = list(self.graph.roots)
        await gather(self._read(some) for some in chunks(frontier, _ASSETS_PER_READ))
        self.graph.assets.update((urn, self.known[urn]) for urn in frontier)
        while frontier:
            reached = []
            while frontier:
                reached += frontier
                frontier = await self._advance(frontier)
            await self._read_column_neighbours(reached, named)
            frontier = await self._advance_by_column()
        return self.graph

    async def _advance(self, frontier: list[str]) -> list[str]:
        graph = self.graph
        indexed = await self._indexed_steps(frontier)
        own = [_Step(urn, far) for urn in frontier for far in self._onward(graph.assets[urn])]
        siblings = [_Step(urn, far) for urn in frontier for far in graph.assets[urn].siblings]
        await self._read_new(step.far for step in (*indexed, *own, *siblings))
        respelt = await self._steps_from_other_spellings(frontier)
        steps = sorted({*own, *filter(self._still_declared, indexed), *respelt})
        for near, far in steps:
            if near != far:
                graph.parents[far].add(near)
        return self._take([*steps, *siblings])

    async def _steps_from_other_spellings(self, frontier: list[str]) -> list[_Step]:
        if self.direction is Direction.UPSTREAM:
            return []
        try:
            spellings = await other_spellings(
                self.reader, map(self.graph.assets.__getitem__, frontier)
            )
        except TidegateError as error:
            self._gap(f"Some lineage could not be read: {error}")
            return []
        tables = defaultdict(list)
        for spelling in spellings:
            tables[spelling.other].append(spelling.table)
        found = await gather(
            self._scroll(READS, some, False) for some in chunks(list(tables), _ASSETS_PER_SCROLL)
        )
        indexed = [step for some in found for step in some]
        steps = [_Step(each.table, each.other) for each in spellings if each.has_siblings]
        await self._read_new(step.far for step in (*steps, *indexed))
        for other, far in filter(self._still_declared, indexed):
            for table in tables[other]:
                steps.append(_Step(table, far))
                self.known[far] = also_reading(self.known.get(far) or Asset(far), other, table)
                if far in self.graph.assets:
                    self.graph.assets[far] = self.known[far]
        return steps

    async def _advance_by_column(self) -> list[str]:
        graph = self.graph
        # Nearest first, so that each new asset gets a shortest route.
        nears = sorted(self.by_column.keys() & graph.assets.keys(), key=self._distance)
        steps = [_Step(near, far) for near in nears for far in sorted(self.by_column.pop(near))]
        await self._read_new(step.far for step in steps)
        for near, far in steps:
            (graph.shortcuts if far in graph.assets else graph.parents)[far].add(near)
        return self._take(steps)

    def _take(self, steps: Iterable[_Step]) -> list[str]:
        """Add the assets that these steps are the first to reach, and return them."""
        graph, reached = self.graph, []
        for near, far in steps:
            if far not in graph.assets and self._within_budget(len(graph.route_to(near))):
                graph.assets[far] = self.known.get(far) or Asset(far)
                graph.reached_from[far] = near
                reached.append(far)
        return reached

    def _distance(self, urn: str) -> tuple[int, str]:
        return len(self.graph.route_to(urn)), urn

    async def _read_column_neighbours(self, urns: Sequence[str], named: Sequence[str]) -> None:
        datasets = [self.graph.assets[urn] for urn in urns if entity_type(urn) == "dataset"]
        roots = [each.urn for each in datasets if each.urn not in self.graph.reached_from]
        found: set[str] = set()
        subject: dict[str, Sequence[str]] = {}
        try:
            if self.direction is Direction.DOWNSTREAM and len(roots) <= _MOST_ROOTS_OF_A_TABLE:
                subject = dict.fromkeys(roots, (*named, *await former_paths(self.reader, roots)))
            # One batch at a time, since the fields of a whole catalog would not fit into memory.
            for some in chunks(datasets, _ASSETS_PER_READ):
                found |= await column_neighbours(self.reader, some, self.direction, subject)
        except TidegateError as error:
            self._gap(f"Some lineage could not be read: {error}")
        await self._read_new(found)

    def _within_budget(self, hops: int) -> bool:
        if hops > self.budget.hops:
            self._gap(f"The walk stopped at datahub.max_lineage_hops ({self.budget.hops}).")
            return False
        if len(self.graph.reached_from) >= self.budget.assets:
            self._out_of_assets()
            return False
        return True

    def _onward(self, asset: Asset) -> frozenset[str]:
        return asset.outputs if self.direction is Direction.DOWNSTREAM else asset.inputs

    def _still_declared(self, step: _Step) -> bool:
        far = self.known.get(step.far)
        if far is None or not far.lineage_known or entity_type(step.near) not in DECLARED_IN:
            return True
        return step.near in (far.inputs if self.direction is Direction.DOWNSTREAM else far.outputs)

    async def _indexed_steps(self, frontier: list[str]) -> list[_Step]:
        towards, away = (READS, FEEDS) if self.direction is Direction.DOWNSTREAM else (FEEDS, READS)
        assets = (self.graph.assets[urn] for urn in frontier)
        opaque = [asset.urn for asset in assets if not (asset.lineage_known or asset.ghost)]
        found = await gather(
            self._scroll(types, some, outgoing)
            for types, urns, outgoing in ((towards, frontier, False), (away, opaque, True))
            for some in chunks(urns, _ASSETS_PER_SCROLL)
        )
        return [step for steps in found for step in steps]

    async def _scroll(
        self, types: Sequence[str], urns: Sequence[str], outgoing: bool
    ) -> list[_Step]:
        steps = []
        asked = set(urns)
        neighbours = set()
        try:
            async for edge in self.reader.relationships(types, urns, outgoing=outgoing):
                ends = (edge.source, edge.destination)
                step = _Step(*(ends if outgoing else reversed(ends)))
                if is_lineage(edge) and step.near in asked:
                    steps.append(step)
                    neighbours.add(step.far)
                if len(neighbours) > self.budget.assets + len(self.graph.roots):
                    self._out_of_assets()
                    break
        except TidegateError as error:
            self._gap(f"Some lineage could not be read: {error}")
        return steps

    async def _read_new(self, urns: Iterable[str]) -> None:
        unread = sorted({urn for urn in urns if urn not in self.known})
        # The slack is for those that turn out to hang on a stale edge.
        room = self.budget.assets - len(self.graph.reached_from) + _ASSETS_PER_READ
        if len(unread) > room:
            self._out_of_assets()
        # Unfamiliar types go apart, since a server that refuses one refuses the whole batch.
        familiar = [urn for urn in unread[:room] if _is_familiar(urn)]
        unfamiliar = [urn for urn in unread[:room] if not _is_familiar(urn)]
        await gather(
            self._try_read(some)
            for group in (familiar, unfamiliar)
            for some in chunks(group, _ASSETS_PER_READ)
        )

    async def _try_read(self, urns: Sequence[str]) -> None:
        try:
            await self._read(urns)
        except TidegateError as error:
            self.known.update({urn: Asset(urn) for urn in urns})
            # The index alone supplies an unfamiliar type's edges, so none were lost.
            if _is_familiar(urns[0]) or not isinstance(error, Refused):
                self._gap(f"The details of some assets could not be read: {error}")

    async def _read(self, urns: Sequence[str]) -> None:
        found = await self.reader.read_many({urn: self._aspects_of(urn) for urn in urns})
        for urn in urns:
            aspects = found.get(urn, {})
            asset = self.known[urn] = Asset.from_aspects(urn, aspects, columns=self.columns)
            inputs, outputs = column_edges(asset, {name: a.value for name, a in aspects.items()})
            if self.direction is Direction.UPSTREAM:
                inputs, outputs = outputs, inputs
            for near in inputs:
                self.by_column[near].add(urn)
            if outputs:
                self.by_column[urn] |= outputs

    def _aspects_of(self, urn: str) -> list[str]:
        # A dataset's and a job's column edges come with its table edges; a chart's are apart.
        return aspects_of(urn, columns=self.columns or entity_type(urn) != "dataset")

    def _out_of_assets(self) -> None:
        self._gap(f"The walk stopped at datahub.max_lineage_assets ({self.budget.assets}).")

    def _gap(self, sentence: str) -> None:
        if sentence not in self.graph.gaps:
            self.graph.gaps.append(sentence)


def _is_familiar(urn: str) -> bool:
    return entity_type(urn) in DECLARED_IN
