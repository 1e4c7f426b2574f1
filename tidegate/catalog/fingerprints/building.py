"""Builds the catalog fingerprint of a table from what was read from DataHub."""

import json
from collections.abc import Iterable, Sequence

from tidegate.catalog.fingerprints.list_digest import list_digest
from tidegate.catalog.fingerprints.model import CatalogFingerprint, Fact, FactItem, FactName
from tidegate.catalog.siblings import by_asset
from tidegate.catalog.snapshot import CatalogSnapshot, Label
from tidegate.core.urns import tag_urn
from tidegate.core.value import canonical_json, digest_of
from tidegate.core.wording import clipped

MOST_ITEMS = 50
_LONGEST_NAME = 120


def fingerprint_of(
    snapshot: CatalogSnapshot,
    pending_tag: str,
    *,
    table_labels: Sequence[Label] | None = None,
    bounded: bool = True,
) -> CatalogFingerprint:
    """Fingerprint a snapshot, ignoring our own pending tag.

    A snapshot lacks the labels on the table itself, so that fact needs `table_labels`. With
    `bounded`, a long list is cut short and given a list digest.
    """
    ours = tag_urn(pending_tag)
    assets = by_asset(snapshot.impact.consumers, snapshot.dataset.urns)
    consumers = (FactItem(key=urn, name=siblings[0].name) for urn, siblings in assets.items())
    found: dict[FactName, Fact] = {
        "schema": _fact(FactItem(key=each.name, state=each.type) for each in snapshot.columns),
        "terms": _labels(snapshot.labels, ours),
        "lineage": _fact(consumers).replace(unknown=next(iter(snapshot.impact.gaps), None)),
        "owners": _fact(FactItem(key=owner) for owner in snapshot.dataset.owners),
        "assertions": _fact(
            FactItem(key=each.urn, state="failing" if each.failing else "", name=each.description)
            for each in snapshot.assertions
        ),
    }
    if table_labels is not None:
        found["table_terms"] = _labels(table_labels, ours)
    return CatalogFingerprint(
        dataset=snapshot.dataset.urn,
        columns=snapshot.impact.columns,
        by_name={name: _bounded(fact) if bounded else fact for name, fact in found.items()},
    )


def entry_of(item: FactItem) -> bytes:
    """Encode the part of an item that is compared."""
    return canonical_json([item.key, item.column, item.state])


def item_from_entry(entry: bytes) -> FactItem:
    """Decode what `entry_of` wrote."""
    key, column, state = json.loads(entry)
    return FactItem(key=key, column=column, state=state)


def list_digest_of(fact: Fact) -> tuple[str, ...]:
    """Return the fact's list digest, computing it if the list was kept whole."""
    return fact.sketch or list_digest(map(entry_of, fact.items))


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
    return fact.replace(items=fact.items[:MOST_ITEMS], sketch=list_digest_of(fact))
