"""The facts that a change is judged on. The score and the concerns quote the same ones."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from tidegate.catalog.impact.verdicts import Reader
from tidegate.catalog.snapshot import CatalogSnapshot, Label
from tidegate.config.risk import RiskSettings
from tidegate.core.changes import Change
from tidegate.core.urns import entity_type, short_name
from tidegate.core.wording import count, listed

_REPORTS = ("dashboard", "chart", "report", "workbook")
_NEGATIONS = ("no", "non", "not")
_MOST_EVIDENCE = 10


@dataclass(frozen=True)
class RiskFacts:
    seen: CatalogSnapshot
    changes: Sequence[Change]
    affected: Sequence[Reader]
    rules: RiskSettings

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(change.column for change in self.changes))

    @cached_property
    def labels(self) -> list[Label]:
        changed = {column.casefold() for column in self.columns}
        return [label for label in self.seen.labels if label.column.casefold() in changed]

    @cached_property
    def governed(self) -> list[Label]:
        return [
            label
            for label in self.labels
            if mentions(label.name, self.rules.governed_names)
            or mentions(short_name(label.urn), self.rules.governed_names)
        ]

    @cached_property
    def reports(self) -> list[Reader]:
        """Dashboards first."""
        reports = (each for each in self.affected if self._is_report(each))
        return sorted(reports, key=lambda each: each.first.entity_type != "dashboard")

    def _is_report(self, reader: Reader) -> bool:
        subtypes = (name for urn in reader.urns for name in self.seen.subtypes.get(urn, ()))
        return any(mentions(kind, _REPORTS) for kind in (reader.first.entity_type, *subtypes))

    @cached_property
    def models(self) -> list[Reader]:
        in_production = set(self.seen.production_ml)
        return [each for each in self.affected if not in_production.isdisjoint(each.urns)]

    @cached_property
    def heavy_use(self) -> list[str]:
        usage, threshold = self.seen.usage, self.rules.high_usage_queries
        if usage is None or usage.queries < threshold:
            return []
        period = f"from {usage.since:%Y-%m-%d} to {usage.until:%Y-%m-%d}"
        return [f"Queries {period}: {usage.queries:,}, threshold {threshold:,} ({usage.urn})"]

    @cached_property
    def crossings(self) -> list[str]:
        """Affected assets outside the table's domains. If it has none, outside each other's."""
        domains = self.seen.domains
        placed = [each for each in self.affected if domains.get(each.first.urn)]
        urns = (*self.seen.dataset.urns, *(each.first.urn for each in placed))
        home = next((domains[urn] for urn in urns if domains.get(urn)), ())
        return [
            f"{each.first.name} is in {listed([d.name for d in domains[each.first.urn]])}, "
            f"outside {listed([d.name for d in home])} ({each.first.urn})"
            for each in placed
            if set(home).isdisjoint(domains[each.first.urn])
        ]

    @cached_property
    def unowned(self) -> list[str]:
        dataset = self.seen.dataset
        table = [] if dataset.owners else [f"{dataset.table} has no owner ({dataset.urn})"]
        others = (each.first for each in self.affected if not each.owners)
        return [*table, *(f"{each.name} has no owner ({each.urn})" for each in others)]


def cite_assets(readers: Iterable[Reader]) -> list[str]:
    return [f"{each.first.name} ({each.first.urn})" for each in readers]


def cite_labels(labels: Iterable[Label]) -> list[str]:
    return [
        f"{each.column} has the {'tag' if entity_type(each.urn) == 'tag' else 'term'} {each.name}, "
        f"{'added in DataHub' if each.edited else 'ingested'} ({each.urn} on {each.holder})"
        for each in labels
    ]


def bounded(evidence: Iterable[str], *, at_least: int = 0) -> tuple[str, ...]:
    distinct, most = list(dict.fromkeys(evidence)), max(_MOST_EVIDENCE, at_least)
    rest = [f"and {count(len(distinct) - most, 'other')}"] if len(distinct) > most else []
    return (*distinct[:most], *rest)


def mentions(text: str, names: Iterable[str]) -> bool:
    """By whole words: `PII_Data` and `hasPii` mention PII; `non-PII` and `Philips` name nothing."""
    words = _words(text)
    return any(
        words[start : start + len(wanted)] == wanted
        and not (start and words[start - 1] in _NEGATIONS)
        for wanted in map(_words, names)
        for start in range(len(words))
    )


def _words(text: str) -> list[str]:
    apart = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text)
    return re.findall(r"[^\W\d_]+|\d+", apart.casefold())
