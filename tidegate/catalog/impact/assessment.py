"""Assesses a proposed change. The same facts always give the same assessment."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from tidegate.catalog.impact.code_readings import CodeReadings
from tidegate.catalog.impact.concerns import concerns
from tidegate.catalog.impact.model import Assessment, RequiredApproval, ValidationCheck
from tidegate.catalog.impact.risk import RiskFacts, score, widens
from tidegate.catalog.impact.verdicts import ConsumerVerdicts
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.config.risk import LEVELS, Level, RiskSettings
from tidegate.core.changes import Change
from tidegate.patching.model import PatchReport


def assess(
    snapshot: CatalogSnapshot,
    changes: Sequence[Change],
    reports: Mapping[str, PatchReport],
    validation: Sequence[ValidationCheck],
    rules: RiskSettings,
) -> Assessment:
    """Work out whom the changes affect, their risk, and who must approve them.

    `reports` say, by repository, what the changes would break there.
    """
    code = CodeReadings(
        snapshot.dataset, snapshot.impact, reports, (change.column for change in changes)
    )
    verdicts = ConsumerVerdicts(
        snapshot, code, only_widens=all(widens(c, snapshot) for c in changes)
    )
    consumers = tuple(verdicts)
    claimed = {place for each in consumers for place in each.places}
    uncatalogued = tuple(place for place in code.places if place not in claimed)
    facts = RiskFacts(snapshot, changes, verdicts.affected, rules)
    risk = score(facts)
    return Assessment(
        risk=risk,
        consumers=consumers,
        concerns=concerns(
            facts, validation, broken=len(verdicts.broken), uncatalogued=uncatalogued
        ),
        seats=_required_approvals(facts, risk.level),
        validation=tuple(validation),
        blocks=tuple(_blocks(snapshot, validation, rules)),
        uncatalogued=uncatalogued,
    )


def _required_approvals(facts: RiskFacts, level: Level) -> tuple[RequiredApproval, ...]:
    dataset = facts.snapshot.dataset
    if LEVELS.index(level) < LEVELS.index(facts.rules.every_owner_from):
        owners = {*dataset.owners, *(owner for each in facts.affected for owner in each.owners)}
        downstream = sorted(urn for each in facts.affected for urn in each.urns)
        return (
            RequiredApproval(owners=tuple(sorted(owners)), assets=(*dataset.urns, *downstream)),
        )
    # The table needs an approval even with no owner: a configured approver then gives it.
    assets = defaultdict(list, {tuple(sorted(dataset.owners)): list(dataset.urns)})
    for group in sorted(facts.affected, key=lambda each: (each.owners, each.urns)):
        if group.owners:
            assets[group.owners] += group.urns
    return tuple(
        RequiredApproval(owners=owners, assets=tuple(urns)) for owners, urns in assets.items()
    )


def _blocks(
    snapshot: CatalogSnapshot, validation: Sequence[ValidationCheck], rules: RiskSettings
) -> Iterator[str]:
    for assertion in snapshot.assertions:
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
