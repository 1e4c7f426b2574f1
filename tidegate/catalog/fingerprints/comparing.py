"""Compares two catalog fingerprints, and describes the differences in plain words."""

from collections.abc import Iterator, Sequence

from tidegate.catalog.fingerprints.building import entry_of, item_from_entry, list_digest_of
from tidegate.catalog.fingerprints.list_digest import differing_entries
from tidegate.catalog.fingerprints.model import (
    CatalogFingerprint,
    Fact,
    FactComparison,
    FactDifference,
    FactItem,
    FactName,
)
from tidegate.catalog.schemas import same_type
from tidegate.core.urns import entity_type, short_name
from tidegate.core.wording import clipped, listed

_MOST_NAMED = 5
_LONGEST_NAME = 120
_SUBJECTS: dict[FactName, str] = {
    "schema": "columns",
    "terms": "terms and tags of the columns",
    "table_terms": "terms and tags of the table",
    "lineage": "consumers",
    "owners": "owners",
    "assertions": "assertions",
}


def compare(before: CatalogFingerprint, now: CatalogFingerprint) -> tuple[FactComparison, ...]:
    """Compare each fact that both hold. A list that may be incomplete is unknown, not changed."""
    if before.deleted != now.deleted:
        text = f"the table {'was deleted from' if now.deleted else 'is back in'} DataHub"
        only = (FactDifference(fact="schema", how="changed", item=None, text=text),)
        return (
            FactComparison(
                fact="schema", outcome="changed", text=describe_differences(only), differences=only
            ),
        )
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
    return FactComparison(
        fact=name,
        outcome="changed",
        text=describe_differences(differences),
        differences=differences,
    )


def _differences(name: FactName, before: Fact, now: Fact) -> Iterator[FactDifference]:
    old, new = ({entry_of(item): item for item in fact.items} for fact in (before, now))
    found: list[tuple[bytes | None, bool]]
    if before.sketch or now.sketch:
        found = list(differing_entries(list_digest_of(before), list_digest_of(now)))
    else:
        found = [(entry, entry in new) for entry in old.keys() ^ new.keys()]
    gone: dict[tuple[str, str], FactItem] = {}
    come: dict[tuple[str, str], FactItem] = {}
    for entry, added in found:
        if entry:
            item = new.get(entry) or old.get(entry) or item_from_entry(entry)
            (come if added else gone)[item.key, item.column] = item
    for key in sorted(gone.keys() | come.keys()):
        if key not in come:
            yield FactDifference(
                fact=name, how="removed", item=gone[key], text=_describe_removed(name, gone[key])
            )
        elif key not in gone:
            yield FactDifference(
                fact=name, how="added", item=come[key], text=_describe_added(name, come[key])
            )
        elif name != "schema" or not same_type(gone[key].state, come[key].state):
            text = _describe_changed(name, gone[key], come[key])
            yield FactDifference(fact=name, how="changed", item=come[key], text=text)
    if not (found and all(entry for entry, _ in found)):
        several = "other" if gone or come else "several"
        text = f"{several} {_SUBJECTS[name]} changed ({before.count:,} then, {now.count:,} now)"
        yield FactDifference(fact=name, how="changed", item=None, text=text)


def _describe_added(fact: FactName, item: FactItem) -> str:
    if fact in ("terms", "table_terms"):
        return f"{_name(fact, item)} was added to {item.column or 'the table'}"
    return f"{_name(fact, item)} {'appeared' if fact == 'lineage' else 'was added'}"


def _describe_removed(fact: FactName, item: FactItem) -> str:
    if fact in ("terms", "table_terms"):
        return f"{_name(fact, item)} was removed from {item.column or 'the table'}"
    return f"{_name(fact, item)} {'is gone' if fact == 'lineage' else 'was removed'}"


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
