"""Ranks earlier decisions by their likeness to a proposed change."""

from collections.abc import Iterable, Sequence

from tidegate.assurance.decisions.contrasts import contrast
from tidegate.facts.taking import facts_of
from tidegate.model.changes import Change
from tidegate.model.decisions import Decision
from tidegate.model.precedents import Citation, Earlier, Precedent
from tidegate.model.surroundings import Surroundings
from tidegate.model.urns import entity_type
from tidegate.wording import clipped, listed

_MOST_KEPT = 50
_MOST_CITED = 5
_LONGEST_TEXT = 300
_ASSET, _COLUMN, _NAMESAKE, _TERMS, _KIND = 30, 30, 10, 30, 10


def terms_of(seen: Surroundings) -> dict[str, str]:
    """The names of the glossary terms on the columns that are to change, by URN."""
    return {each.urn: each.name for each in seen.labels if entity_type(each.urn) == "glossaryTerm"}


def shortlist(seen: Surroundings, decisions: Iterable[Decision]) -> tuple[Earlier, ...]:
    """Chosen without the kind of change, which a replay may vary."""
    terms = terms_of(seen)
    related = (
        each
        for each in decisions
        if each.kind != "incident"  # bad data is no precedent for changing a schema
        and (each.dataset in seen.dataset.urns or terms.keys() & each.terms)
    )
    return tuple(_ranked(seen, (), map(_earlier, related))[:_MOST_KEPT])


def precedents_for(
    seen: Surroundings, changes: Sequence[Change], pending_tag: str
) -> tuple[Precedent, ...]:
    if not seen.earlier:
        return ()
    now = facts_of(seen, pending_tag)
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


def _ranked(
    seen: Surroundings, changes: Sequence[Change], all_: Iterable[Earlier]
) -> list[Earlier]:
    def rank(each: Earlier) -> tuple[object, ...]:
        points = sum(_likeness(seen, changes, each).values())
        return points, each.citation.decided_at, each.citation.run_id

    return sorted(all_, key=rank, reverse=True)


def _likeness(seen: Surroundings, changes: Sequence[Change], earlier: Earlier) -> dict[str, int]:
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


def _is_same_asset(seen: Surroundings, earlier: Earlier) -> bool:
    return earlier.citation.dataset in seen.dataset.urns


def _named(noun: str, names: Sequence[str]) -> str:
    return _brief(f"the {noun}{'s' if len(names) > 1 else ''} {listed(names)}")


def _earlier(decision: Decision) -> Earlier:
    return Earlier(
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
