"""Builds the catalog fingerprint of a table, and says how two fingerprints differ.

A long list is kept as a list digest, which has a fixed size but can name the entries that changed.
Each entry falls into one cell, which holds the XOR of its entries. XOR the cells of two lists and
what they share cancels out. Where one entry is left it can be read, and its checksum says so.
"""

import hashlib
import json
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from tidegate.catalog.assets import by_asset
from tidegate.catalog.field_types import is_native_type_of
from tidegate.catalog.fingerprints.model import (
    CatalogFingerprint,
    Fact,
    FactComparison,
    FactDifference,
    FactItem,
    FactName,
)
from tidegate.catalog.schemas import same_type
from tidegate.catalog.snapshot import CatalogSnapshot, Label
from tidegate.core.urns import entity_type, short_name, tag_urn
from tidegate.core.value import canonical_json, digest_of
from tidegate.core.wording import clipped, listed

MOST_ITEMS = 50
_LONGEST_NAME = 120
_CELLS = 64
_CHECKSUM_BYTES = 8
_MOST_NAMED = 5
_SUBJECTS: dict[FactName, str] = {
    "schema": "columns",
    "terms": "terms and tags of the columns",
    "table_terms": "terms and tags of the table",
    "lineage": "consumers",
    "owners": "owners",
    "assertions": "assertions",
}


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
    columns = _fact(FactItem(key=each.name, state=each.type) for each in snapshot.columns)
    found: dict[FactName, Fact] = {
        "schema": columns.replace(has_full_types=True),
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


def compare(before: CatalogFingerprint, now: CatalogFingerprint) -> tuple[FactComparison, ...]:
    """Compare each fact that both hold. A list that may be incomplete is unknown, not changed."""
    if before.deleted != now.deleted:
        text = f"the table {'was deleted from' if now.deleted else 'is back in'} DataHub"
        only = FactDifference(fact="schema", how="changed", item=None, text=text)
        return (_changed("schema", (only,)),)
    if _has_columns(before) and not _has_columns(now):
        now = _without_schema(now)
    return tuple(
        _compare(name, before.by_name[name], now.by_name[name])
        for name in _SUBJECTS
        if name in before.by_name and name in now.by_name
    )


def describe_differences(differences: Sequence[FactDifference]) -> str:
    """Describe the differences in one sentence, naming only the first few."""
    clauses = [each.text for each in differences[:_MOST_NAMED]]
    if len(differences) > _MOST_NAMED:
        clauses.append(f"there are {len(differences) - _MOST_NAMED:,} more differences")
    text = listed(clauses)
    return f"{text[:1].upper()}{text[1:]}."


def _item_from_entry(entry: bytes) -> FactItem:
    key, column, state = json.loads(entry)
    return FactItem(key=key, column=column, state=state)


def _list_digest_of(fact: Fact) -> tuple[str, ...]:
    return fact.sketch or _list_digest(map(entry_of, fact.items))


def _list_digest(entries: Iterable[bytes]) -> tuple[str, ...]:
    """Summarise the entries, which must be distinct and not end in a zero byte."""
    counts, cells = [0] * _CELLS, [0] * _CELLS
    for entry in entries:
        checksum = _checksum(entry)
        counts[checksum[0] % _CELLS] += 1
        cells[checksum[0] % _CELLS] ^= int.from_bytes(checksum + entry, "little")
    return tuple(
        f"{count}:{b64encode(_bytes(cell)).decode()}"
        for count, cell in zip(counts, cells, strict=True)
    )


def _differing_entries(
    before: Sequence[str], after: Sequence[str]
) -> Iterator[tuple[bytes | None, bool]]:
    """Yield each entry that only one list has, and whether that is the later list.

    None stands for a cell in which several entries differ.
    """
    for old, new in zip(before, after, strict=True):
        if old != new:
            (old_count, old_cell), (new_count, new_cell) = _parsed(old), _parsed(new)
            left = _bytes(old_cell ^ new_cell)
            checksum, entry = left[:_CHECKSUM_BYTES], left[_CHECKSUM_BYTES:]
            yield entry if checksum == _checksum(entry) else None, new_count > old_count


def _labels(labels: Iterable[Label], ours: str) -> Fact:
    return _fact(
        FactItem(key=each.urn, column=each.column, name=each.name)
        for each in labels
        if each.urn != ours
    )


def _fact(items: Iterable[FactItem]) -> Fact:
    by_entry = {entry_of(item): item for item in items}
    entries = sorted(by_entry)
    ordered = (by_entry[entry] for entry in entries)
    named = tuple(item.replace(name=clipped(item.name, _LONGEST_NAME)) for item in ordered)
    return Fact(fingerprint=digest_of(b"".join(entries)), count=len(entries), items=named)


def _bounded(fact: Fact) -> Fact:
    if fact.count <= MOST_ITEMS:
        return fact
    return fact.replace(items=fact.items[:MOST_ITEMS], sketch=_list_digest_of(fact))


def _checksum(entry: bytes) -> bytes:
    return hashlib.sha256(entry).digest()[:_CHECKSUM_BYTES]


def _bytes(cell: int) -> bytes:
    return cell.to_bytes((cell.bit_length() + 7) // 8, "little")


def _parsed(cell: str) -> tuple[int, int]:
    count, _, content = cell.partition(":")
    return int(count), int.from_bytes(b64decode(content), "little")


def _has_columns(facts: CatalogFingerprint) -> bool:
    return "schema" in facts.by_name and facts.by_name["schema"].count > 0


def _without_schema(facts: CatalogFingerprint) -> CatalogFingerprint:
    """Mark the columns unknown: an empty schema is a failed ingestion, not an empty table."""
    doubted = {
        name: fact.replace(unknown="DataHub's latest schema has no columns.")
        for name, fact in facts.by_name.items()
        if name in ("schema", "terms")
    }
    return facts.replace(by_name=facts.by_name | doubted)


def _compare(name: FactName, before: Fact, now: Fact) -> FactComparison:
    subject = _SUBJECTS[name]
    if reason := now.unknown or before.unknown:
        when = "now" if now.unknown else "then"
        text = f"The {subject} cannot be compared, as not all were seen {when}. {reason}"
        return FactComparison(fact=name, outcome="unknown", text=text)
    same = before.fingerprint == now.fingerprint
    differences = () if same else tuple(_differences(name, before, now))
    if not differences:
        return FactComparison(fact=name, outcome="same", text=f"The {subject} are the same.")
    return _changed(name, differences)


def _changed(name: FactName, differences: tuple[FactDifference, ...]) -> FactComparison:
    text = describe_differences(differences)
    return FactComparison(fact=name, outcome="changed", text=text, differences=differences)


def _differences(name: FactName, before: Fact, now: Fact) -> Iterator[FactDifference]:
    old, new = ({entry_of(item): item for item in fact.items} for fact in (before, now))
    found: list[tuple[bytes | None, bool]]
    if before.sketch or now.sketch:
        found = list(_differing_entries(_list_digest_of(before), _list_digest_of(now)))
    else:
        found = [(entry, entry in new) for entry in old.keys() ^ new.keys()]
    gone: dict[tuple[str, str], FactItem] = {}
    come: dict[tuple[str, str], FactItem] = {}
    for entry, added in found:
        if entry:
            item = new.get(entry) or old.get(entry) or _item_from_entry(entry)
            (come if added else gone)[item.key, item.column] = item
    for key in sorted(gone.keys() | come.keys()):
        if key not in come or key not in gone:
            how: Literal["added", "removed"] = "added" if key in come else "removed"
            item = come.get(key) or gone[key]
            yield FactDifference(fact=name, how=how, item=item, text=_describe(name, how, item))
        elif name != "schema" or _is_retyped(before, gone[key], come[key]):
            text = _describe_changed(name, gone[key], come[key])
            yield FactDifference(fact=name, how="changed", item=come[key], text=text)
    if not (found and all(entry for entry, _ in found)):
        several = "other" if gone or come else "several"
        text = f"{several} {_SUBJECTS[name]} changed ({before.count:,} then, {now.count:,} now)"
        yield FactDifference(fact=name, how="changed", item=None, text=text)


def _is_retyped(before: Fact, old: FactItem, new: FactItem) -> bool:
    is_only_fuller = not before.has_full_types and is_native_type_of(old.state, old.key, new.state)
    return not (is_only_fuller or same_type(old.state, new.state))


def _describe(fact: FactName, how: Literal["added", "removed"], item: FactItem) -> str:
    name, added = _name(fact, item), how == "added"
    if fact in ("terms", "table_terms"):
        return f"{name} was {how} {'to' if added else 'from'} {item.column or 'the table'}"
    if fact == "lineage":
        return f"{name} {'appeared' if added else 'is gone'}"
    return f"{name} was {how}"


def _describe_changed(fact: FactName, old: FactItem, new: FactItem) -> str:
    if fact == "schema":
        was, now = (clipped(each.state, _LONGEST_NAME) for each in (old, new))
        return f"{_name(fact, new)} changed from {was} to {now}"
    return f"{_name(fact, new)} {'now fails' if new.state else 'no longer fails'}"


def _name(fact: FactName, item: FactItem) -> str:
    nouns = {"schema": "column", "lineage": "consumer", "owners": "owner"}
    kinds = {"glossaryTerm": "term"}
    noun = nouns.get(fact) or kinds.get(entity_type(item.key), entity_type(item.key))
    return f"the {noun} {clipped(item.name or short_name(item.key), _LONGEST_NAME)}"
