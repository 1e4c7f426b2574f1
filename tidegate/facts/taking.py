"""Turns what was read from DataHub into facts."""

import json
from collections.abc import Iterable, Sequence

from tidegate.facts.sketches import sketch_of
from tidegate.impact.siblings import by_asset
from tidegate.model.base import canonical_json, digest_of
from tidegate.model.facts import Fact, FactName, Facts, Item
from tidegate.model.surroundings import Label, Surroundings
from tidegate.model.urns import tag_urn
from tidegate.wording import clipped

MOST_ITEMS = 50
_LONGEST_NAME = 120


def facts_of(
    seen: Surroundings,
    pending_tag: str,
    *,
    table_labels: Sequence[Label] | None = None,
    bounded: bool = True,
) -> Facts:
    """Surroundings lack the labels on the table itself: without them, that fact is left out."""
    ours = tag_urn(pending_tag)
    assets = by_asset(seen.impact.consumers, seen.dataset.urns)
    consumers = (Item(key=urn, name=siblings[0].name) for urn, siblings in assets.items())
    found: dict[FactName, Fact] = {
        "schema": _fact(Item(key=each.name, state=each.type) for each in seen.columns),
        "terms": _labels(seen.labels, ours),
        "lineage": _fact(consumers).replace(unknown=next(iter(seen.impact.gaps), None)),
        "owners": _fact(Item(key=owner) for owner in seen.dataset.owners),
        "assertions": _fact(
            Item(key=each.urn, state="failing" if each.failing else "", name=each.description)
            for each in seen.assertions
        ),
    }
    if table_labels is not None:
        found["table_terms"] = _labels(table_labels, ours)
    return Facts(
        dataset=seen.dataset.urn,
        columns=seen.impact.columns,
        by_name={name: _bounded(fact) if bounded else fact for name, fact in found.items()},
    )


def entry_of(item: Item) -> bytes:
    return canonical_json([item.key, item.column, item.state])


def item_in(entry: bytes) -> Item:
    key, column, state = json.loads(entry)
    return Item(key=key, column=column, state=state)


def sketched(fact: Fact) -> tuple[str, ...]:
    return fact.sketch or sketch_of(map(entry_of, fact.items))


def _labels(labels: Iterable[Label], ours: str) -> Fact:
    return _fact(
        Item(key=each.urn, column=each.column, name=each.name)
        for each in labels
        if each.urn != ours
    )


def _fact(items: Iterable[Item]) -> Fact:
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
