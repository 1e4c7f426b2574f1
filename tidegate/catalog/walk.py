"""A breadth-first walk of lineage that knows when it has not seen everything.

The graph index only proposes neighbours. An entity's own aspects decide: they drop the index's
stale edges, and supply the entity's own edges even before those are indexed.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from tidegate.catalog.assets import Asset, aspects_of
from tidegate.catalog.lineage import DECLARED_IN, FEEDS, READS, Direction, Relationship, is_lineage
from tidegate.catalog.model import Aspect
from tidegate.core.batches import chunks, gather
from tidegate.core.errors import Refused, TidegateError
from tidegate.core.urns import entity_type

# A failed request costs the walk this many assets' details, or their neighbours.
_ASSETS_PER_READ = 200
_ASSETS_PER_SCROLL = 500


class LineageReader(Protocol):
    """The two reads that a walk needs. `DataHubClient` provides them."""

    async def read_many(
        self, wanted: Mapping[str, Sequence[str]]
    ) -> dict[str, dict[str, Aspect]]: ...

    def relationships(
        self, types: Sequence[str], urns: Sequence[str], *, outgoing: bool = False
    ) -> AsyncIterator[Relationship]: ...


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
) -> Graph:
    """Follow lineage from the roots.

    Raises if the roots cannot be read. Any later failure is a gap in the graph.
    """
    return await _Walk(reader, Graph(tuple(roots)), direction, budget, columns).run()


@dataclass
class _Walk:
    reader: LineageReader
    graph: Graph
    direction: Direction
    budget: Budget
    columns: bool
    known: dict[str, Asset] = field(default_factory=dict)
    """Everything read, also what only a stale edge led to."""

    async def run(self) -> Graph:
        frontier = list(self.graph.roots)
        await self._read(frontier)
        self.graph.assets.update(self.known)
        hops = 0
        while frontier:
            hops += 1
            frontier = await self._advance(frontier, hops)
        return self.graph

    async def _advance(self, frontier: list[str], hops: int) -> list[str]:
        graph = self.graph
        indexed = await self._indexed_steps(frontier)
        own = [_Step(urn, far) for urn in frontier for far in self._onward(graph.assets[urn])]
        siblings = [_Step(urn, far) for urn in frontier for far in graph.assets[urn].siblings]
        await self._read_new(step.far for step in (*indexed, *own, *siblings))
        steps = sorted({*own, *filter(self._still_declared, indexed)})
        reached = []
        for near, far in (*steps, *siblings):
            if far not in graph.assets and self._within_budget(hops):
                graph.assets[far] = self.known.get(far) or Asset(far)
                graph.reached_from[far] = near
                reached.append(far)
        for near, far in steps:
            if near != far:
                graph.parents[far].add(near)
        return reached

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
        wanted = {urn: aspects_of(urn, columns=self.columns) for urn in urns}
        found = await self.reader.read_many(wanted)
        for urn in urns:
            self.known[urn] = Asset.from_aspects(urn, found.get(urn, {}), columns=self.columns)

    def _out_of_assets(self) -> None:
        self._gap(f"The walk stopped at datahub.max_lineage_assets ({self.budget.assets}).")

    def _gap(self, sentence: str) -> None:
        if sentence not in self.graph.gaps:
            self.graph.gaps.append(sentence)


def _is_familiar(urn: str) -> bool:
    return entity_type(urn) in DECLARED_IN
