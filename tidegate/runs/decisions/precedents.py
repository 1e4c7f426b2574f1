"""Ranks earlier decisions by their likeness to a proposed change."""

from collections.abc import Iterable, Mapping, Sequence

from tidegate.catalog.fingerprints.computing import compare, entry_of, fingerprint_of
from tidegate.catalog.fingerprints.model import (
    CatalogFingerprint,
    FactComparison,
    FactName,
)
from tidegate.catalog.snapshot import CatalogSnapshot, Citation, EarlierDecision, Precedent
from tidegate.core.changes import Change
from tidegate.core.urns import entity_type, short_name
from tidegate.core.value import digest_of
from tidegate.core.wording import clipped, listed, some_of
from tidegate.runs.decisions.model import Decision

_MOST_KEPT = 50
_MOST_CITED = 5
_LONGEST_TEXT = 300
_ASSET, _COLUMN, _NAMESAKE, _TERMS, _KIND = 30, 30, 10, 30, 10
_MOST_NAMED = 4
_SUBJECTS: dict[FactName, str] = {
    "schema": "column types",
    "terms": "terms and tags",
    "lineage": "consumers",
    "owners": "owners",
    "assertions": "failing assertions",
}


def terms_of(seen: CatalogSnapshot) -> dict[str, str]:
    """The names of the glossary terms on the columns that are to change, by URN."""
    return {each.urn: each.name for each in seen.labels if entity_type(each.urn) == "glossaryTerm"}


def shortlist(seen: CatalogSnapshot, decisions: Iterable[Decision]) -> tuple[EarlierDecision, ...]:
    """Keep the most similar decisions, ignoring the kind of change, which a replay may vary."""
    terms = terms_of(seen)
    related = (
        each
        for each in decisions
        if each.kind != "incident"  # bad data is no precedent for changing a schema
        and (each.dataset in seen.dataset.urns or terms.keys() & each.terms)
    )
    return tuple(_ranked(seen, (), map(_earlier, related))[:_MOST_KEPT])


def precedents_for(
    seen: CatalogSnapshot, changes: Sequence[Change], pending_tag: str
) -> tuple[Precedent, ...]:
    """Cite the decisions most like this change, each with how the facts differ now."""
    if not seen.earlier:
        return ()
    now = fingerprint_of(seen, pending_tag)
    return tuple(
        Precedent(
            **dict(each.citation),
            likeness=sum((alike := _likeness(seen, changes, each)).values()),
            alike_in=tuple(alike),
            facts=tuple(
                fact.replace(text=_brief(fact.text), differences=())
                for fact in contrast(each, now, same_asset=_is_same_asset(seen, each))
            ),
        )
        for each in _ranked(seen, changes, seen.earlier)[:_MOST_CITED]
    )


def contrast(
    earlier: EarlierDecision, now: CatalogFingerprint, *, same_asset: bool
) -> list[FactComparison]:
    """Compare each fact of an earlier decision with the same fact today."""
    over_time = {}
    if same_asset:
        then, here = (_with_terms_of(now.columns, facts) for facts in (earlier.facts, now))
        over_time = {each.fact: each for each in compare(then, here)}
    return [over_time.get(name) or _side_by_side(name, earlier, now) for name in _SUBJECTS]


def _ranked(
    seen: CatalogSnapshot, changes: Sequence[Change], all_: Iterable[EarlierDecision]
) -> list[EarlierDecision]:
    def rank(each: EarlierDecision) -> tuple[object, ...]:
        points = sum(_likeness(seen, changes, each).values())
        return points, each.citation.decided_at, each.citation.run_id

    return sorted(all_, key=rank, reverse=True)


def _likeness(
    seen: CatalogSnapshot, changes: Sequence[Change], earlier: EarlierDecision
) -> dict[str, int]:
    """Points, by what the two have in common."""
    alike = {}
    if same_asset := _is_same_asset(seen, earlier):
        alike["the table"] = _ASSET
    theirs = {column.casefold() for column in earlier.columns}
    if columns := [each for each in seen.impact.columns if each.casefold() in theirs]:
        alike[_named("column" if same_asset else "column name", columns)] = (
            _COLUMN if same_asset else _NAMESAKE
        )
    terms = terms_of(seen)
    if shared := sorted(terms[urn] for urn in earlier.terms if urn in terms):
        share = len(shared) / len({*terms, *earlier.terms})
        alike[_named("term", shared)] = max(1, round(_TERMS * share))
    if kinds := sorted({each.kind for each in changes}.intersection(earlier.kinds)):
        alike[f"the kind of change ({', '.join(kinds)})"] = _KIND
    return alike


def _is_same_asset(seen: CatalogSnapshot, earlier: EarlierDecision) -> bool:
    return earlier.citation.dataset in seen.dataset.urns


def _named(noun: str, names: Sequence[str]) -> str:
    return _brief(f"the {noun}{'s' if len(names) > 1 else ''} {listed(names)}")


def _earlier(decision: Decision) -> EarlierDecision:
    return EarlierDecision(
        citation=Citation(
            run_id=decision.run_id,
            document=decision.urn,
            title=_brief(decision.title),
            dataset=decision.dataset,
            verdict=decision.verdict.value,
            rationale=_brief(decision.rationale),
            decided_at=decision.decided_at,
            stale=tuple(map(_brief, decision.stale.reasons[:3])) if decision.stale else (),
        ),
        kinds=tuple(sorted({change.kind for change in decision.changes})),
        columns=decision.columns,
        terms=decision.terms,
        facts=decision.facts,
    )


def _brief(text: str) -> str:
    return clipped(text, _LONGEST_TEXT)


def _with_terms_of(columns: Sequence[str], facts: CatalogFingerprint) -> CatalogFingerprint:
    """The facts with the terms of just these columns, or without any if it did not note them."""
    by_name = dict(facts.by_name)
    terms = by_name.pop("terms")
    if not terms.sketch and set(columns) <= set(facts.columns or columns):
        items = tuple(each for each in terms.items if each.column in columns)
        fingerprint = digest_of(b"".join(map(entry_of, items)))
        by_name["terms"] = terms.replace(fingerprint=fingerprint, count=len(items), items=items)
    return facts.replace(by_name=by_name)


def _side_by_side(
    name: FactName, earlier: EarlierDecision, now: CatalogFingerprint
) -> FactComparison:
    subject, facts = _SUBJECTS[name], (earlier.facts.by_name[name], now.by_name[name])
    if reason := facts[0].unknown or facts[1].unknown:
        text = f"The {subject} cannot be compared, as not all were seen. {reason}"
        return FactComparison(fact=name, outcome="unknown", text=text)
    if any(fact.sketch for fact in facts):
        if facts[0].fingerprint == facts[1].fingerprint:
            return FactComparison(fact=name, outcome="same", text=f"The {subject} are the same.")
        sizes = f"{facts[0].count:,} there, {facts[1].count:,} here"
        if name in ("lineage", "owners"):
            text = f"The {subject} differ: {sizes}."
            return FactComparison(fact=name, outcome="changed", text=text)
        text = f"The {subject} cannot be compared, as the lists are too long to keep: {sizes}."
        return FactComparison(fact=name, outcome="unknown", text=text)
    there, here = _members(name, earlier.facts), _members(name, now)
    if name == "terms":
        # A column that was dropped had terms when that was decided, and none at the end.
        there = {urn: here.get(urn, short_name(urn)) for urn in earlier.terms} | there
    if name == "schema" and not there:
        text = "The column types cannot be compared, as that column is gone."
        return FactComparison(fact=name, outcome="unknown", text=text)
    if there.keys() == here.keys():
        text = f"The {subject} are the same: {_few(here)}." if here else f"Neither has {subject}."
        return FactComparison(fact=name, outcome="same", text=text)
    sides = {
        "in both": {key: here[key] for key in here.keys() & there.keys()},
        "only there": {key: there[key] for key in there.keys() - here.keys()},
        "only here": {key: here[key] for key in here.keys() - there.keys()},
    }
    told = "; ".join(f"{side}, {_few(members)}" for side, members in sides.items() if members)
    return FactComparison(fact=name, outcome="changed", text=f"The {subject} differ: {told}.")


def _members(name: FactName, facts: CatalogFingerprint) -> dict[str, str]:
    """What can be alike between two tables, and what people call it."""
    items = facts.by_name[name].items
    if name == "schema":
        return {each.state.casefold(): each.state for each in items if each.key in facts.columns}
    shown = (each for each in items if name != "assertions" or each.state)
    return {each.key: each.name or short_name(each.key) for each in shown}


def _few(members: Mapping[str, str]) -> str:
    return some_of(sorted(set(members.values())), _MOST_NAMED)
