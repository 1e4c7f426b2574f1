"""Turns what was read from DataHub into facts."""

import json
from collections.abc import Iterable, Sequence

from tidegate.catalog.fingerprints.list_digest import sketch_of
from tidegate.catalog.fingerprints.model import CatalogFingerprint, Fact, FactItem, FactName
from tidegate.catalog.siblings import by_asset
from tidegate.catalog.snapshot import CatalogSnapshot, Label
from tidegate.core.urns import tag_urn
from tidegate.core.value import canonical_json, digest_of
from tidegate.core.wording import clipped

MOST_ITEMS = 50
_LONGEST_NAME = 120


def fingerprint_of(
    seen: CatalogSnapshot,
    pending_tag: str,
    *,
    table_labels: Sequence[Label] | None = None,
    bounded: bool = True,
) -> CatalogFingerprint:
    """Surroundings lack the labels on the table itself: without them, that fact is left out."""
    ours = tag_urn(pending_tag)
    assets = by_asset(seen.impact.consumers, seen.dataset.urns)
    consumers = (FactItem(key=urn, name=siblings[0].name) for urn, siblings in assets.items())
    found: dict[FactName, Fact] = {
        "schema": _fact(FactItem(key=each.name, state=each.type) for each in seen.columns),
        "terms": _labels(seen.labels, ours),
        "lineage": _fact(consumers).replace(unknown=next(iter(seen.impact.gaps), None)),
        "owners": _fact(FactItem(key=owner) for owner in seen.dataset.owners),
        "assertions": _fact(
            FactItem(key=each.urn, state="failing" if each.failing else "", name=each.description)
            for each in seen.assertions
        ),
    }
    if table_labels is not None:
        found["table_terms"] = _labels(table_labels, ours)
    return CatalogFingerprint(
        dataset=seen.dataset.urn,
        columns=seen.impact.columns,
        by_name={name: _bounded(fact) if bounded else fact for name, fact in found.items()},
    )


def entry_of(item: FactItem) -> bytes:
    return canonical_json([item.key, item.column, item.state])


def item_in(entry: bytes) -> FactItem:
    key, column, state = json.loads(entry)
    return FactItem(key=key, column=column, state=state)


def sketched(fact: Fact) -> tuple[str, ...]:
    return fact.sketch or sketch_of(map(entry_of, fact.items))


def _labels(labels: Iterable[Label], ours: str) -> Fact:
    return _fact(
        FactItem(key=each.urn, column=each.column, name=each.name)
        for each in labels
        if each.urn != ours
    )


def _fact(items: Iterable[FactItem]) -> Fact:
    by_entry = {entry_of(item): item for item in items}
    entries = sorted(by_entry)
    return Fact(
        fingerprint=digest_of(b"".join(entries)),
        count=len(entries),
        items=tuple(
            item.replace(name=clipped(item.name, _LONGEST_NAME))
            for item in map(by_entry.__getitem__, entries)
        ),
    )


def _bounded(fact: Fact) -> Fact:
    if fact.count <= MOST_ITEMS:
        return fact
    return fact.replace(items=fact.items[:MOST_ITEMS], sketch=sketched(fact))
