"""The impact of a change in plain words, under six heads."""

from collections.abc import Iterable, Sequence
from typing import Literal

from tidegate.catalog.impact.model import Check, Concern
from tidegate.catalog.impact.risk import widens
from tidegate.catalog.impact.risk_facts import (
    RiskFacts,
    bounded,
    cite_assets,
    cite_labels,
    mentions,
)
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.config.risk import LEVELS, Level
from tidegate.core.changes import Change, Drop, Rename, Retype
from tidegate.core.wording import count, some_of

_MONEY = (
    *("amount", "balance", "billing", "budget", "cents", "cost", "costs", "discount", "fee"),
    *("fees", "finance", "financial", "invoice", "margin", "order total", "payment", "payments"),
    *("price", "profit", "refund", "revenue", "salary", "spend", "subtotal", "tax", "usd", "eur"),
)
_MANY_ASSETS = 5
_MANY_OWNER_SETS = 3
_MOST_NAMED = 3


class _Head:
    """Gathers sentences. The gravest one sets the severity."""

    def __init__(self, head: str) -> None:
        self._head = head
        self._levels: list[Level] = []
        self._sentences: list[str] = []
        self._evidence: list[str] = []

    def add(self, level: Level, sentence: str, evidence: Iterable[str]) -> None:
        """A sentence without evidence is left out."""
        if cited := list(evidence):
            self._levels.append(level)
            self._sentences.append(sentence)
            self._evidence += cited

    def concern(self, otherwise: str) -> Concern:
        severity: Level | Literal["none"] = "none"
        if self._levels:
            severity = max(self._levels, key=LEVELS.index)
        return Concern(
            head=self._head,
            severity=severity,
            text=" ".join(dict.fromkeys(self._sentences)) or otherwise,
            evidence=bounded(self._evidence),
        )


def concerns(
    exposure: RiskFacts, validation: Sequence[Check], *, broken: int, uncatalogued: Sequence[str]
) -> tuple[Concern, ...]:
    failed = [f"{each.name}: {each.detail}" for each in validation if each.outcome == "failed"]
    return (
        _data_integrity(exposure, failed),
        _privacy(exposure),
        _operational_continuity(exposure, broken, uncatalogued),
        _decision_trust(exposure),
        _financial_exposure(exposure, failed),
        _organisation(exposure),
    )


def _data_integrity(exposure: RiskFacts, failed: Sequence[str]) -> Concern:
    head, seen = _Head("data integrity"), exposure.seen
    head.add("critical", "The warehouse's own data speaks against the change.", failed)
    failing = [f"{e.description or 'An assertion'} ({e.urn})" for e in seen.assertions if e.failing]
    head.add("critical", "The table already fails an assertion.", failing)
    for change in exposure.changes:
        head.add(*_effect_on_values(change, seen), [f"{change} ({seen.dataset.urn})"])
    return head.concern("No value changes.")


def _effect_on_values(change: Change, seen: CatalogSnapshot) -> tuple[Level, str]:
    match change:
        case Rename():
            return "low", "A rename keeps every value."
        case Drop():
            return "high", "A dropped column's values are lost, unless they can be rebuilt."
        case Retype() if widens(change, seen):
            return "low", "A wider type holds every old value."
        case Retype():
            return "high", "The new type may round, cut or refuse some of today's values."
    return "high", "A redefined column gives other values under the same name, and no query fails."


def _privacy(exposure: RiskFacts) -> Concern:
    head = _Head("privacy")
    dropped = {c.column.casefold() for c in exposure.changes if isinstance(c, Drop)}
    going = [each for each in exposure.governed if each.column.casefold() in dropped]
    staying = [each for each in exposure.governed if each not in going]
    head.add(
        "high",
        f"Governed data is in {_some(each.column for each in staying)}. "
        "Masking and access rules that name the column or its type must follow it.",
        cite_labels(staying),
    )
    head.add(
        "medium",
        f"Governed data is in {_some(each.column for each in going)}. "
        "Dropping it here does not remove the copies downstream.",
        cite_labels(going),
    )
    return head.concern("No column that changes has a governed tag or term.")


def _operational_continuity(
    exposure: RiskFacts, broken: int, uncatalogued: Sequence[str]
) -> Concern:
    head, affected = _Head("operational continuity"), len(exposure.affected)
    head.add(
        "critical", "A model in production may get wrong inputs.", cite_assets(exposure.models)
    )
    head.add("medium", "The table is heavily queried.", exposure.heavy_use)
    head.add("medium", "Lineage is partial, so there may be more.", exposure.seen.impact.gaps)
    head.add(
        "high" if broken and affected >= _MANY_ASSETS else "medium",
        f"Made today, the change could reach {count(affected, 'asset')}"
        + (" (siblings count once)" if any(len(e.siblings) > 1 for e in exposure.affected) else "")
        + (f", and would break {broken:,}." if broken else "."),
        cite_assets(exposure.affected),
    )
    head.add("medium", "It touches code that belongs to no asset in DataHub.", uncatalogued)
    return head.concern("Nothing that lineage or the repositories show is affected.")


def _decision_trust(exposure: RiskFacts) -> Concern:
    head, silent = _Head("decision trust"), _alters_values(exposure)
    head.add(
        "high" if silent else "medium",
        f"{_some(each.first.name for each in exposure.reports)} "
        + ("may show other figures with no error." if silent else "may fail or go stale."),
        cite_assets(exposure.reports),
    )
    return head.concern("No dashboard or report that lineage shows is affected.")


def _financial_exposure(exposure: RiskFacts, failed: Sequence[str]) -> Concern:
    head, urn = _Head("financial exposure"), exposure.seen.dataset.urn
    named = [column for column in exposure.columns if mentions(column, _MONEY)]
    labels = [label for label in exposure.labels if mentions(label.name, _MONEY)]
    money = [*named, *(label.column for label in labels)]
    if against := [text for text in failed if mentions(text, money)]:
        head.add("critical", "A check on a column that holds money failed.", against)
    head.add(
        "high" if _alters_values(exposure, money) else "medium",
        f"Going by names and labels, money is in {_some(money)}. Totals built on it may be wrong.",
        [*(f"The name of {column} ({urn})" for column in named), *cite_labels(labels)],
    )
    finance = [
        each
        for each in exposure.affected
        if any(mentions(d.name, _MONEY) for d in exposure.seen.domains.get(each.first.urn, ()))
    ]
    head.add("medium", "Assets in a financial domain may be affected.", cite_assets(finance))
    return head.concern("No name, label or domain suggests that money is involved.")


def _organisation(exposure: RiskFacts) -> Concern:
    head = _Head("organisation")
    head.add("high", "Not every asset concerned has an owner to ask.", exposure.unowned)
    head.add("medium", "The change reaches across domains.", exposure.crossings)
    own = set(exposure.seen.dataset.owners)
    others = [each for each in exposure.affected if each.owners and own.isdisjoint(each.owners)]
    sets = len({each.owners for each in others})
    head.add(
        "medium" if sets >= _MANY_OWNER_SETS else "low",
        f"It concerns {count(sets, 'set')} of owners beside the table's own.",
        cite_assets(others),
    )
    return head.concern("The table's owners also own all that is known to be affected.")


def _alters_values(exposure: RiskFacts, columns: Sequence[str] | None = None) -> bool:
    """Whether queries may go on running, and give other results."""
    among = {each.casefold() for each in (exposure.columns if columns is None else columns)}
    return any(
        change.kind in ("retype", "redefine") and not widens(change, exposure.seen)
        for change in exposure.changes
        if change.column.casefold() in among
    )


def _some(names: Iterable[str]) -> str:
    return some_of(list(dict.fromkeys(names)), _MOST_NAMED)
