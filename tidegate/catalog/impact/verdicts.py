"""Which consumers a change breaks, which it provably leaves alone, and which nobody can tell."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, Self

from tidegate.catalog.impact.code_readings import CodeReadings, Reading
from tidegate.catalog.impact.model import ConsumerVerdict
from tidegate.catalog.lineage import Consumer
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.core.urns import short_name

Verdict = Literal["breaks", "unaffected", "unknown"]


@dataclass(frozen=True)
class Reader:
    """One consumer with its siblings, which are the same table and so share one verdict."""

    siblings: tuple[Consumer, ...]
    code: Reading | None
    parents: frozenset[str]
    """Every other asset with a lineage edge to one of the siblings."""

    @classmethod
    def of(cls, siblings: tuple[Consumer, ...], seen: CatalogSnapshot, code: CodeReadings) -> Self:
        parents = frozenset(urn for each in siblings for urn in seen.parents.get(each.urn, ()))
        return cls(siblings, code.of(siblings), parents.difference(e.urn for e in siblings))

    @property
    def first(self) -> Consumer:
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


class Verdicts:
    """Harm spreads along every lineage edge. Only code that was read stops it, at the first hop.

    A `gentle` change, such as a wider type, may well do no harm even where the column arrives.
    """

    def __init__(self, seen: CatalogSnapshot, code: CodeReadings, *, gentle: bool) -> None:
        self._impact = seen.impact
        self._table = frozenset(seen.dataset.urns)
        self._gentle = gentle
        self._readers = {
            group[0].urn: Reader.of(group, seen, code) for group in self._sibling_groups()
        }
        self._key = {e.urn: key for key, reader in self._readers.items() for e in reader.siblings}
        self._children: dict[str, list[str]] = defaultdict(list)
        for key, reader in self._readers.items():
            for parent in sorted(reader.parents & self._key.keys()):
                self._children[self._key[parent]].append(key)
        self._exposed = self._spread(self._own_doubts())
        self._broken = self._spread(self._own_breaks(), mapped_only=True)

    @property
    def affected(self) -> tuple[Reader, ...]:
        """Nearest first."""
        return tuple(each for key, each in self._readers.items() if key in self._exposed)

    @property
    def broken(self) -> tuple[Reader, ...]:
        return tuple(each for key, each in self._readers.items() if key in self._broken)

    def __iter__(self) -> Iterator[ConsumerVerdict]:
        for key, reader in self._readers.items():
            verdict, why = self._verdict(key, reader)
            places = reader.code.places if reader.code else ()
            for each in reader.siblings:
                yield ConsumerVerdict(
                    urn=each.urn,
                    name=each.name,
                    verdict=verdict,
                    why=why,
                    places=places,
                    sibling_of=None if each is reader.first else reader.first.urn,
                )

    def _sibling_groups(self) -> Iterable[tuple[Consumer, ...]]:
        groups: dict[str, tuple[Consumer, ...]] = defaultdict(tuple)
        for consumer in self._impact.consumers:
            if consumer.urn not in self._table:
                groups[min((consumer.urn, *consumer.siblings))] += (consumer,)
        return groups.values()

    def _own_breaks(self) -> Iterator[tuple[str, str]]:
        for key, reader in self._readers.items():
            if reader.code and reader.code.breaks:
                yield key, "Its code uses a column that changes."
            elif reader.direct and reader.mapped and not self._gentle and not _clean(reader):
                yield key, "Column lineage shows that it reads a column that changes."

    def _own_doubts(self) -> Iterator[tuple[str, str]]:
        for key, reader in self._readers.items():
            if doubt := self._doubt(reader):
                yield key, doubt

    def _doubt(self, reader: Reader) -> str:
        """What stands against `unaffected`, whatever the verdicts on its parents are."""
        if (code := reader.code) and not code.is_clean:
            reasons = (*(file.doubt for file in code.files), code.doubt)
            return next(filter(None, reasons), "Its code uses a column that changes.")
        if reader.direct and not code:
            if reader.first.ghost:
                return "Lineage says that it reads the table; DataHub knows nothing else about it."
            reads = "a column that changes" if reader.mapped else "the table"
            return f"It reads {reads}, and its code is in no configured repository."
        if reader.mapped:
            clean = ", though its code does not use it" if code else ""
            return f"Column lineage carries a column that changes to it{clean}."
        if unseen := [u for u in reader.parents if u not in self._key and u not in self._table]:
            return f"It is reached through {short_name(min(unseen))}, whose code was not read."
        if not (reader.direct or reader.parents):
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
            parent = self._readers[key].first.name
            for child in self._children[key]:
                if child in reached:
                    continue
                if not mapped_only:
                    reached[child] = f"It reads {parent}, which may be affected."
                elif self._readers[child].mapped and not self._gentle:
                    reached[child] = f"Column lineage carries the column to it, through {parent}."
                else:
                    continue
                queue.append(child)
        return reached

    def _verdict(self, key: str, reader: Reader) -> tuple[Verdict, str]:
        if key in self._broken:
            return "breaks", self._broken[key]
        if key in self._exposed:
            return "unknown", self._exposed[key]
        if reader.direct:
            return "unaffected", "Its code was read, and uses no column that changes."
        return "unaffected", "Every route to it passes through code that is not affected."


def _clean(reader: Reader) -> bool:
    return reader.code is not None and reader.code.is_clean
