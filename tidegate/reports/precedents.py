"""Precedent, for pull requests, tickets, documents and the terminal."""

from collections.abc import Sequence

from tidegate.catalog.precedents import Precedent
from tidegate.core.prose import Heading, Prose, paragraph
from tidegate.core.wording import listed
from tidegate.reports import sections
from tidegate.runs.state import Run

MOST_SHOWN = 3
_OUTCOMES = {"changed": "differs", "unknown": "unknown", "same": "still applies"}


def precedent_prose(run: Run, precedents: Sequence[Precedent]) -> Prose:
    cited = (
        block
        for each in precedents[:MOST_SHOWN]
        for block in (
            paragraph(sections.asset(run, each.document, each.run_id), f": {headline(each)}"),
            *sections.bullets([(f"{word.capitalize()}: {text}",) for word, text in points(each)]),
        )
    )
    return (Heading("Precedent"), *cited) if precedents else ()


def precedent_lines(precedents: Sequence[Precedent]) -> list[str]:
    return [
        line
        for each in precedents[:MOST_SHOWN]
        for line in (
            f"{each.run_id}: {headline(each)}",
            *(f"  {word}: {text}" for word, text in points(each)),
        )
    ]


def headline(precedent: Precedent) -> str:
    verdict = precedent.verdict.replace("_", " ")
    return (
        f"{precedent.title}, {verdict} on {precedent.decided_at:%Y-%m-%d}. "
        f"Likeness {precedent.likeness} of 100, for {listed(precedent.alike_in)}."
    )


def points(precedent: Precedent) -> list[tuple[str, str]]:
    """A word and a sentence each, with what differs before what still applies."""
    return [
        ("decided", precedent.rationale),
        *(("stale", reason) for reason in precedent.stale),
        *(
            (word, fact.text)
            for outcome, word in _OUTCOMES.items()
            for fact in precedent.facts
            if fact.outcome == outcome
        ),
    ]
