"""Scores a change by the rule table."""

from collections.abc import Iterator, Sequence

from tidegate.catalog.impact.model import Factor, Risk
from tidegate.catalog.impact.risk_facts import RiskFacts, bounded, cite_assets, cite_labels
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.catalog.types import is_widening
from tidegate.config.risk import HIGHEST_SCORE, Points
from tidegate.core.changes import Change, Drop, Rename, Retype
from tidegate.core.wording import count


def score(exposure: RiskFacts) -> Risk:
    rules = exposure.rules
    factors = [factor for factor in _factors(exposure) if factor.points and factor.evidence]
    shortfall = rules.levels.medium - sum(factor.points for factor in factors)
    if shortfall > 0 and (gaps := exposure.seen.impact.gaps):
        # Points, and not just a level, so that the factors still add up to the score.
        factors.append(_factor("incomplete_lineage", shortfall, gaps))
    total = min(sum(factor.points for factor in factors), HIGHEST_SCORE)
    return Risk(
        rules=rules.id,
        score=total,
        level=rules.levels.of(total),
        factors=tuple(factors),
        unknowns=tuple(_unknowns(exposure.seen)),
    )


def widens(change: Change, seen: CatalogSnapshot) -> bool:
    if not isinstance(change, Retype):
        return False
    types = {column.name.casefold(): column.type for column in seen.columns}
    old_type = change.old_type or types.get(change.column.casefold())
    return bool(old_type and is_widening(old_type, change.new_type, seen.dataset.platform))


def _factors(exposure: RiskFacts) -> Iterator[Factor]:
    points, seen = exposure.rules.points, exposure.seen
    gravest_first = sorted(exposure.changes, key=lambda each: -_points_for(each, seen, points))
    yield _factor(
        "change",
        max((_points_for(each, seen, points) for each in exposure.changes), default=0),
        [f"{change} ({seen.dataset.urn})" for change in gravest_first],
    )
    counted = -(-points.downstream_cap // points.downstream) if points.downstream else 0
    yield Factor(
        name="downstream",
        points=min(points.downstream * len(exposure.affected), points.downstream_cap),
        evidence=bounded(cite_assets(exposure.affected), at_least=counted),
    )
    yield _factor("dashboard", points.dashboard, cite_assets(exposure.reports))
    yield _factor("production_ml", points.production_ml, cite_assets(exposure.models))
    yield _factor("governed_field", points.governed_field, cite_labels(exposure.governed))
    yield _factor("high_usage", points.high_usage, exposure.heavy_use)
    yield _factor("cross_domain", points.cross_domain, exposure.crossings)
    yield _factor("missing_owner", points.missing_owner, exposure.unowned)


def _factor(name: str, points: int, evidence: Sequence[str]) -> Factor:
    return Factor(name=name, points=points, evidence=bounded(evidence))


def _points_for(change: Change, seen: CatalogSnapshot, points: Points) -> int:
    match change:
        case Rename():
            return points.rename
        case Drop():
            return points.drop
        case Retype():
            return points.widening_type if widens(change, seen) else points.incompatible_type
    return points.redefinition


def _unknowns(seen: CatalogSnapshot) -> Iterator[str]:
    if gaps := seen.impact.gaps:
        yield f"Lineage is incomplete, so the risk cannot be low. {' '.join(gaps[:3])}"
    if seen.usage_refused:
        yield "The token may not read the table's usage, so it may be heavily used."
    elif seen.usage is None:
        yield "DataHub has no usage statistics for the table, so it may be heavily used."
    if errors := [each.urn for each in seen.assertions if each.result == "ERROR"]:
        yield f"{count(len(errors), 'assertion')} on the table could not run, such as {errors[0]}."
