"""Which consumers a change breaks, which it provably leaves alone, and which nobody can tell."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from tidegate.catalog.impact.code_readings import CodeReading, CodeReadings
from tidegate.catalog.impact.model import ConsumerVerdict
from tidegate.catalog.lineage import Consumer
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.core.urns import short_name

_Verdict = Literal["breaks", "unaffected", "unknown"]


@dataclass(frozen=True)
class ConsumerGroup:
    """One consumer with its siblings, which are the same table and so share one verdict."""

    siblings: tuple[Consumer, ...]
    code: CodeReading | None
    parents: frozenset[str]
    """Every other asset with a lineage edge to one of the siblings."""

    @property
    def first(self) -> Consumer:
        """The sibling that stands for the group in messages."""
        return self.siblings[0]

    @property
    def urns(self) -> tuple[str, ...]:
        named = (urn for each in self.siblings for urn in (each.urn, *each.siblings))
        return tuple(dict.fromkeys(named))

    @property
    def owners(self) -> tuple[str, ...]:
        return tuple(sorted({owner for each in self.siblings for owner in each.owners}))

    @property
    def direct(self) -> bool:
        return any(each.direct for each in self.siblings)

    @property
    def mapped(self) -> bool:
        """Whether column edges lead all the way from a changed column to it."""
        return any(each.precision == "column" for each in self.siblings)


class ConsumerVerdicts:
    """Gives each consumer its verdict.

    Harm spreads along every lineage edge. Only code that was read stops it, at the first hop. A
    change that `only_widens` types may well do no harm even where the column arrives.
    """

    def __init__(self, snapshot: CatalogSnapshot, code: CodeReadings, *, only_widens: bool) -> None:
        self._impact = snapshot.impact
        self._table = frozenset(snapshot.dataset.urns)
        self._only_widens = only_widens
        self._groups = {group.first.urn: group for group in _groups(snapshot, code)}
        self._key = {e.urn: key for key, group in self._groups.items() for e in group.siblings}
        self._children: dict[str, list[str]] = defaultdict(list)
        for key, group in self._groups.items():
            for parent in sorted(group.parents & self._key.keys()):
                self._children[self._key[parent]].append(key)
        doubts = ((key, self._doubt(group)) for key, group in self._groups.items())
        self._exposed = self._spread((key, doubt) for key, doubt in doubts if doubt)
        self._broken = self._spread(self._own_breaks(), mapped_only=True)

    @property
    def affected(self) -> tuple[ConsumerGroup, ...]:
        """The consumers that are not proved unaffected, nearest first."""
        return tuple(each for key, each in self._groups.items() if key in self._exposed)

    @property
    def broken(self) -> tuple[ConsumerGroup, ...]:
        return tuple(each for key, each in self._groups.items() if key in self._broken)

    def __iter__(self) -> Iterator[ConsumerVerdict]:
        for key, group in self._groups.items():
            verdict, why = self._verdict(key, group)
            places = group.code.places if group.code else ()
            for each in group.siblings:
                yield ConsumerVerdict(
                    urn=each.urn,
                    name=each.name,
                    verdict=verdict,
                    why=why,
                    places=places,
                    sibling_of=None if each is group.first else group.first.urn,
                )

    def _own_breaks(self) -> Iterator[tuple[str, str]]:
        for key, group in self._groups.items():
            is_clean = group.code and group.code.is_clean
            if group.code and group.code.breaks:
                yield key, "Its code uses a column that changes."
            elif group.direct and group.mapped and not self._only_widens and not is_clean:
                yield key, "Column lineage shows that it reads a column that changes."

    def _doubt(self, group: ConsumerGroup) -> str:
        """What stands against `unaffected`, whatever the verdicts on its parents are."""
        if (code := group.code) and not code.is_clean:
            reasons = (*(file.doubt for file in code.files), code.doubt)
            return next(filter(None, reasons), "Its code uses a column that changes.")
        if group.direct and not code:
            if group.first.ghost:
                return "Lineage says that it reads the table; DataHub knows nothing else about it."
            reads = "a column that changes" if group.mapped else "the table"
            return f"It reads {reads}, and its code is in no configured repository."
        if group.mapped:
            clean = ", though its code does not use it" if code else ""
            return f"Column lineage carries a column that changes to it{clean}."
        if unseen := [u for u in group.parents if u not in self._key and u not in self._table]:
            return f"It is reached through {short_name(min(unseen))}, whose code was not read."
        if not (group.direct or group.parents):
            return "Lineage does not show all the routes to it."
        if not self._impact.complete:
            return "Lineage is partial, so a route that was not seen may lead to it."
        return ""

    def _spread(
        self, starts: Iterable[tuple[str, str]], *, mapped_only: bool = False
    ) -> Mapping[str, str]:
        """Everything that these lead to, each with the reason."""
        reached = dict(starts)
        queue = list(reached)
        for key in queue:
            parent = self._groups[key].first.name
            for child in self._children[key]:
                if child in reached:
                    continue
                if not mapped_only:
                    reached[child] = f"It reads {parent}, which may be affected."
                elif self._groups[child].mapped and not self._only_widens:
                    reached[child] = f"Column lineage carries the column to it, through {parent}."
                else:
                    continue
                queue.append(child)
        return reached

    def _verdict(self, key: str, group: ConsumerGroup) -> tuple[_Verdict, str]:
        if key in self._broken:
            return "breaks", self._broken[key]
        if key in self._exposed:
            return "unknown", self._exposed[key]
        if group.direct:
            return "unaffected", "Its code was read, and uses no column that changes."
        return "unaffected", "Every route to it passes through code that is not affected."


def _groups(snapshot: CatalogSnapshot, code: CodeReadings) -> Iterator[ConsumerGroup]:
    tables: dict[str, tuple[Consumer, ...]] = defaultdict(tuple)
    for consumer in snapshot.impact.consumers:
        if consumer.urn not in snapshot.dataset.urns:
            tables[min((consumer.urn, *consumer.siblings))] += (consumer,)
    for siblings in tables.values():
        parents = frozenset(urn for each in siblings for urn in snapshot.parents.get(each.urn, ()))
        yield ConsumerGroup(siblings, code.of(siblings), parents - {each.urn for each in siblings})
