"""Assesses a proposed change. The same facts always give the same assessment."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tidegate.catalog.impact.code_readings import CodeReadings
from tidegate.catalog.impact.model import Assessment, Concern, RequiredApproval, ValidationCheck
from tidegate.catalog.impact.risk import (
    RiskFacts,
    bounded,
    cite_assets,
    cite_labels,
    mentions,
    score,
    widens,
)
from tidegate.catalog.impact.verdicts import ConsumerVerdicts
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.config.policies import LEVELS, Level, RiskSettings
from tidegate.core.changes import Change, Drop, Redefine, Rename, Retype, Supersede
from tidegate.core.wording import count, some_of
from tidegate.patching.model import PatchReport

_MONEY = (
    *("amount", "balance", "billing", "budget", "cents", "cost", "costs", "discount", "fee"),
    *("fees", "finance", "financial", "invoice", "margin", "order total", "payment", "payments"),
    *("price", "profit", "refund", "revenue", "salary", "spend", "subtotal", "tax", "usd", "eur"),
)
_MANY_ASSETS = 5
_MANY_OWNER_SETS = 3
_MOST_NAMED = 3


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
    code = CodeReadings(snapshot.dataset, snapshot.impact, reports, (c.column for c in changes))
    only_widens = all(widens(change, snapshot) for change in changes)
    verdicts = ConsumerVerdicts(snapshot, code, only_widens=only_widens)
    consumers = tuple(verdicts)
    claimed = {place for each in consumers for place in each.places}
    uncatalogued = tuple(place for place in code.places if place not in claimed)
    facts = RiskFacts(snapshot, changes, verdicts.affected, rules)
    risk = score(facts)
    return Assessment(
        risk=risk,
        consumers=consumers,
        concerns=_concerns(facts, validation, len(verdicts.broken), uncatalogued),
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
        urns = (*dataset.urns, *downstream)
        return (RequiredApproval(owners=tuple(sorted(owners)), assets=urns),)
    # The table needs an approval even with no owner: a configured approver then gives it.
    assets = defaultdict(list, {tuple(sorted(dataset.owners)): list(dataset.urns)})
    for group in sorted(facts.affected, key=lambda each: (each.owners, each.urns)):
        if group.owners:
            assets[group.owners] += group.urns
    return tuple(RequiredApproval(owners=each, assets=tuple(assets[each])) for each in assets)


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


@dataclass
class _ConcernBuilder:
    """Gathers the sentences under one heading. The gravest one sets the severity."""

    heading: str
    levels: list[Level] = field(default_factory=list)
    sentences: list[str] = field(default_factory=list)
    evidence: list[str] = field(default_factory=list)

    def add(self, level: Level, sentence: str, evidence: Sequence[str]) -> None:
        """Add a sentence, unless it has no evidence."""
        if evidence:
            self.levels.append(level)
            self.sentences.append(sentence)
            self.evidence += evidence

    def concern(self, otherwise: str) -> Concern:
        return Concern(
            head=self.heading,
            severity=max(self.levels, key=LEVELS.index) if self.levels else "none",
            text=" ".join(dict.fromkeys(self.sentences)) or otherwise,
            evidence=bounded(self.evidence),
        )


def _concerns(
    facts: RiskFacts, checks: Sequence[ValidationCheck], broken: int, uncatalogued: Sequence[str]
) -> tuple[Concern, ...]:
    """Describe the impact under six headings. `broken` counts the consumers that would break."""
    failed = [f"{each.name}: {each.detail}" for each in checks if each.outcome == "failed"]
    return (
        _data_integrity(facts, failed),
        _privacy(facts),
        _operational_continuity(facts, broken, uncatalogued),
        _decision_trust(facts),
        _financial_exposure(facts, failed),
        _organisation(facts),
    )


def _data_integrity(facts: RiskFacts, failed: Sequence[str]) -> Concern:
    heading, snapshot = _ConcernBuilder("data integrity"), facts.snapshot
    heading.add("critical", "The warehouse's own data speaks against the change.", failed)
    failing = [
        f"{e.description or 'An assertion'} ({e.urn})" for e in snapshot.assertions if e.failing
    ]
    heading.add("critical", "The table already fails an assertion.", failing)
    for change in facts.changes:
        heading.add(*_effect_on_values(change, snapshot), [f"{change} ({snapshot.dataset.urn})"])
    return heading.concern("No value changes.")


def _effect_on_values(change: Change, snapshot: CatalogSnapshot) -> tuple[Level, str]:
    match change:
        case Rename():
            return "low", "A rename keeps every value."
        case Drop():
            return "high", "A dropped column's values are lost, unless they can be rebuilt."
        case Retype() if widens(change, snapshot):
            return "low", "A wider type holds every old value."
        case Retype():
            return "high", "The new type may round, cut or refuse some of today's values."
        case Redefine() | Supersede():
            text = "A redefined column gives other values under the same name, and no query fails."
            return "high", text


def _privacy(facts: RiskFacts) -> Concern:
    heading = _ConcernBuilder("privacy")
    dropped = {c.column.casefold() for c in facts.changes if isinstance(c, Drop)}
    going = [each for each in facts.governed if each.column.casefold() in dropped]
    staying = [each for each in facts.governed if each not in going]
    heading.add(
        "high",
        f"Governed data is in {_some(each.column for each in staying)}. "
        "Masking and access rules that name the column or its type must follow it.",
        cite_labels(staying),
    )
    heading.add(
        "medium",
        f"Governed data is in {_some(each.column for each in going)}. "
        "Dropping it here does not remove the copies downstream.",
        cite_labels(going),
    )
    return heading.concern("No column that changes has a governed tag or term.")


def _operational_continuity(facts: RiskFacts, broken: int, uncatalogued: Sequence[str]) -> Concern:
    heading, affected = _ConcernBuilder("operational continuity"), len(facts.affected)
    heading.add(
        "critical", "A model in production may get wrong inputs.", cite_assets(facts.models)
    )
    heading.add("medium", "The table is heavily queried.", facts.heavy_use)
    heading.add("medium", "Lineage is partial, so there may be more.", facts.snapshot.impact.gaps)
    heading.add(
        "high" if broken and affected >= _MANY_ASSETS else "medium",
        f"Made today, the change could reach {count(affected, 'asset')}"
        + (f", and would break {broken:,}." if broken else "."),
        cite_assets(facts.affected),
    )
    heading.add("medium", "It touches code that belongs to no asset in DataHub.", uncatalogued)
    return heading.concern("Nothing that lineage or the repositories show is affected.")


def _decision_trust(facts: RiskFacts) -> Concern:
    heading, silent = _ConcernBuilder("decision trust"), _alters_values(facts)
    heading.add(
        "high" if silent else "medium",
        f"{_some(each.first.name for each in facts.reports)} "
        + ("may show other figures with no error." if silent else "may fail or go stale."),
        cite_assets(facts.reports),
    )
    return heading.concern("No dashboard or report that lineage shows is affected.")


def _financial_exposure(facts: RiskFacts, failed: Sequence[str]) -> Concern:
    heading, urn = _ConcernBuilder("financial exposure"), facts.snapshot.dataset.urn
    named = [column for column in facts.columns if mentions(column, _MONEY)]
    labels = [label for label in facts.labels if mentions(label.name, _MONEY)]
    money = [*named, *(label.column for label in labels)]
    if against := [text for text in failed if mentions(text, money)]:
        heading.add("critical", "A check on a column that holds money failed.", against)
    heading.add(
        "high" if _alters_values(facts, money) else "medium",
        f"Going by names and labels, money is in {_some(money)}. Totals built on it may be wrong.",
        [*(f"The name of {column} ({urn})" for column in named), *cite_labels(labels)],
    )
    finance = [
        each
        for each in facts.affected
        if any(mentions(d.name, _MONEY) for d in facts.snapshot.domains.get(each.first.urn, ()))
    ]
    heading.add("medium", "Assets in a financial domain may be affected.", cite_assets(finance))
    return heading.concern("No name, label or domain suggests that money is involved.")


def _organisation(facts: RiskFacts) -> Concern:
    heading = _ConcernBuilder("organisation")
    heading.add("high", "Not every asset concerned has an owner to ask.", facts.unowned)
    heading.add("medium", "The change reaches across domains.", facts.cross_domain)
    own = set(facts.snapshot.dataset.owners)
    others = [each for each in facts.affected if each.owners and own.isdisjoint(each.owners)]
    sets = len({each.owners for each in others})
    heading.add(
        "medium" if sets >= _MANY_OWNER_SETS else "low",
        f"It concerns {count(sets, 'set')} of owners beside the table's own.",
        cite_assets(others),
    )
    return heading.concern("The table's owners also own all that is known to be affected.")


def _alters_values(facts: RiskFacts, columns: Sequence[str] | None = None) -> bool:
    """Whether queries may go on running, and give other results."""
    among = {each.casefold() for each in (facts.columns if columns is None else columns)}
    return any(
        change.kind in ("retype", "redefine") and not widens(change, facts.snapshot)
        for change in facts.changes
        if change.column.casefold() in among
    )


def _some(names: Iterable[str]) -> str:
    return some_of(list(dict.fromkeys(names)), _MOST_NAMED)
