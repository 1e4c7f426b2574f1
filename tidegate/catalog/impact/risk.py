"""Gathers the facts that make a change risky, and scores them by the configured rules."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tidegate.catalog.impact.model import Factor, Risk
from tidegate.catalog.impact.verdicts import ConsumerGroup
from tidegate.catalog.snapshot import CatalogSnapshot, Label
from tidegate.catalog.types import is_widening
from tidegate.config.policies import HIGHEST_SCORE, Points, RiskSettings
from tidegate.core.changes import Change, Drop, Redefine, Rename, Retype, Supersede
from tidegate.core.urns import entity_type, short_name
from tidegate.core.wording import count, listed

_REPORTS = ("dashboard", "chart", "report", "workbook")
_NEGATIONS = ("no", "non", "not")
_MOST_EVIDENCE = 10


@dataclass(frozen=True)
class RiskFacts:
    """The facts that a change is judged on. The score and the concerns quote the same ones."""

    snapshot: CatalogSnapshot
    changes: Sequence[Change]
    affected: Sequence[ConsumerGroup]
    rules: RiskSettings

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(change.column for change in self.changes))

    @cached_property
    def labels(self) -> list[Label]:
        """The tags and terms on the columns that change."""
        changed = {column.casefold() for column in self.columns}
        return [label for label in self.snapshot.labels if label.column.casefold() in changed]

    @cached_property
    def governed(self) -> list[Label]:
        """Those labels that mark governed data, such as PII."""
        return [
            label
            for label in self.labels
            if mentions(label.name, self.rules.governed_names)
            or mentions(short_name(label.urn), self.rules.governed_names)
        ]

    @cached_property
    def reports(self) -> list[ConsumerGroup]:
        """The affected dashboards and reports, dashboards first."""
        reports = (each for each in self.affected if self._is_report(each))
        return sorted(reports, key=lambda each: each.first.entity_type != "dashboard")

    def _is_report(self, group: ConsumerGroup) -> bool:
        subtypes = (name for urn in group.urns for name in self.snapshot.subtypes.get(urn, ()))
        return any(mentions(kind, _REPORTS) for kind in (group.first.entity_type, *subtypes))

    @cached_property
    def models(self) -> list[ConsumerGroup]:
        """The affected ML assets that are in production."""
        in_production = set(self.snapshot.production_ml)
        return [each for each in self.affected if not in_production.isdisjoint(each.urns)]

    @cached_property
    def heavy_use(self) -> list[str]:
        """The evidence that the table is heavily queried, if it is."""
        usage, threshold = self.snapshot.usage, self.rules.high_usage_queries
        if usage is None or usage.queries < threshold:
            return []
        period = f"from {usage.since:%Y-%m-%d} to {usage.until:%Y-%m-%d}"
        return [f"Queries {period}: {usage.queries:,}, threshold {threshold:,} ({usage.urn})"]

    @cached_property
    def cross_domain(self) -> list[str]:
        """Affected assets outside the table's domains. If it has none, outside each other's."""
        domains = self.snapshot.domains
        placed = [each for each in self.affected if domains.get(each.first.urn)]
        urns = (*self.snapshot.dataset.urns, *(each.first.urn for each in placed))
        home = next((domains[urn] for urn in urns if domains.get(urn)), ())
        return [
            f"{each.first.name} is in {listed([d.name for d in domains[each.first.urn]])}, "
            f"outside {listed([d.name for d in home])} ({each.first.urn})"
            for each in placed
            if set(home).isdisjoint(domains[each.first.urn])
        ]

    @cached_property
    def unowned(self) -> list[str]:
        """A line of evidence for the table and each affected asset that has no owner."""
        dataset = self.snapshot.dataset
        table = [] if dataset.owners else [f"{dataset.table} has no owner ({dataset.urn})"]
        others = (each.first for each in self.affected if not each.owners)
        return [*table, *(f"{each.name} has no owner ({each.urn})" for each in others)]


def score(facts: RiskFacts) -> Risk:
    """Add up the risk factors. With incomplete lineage, the risk is at least medium."""
    rules = facts.rules
    factors = [factor for factor in _factors(facts) if factor.points and factor.evidence]
    shortfall = rules.levels.medium - sum(factor.points for factor in factors)
    if shortfall > 0 and (gaps := facts.snapshot.impact.gaps):
        # Points, and not just a level, so that the factors still add up to the score.
        factors.append(_factor("incomplete_lineage", shortfall, gaps))
    total = min(sum(factor.points for factor in factors), HIGHEST_SCORE)
    return Risk(
        rules=rules.id,
        score=total,
        level=rules.levels.of(total),
        factors=tuple(factors),
        unknowns=tuple(_unknowns(facts.snapshot)),
    )


def widens(change: Change, snapshot: CatalogSnapshot) -> bool:
    """Whether the change is to a type that holds every old value."""
    if not isinstance(change, Retype):
        return False
    types = {column.name.casefold(): column.type for column in snapshot.columns}
    old_type = change.old_type or types.get(change.column.casefold())
    return bool(old_type and is_widening(old_type, change.new_type, snapshot.dataset.platform))


def cite_assets(groups: Iterable[ConsumerGroup]) -> list[str]:
    """Return a line of evidence for each asset."""
    return [f"{each.first.name} ({each.first.urn})" for each in groups]


def cite_labels(labels: Iterable[Label]) -> list[str]:
    """Return a line of evidence for each tag or term."""
    return [
        f"{each.column} has the {'tag' if entity_type(each.urn) == 'tag' else 'term'} {each.name}, "
        f"{'added in DataHub' if each.edited else 'ingested'} ({each.urn} on {each.holder})"
        for each in labels
    ]


def bounded(evidence: Iterable[str], *, at_least: int = 0) -> tuple[str, ...]:
    """Keep the first lines of evidence, without repeats, and count the rest."""
    distinct, most = list(dict.fromkeys(evidence)), max(_MOST_EVIDENCE, at_least)
    rest = [f"and {count(len(distinct) - most, 'other')}"] if len(distinct) > most else []
    return (*distinct[:most], *rest)


def mentions(text: str, names: Iterable[str]) -> bool:
    """Whether the text holds one of the names as whole words.

    `PII_Data` and `hasPii` mention PII; `non-PII` and `Philips` do not.
    """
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


def _factors(facts: RiskFacts) -> Iterator[Factor]:
    points, snapshot = facts.rules.points, facts.snapshot
    gravest_first = sorted(facts.changes, key=lambda each: -_points_for(each, snapshot, points))
    yield _factor(
        "change",
        max((_points_for(each, snapshot, points) for each in facts.changes), default=0),
        [f"{change} ({snapshot.dataset.urn})" for change in gravest_first],
    )
    counted = math.ceil(points.downstream_cap / points.downstream) if points.downstream else 0
    yield Factor(
        name="downstream",
        points=min(points.downstream * len(facts.affected), points.downstream_cap),
        evidence=bounded(cite_assets(facts.affected), at_least=counted),
    )
    yield _factor("dashboard", points.dashboard, cite_assets(facts.reports))
    yield _factor("production_ml", points.production_ml, cite_assets(facts.models))
    yield _factor("governed_field", points.governed_field, cite_labels(facts.governed))
    yield _factor("high_usage", points.high_usage, facts.heavy_use)
    yield _factor("cross_domain", points.cross_domain, facts.cross_domain)
    yield _factor("missing_owner", points.missing_owner, facts.unowned)


def _factor(name: str, points: int, evidence: Sequence[str]) -> Factor:
    return Factor(name=name, points=points, evidence=bounded(evidence))


def _points_for(change: Change, snapshot: CatalogSnapshot, points: Points) -> int:
    match change:
        case Rename():
            return points.rename
        case Drop():
            return points.drop
        case Retype():
            return points.widening_type if widens(change, snapshot) else points.incompatible_type
        case Redefine() | Supersede():
            return points.redefinition


def _unknowns(snapshot: CatalogSnapshot) -> Iterator[str]:
    if gaps := snapshot.impact.gaps:
        yield f"Lineage is incomplete, so the risk cannot be low. {' '.join(gaps[:3])}"
    if snapshot.usage_refused:
        yield "The token may not read the table's usage, so it may be heavily used."
    elif snapshot.usage is None:
        yield "DataHub has no usage statistics for the table, so it may be heavily used."
    if errors := [each.urn for each in snapshot.assertions if each.result == "ERROR"]:
        yield f"{count(len(errors), 'assertion')} on the table could not run, such as {errors[0]}."
