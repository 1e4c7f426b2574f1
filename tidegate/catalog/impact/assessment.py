"""Judges a proposed change. The same facts always give the same assessment."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tidegate.catalog.impact.code_readings import CodeReadings
from tidegate.catalog.impact.concerns import concerns
from tidegate.catalog.impact.model import Assessment, Check, RequiredApproval
from tidegate.catalog.impact.risk import score, widens
from tidegate.catalog.impact.risk_facts import RiskFacts
from tidegate.catalog.impact.verdicts import Verdicts
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.config.risk import LEVELS, Level, RiskSettings
from tidegate.core.changes import Change
from tidegate.patching.model import PatchReport


def assess(
    surroundings: CatalogSnapshot,
    changes: Sequence[Change],
    reports: Mapping[str, PatchReport],
    validation: Sequence[Check],
    rules: RiskSettings,
) -> Assessment:
    """`reports` say, by repository, what the change would break there."""
    code = CodeReadings(
        surroundings.dataset, surroundings.impact, reports, (change.column for change in changes)
    )
    verdicts = Verdicts(surroundings, code, gentle=all(widens(c, surroundings) for c in changes))
    consumers = tuple(verdicts)
    claimed = {place for each in consumers for place in each.places}
    uncatalogued = tuple(place for place in code.places if place not in claimed)
    exposure = RiskFacts(surroundings, changes, verdicts.affected, rules)
    risk = score(exposure)
    return Assessment(
        risk=risk,
        consumers=consumers,
        concerns=concerns(
            exposure, validation, broken=len(verdicts.broken), uncatalogued=uncatalogued
        ),
        seats=_seats(exposure, risk.level),
        validation=tuple(validation),
        blocks=tuple(_blocks(surroundings, validation, rules)),
        uncatalogued=uncatalogued,
    )


def _seats(exposure: RiskFacts, level: Level) -> tuple[RequiredApproval, ...]:
    dataset = exposure.seen.dataset
    if LEVELS.index(level) < LEVELS.index(exposure.rules.every_owner_from):
        owners = {*dataset.owners, *(owner for each in exposure.affected for owner in each.owners)}
        downstream = sorted(urn for each in exposure.affected for urn in each.urns)
        return (
            RequiredApproval(owners=tuple(sorted(owners)), assets=(*dataset.urns, *downstream)),
        )
    # The table's seat exists even with no owner: a configured approver then fills it.
    assets = defaultdict(list, {tuple(sorted(dataset.owners)): list(dataset.urns)})
    for reader in sorted(exposure.affected, key=lambda each: (each.owners, each.urns)):
        if reader.owners:
            assets[reader.owners] += reader.urns
    return tuple(
        RequiredApproval(owners=owners, assets=tuple(urns)) for owners, urns in assets.items()
    )


def _blocks(
    seen: CatalogSnapshot, validation: Sequence[Check], rules: RiskSettings
) -> Iterator[str]:
    for assertion in seen.assertions:
        if assertion.failing:
            about = f": {assertion.description.rstrip('.')}" if assertion.description else ""
            yield f"An assertion on the table is failing{about} ({assertion.urn})."
    for check in validation:
        if check.outcome == "failed":
            yield f"The validation {check.name} failed: {check.detail}"
        elif check.outcome == "inconclusive" and rules.require_validation:
            yield f"Validation is required, and {check.name} proved nothing: {check.detail}"
    if rules.require_validation and not validation:
        yield "Validation is required (risk.require_validation), and none ran: see [warehouse]."
