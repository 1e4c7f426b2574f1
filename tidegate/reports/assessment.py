"""Words an assessment and its precedents, at bounded length."""

from collections import Counter
from collections.abc import Sequence

from tidegate.catalog.impact.model import (
    Assessment,
    Concern,
    ConsumerVerdict,
    Factor,
    RequiredApproval,
)
from tidegate.catalog.snapshot import Precedent
from tidegate.core.prose import Code, Heading, Line, Prose, paragraph
from tidegate.core.urns import short_name
from tidegate.core.wording import clipped, count, listed
from tidegate.reports.sections import asset, bullets, section
from tidegate.runs.state import Run

_MOST_LINES = 12
_MOST_IN_A_LINE = 3
_LONGEST_TEXT = 400
_LONGEST_NAME = 250
MOST_SHOWN = 3
_OUTCOMES = {"changed": "differs", "unknown": "unknown", "same": "still applies"}


def assessment_prose(assessment: Assessment, breaks: str = "What it would break") -> Prose:
    """Write the sections on blocks, risk, consumers, warehouse checks and approvers."""
    risk = assessment.risk
    checks = [
        (Code(clipped(each.name, _LONGEST_NAME)), f" {each.outcome}: {_brief(each.detail)}")
        for each in assessment.validation
    ]
    return (
        *_section("What blocks it", [(_brief(each),) for each in assessment.blocks]),
        Heading(f"Risk: {risk.level}, {risk.score} of 100"),
        *bullets([_factor(each) for each in risk.factors]),
        paragraph(" ".join((f"Scored by rule table {risk.rules}.", *map(_brief, risk.unknowns)))),
        *_section("What it means", [_concern(each) for each in assessment.concerns]),
        Heading(breaks),
        paragraph(tally(assessment)),
        # Siblings share a name and a verdict, and so a line.
        *bullets([*dict.fromkeys(map(_consumer, worst_first(assessment)))], _MOST_LINES),
        *_section("Code outside DataHub", [_quoted([each]) for each in assessment.uncatalogued]),
        *_section("Measured in the warehouse", checks),
        *_section(
            "Who must approve", [(_brief(who_may_approve(each)),) for each in assessment.seats]
        ),
    )


def tally(assessment: Assessment) -> str:
    """Count the consumers by verdict, in a sentence."""
    verdicts = Counter(each.verdict for each in assessment.consumers if not each.sibling_of)
    if not verdicts:
        return "Lineage shows no consumer."
    return (
        f"Of {count(verdicts.total(), 'consumer')}, "
        f"{verdicts['breaks']:,} would break, {verdicts['unknown']:,} unknown, "
        f"{verdicts['unaffected']:,} proved unaffected."
    )


def worst_first(assessment: Assessment) -> list[ConsumerVerdict]:
    """List the consumers that may be affected, those that break first."""
    worst = ("breaks", "unknown")
    return [each for verdict in worst for each in assessment.consumers if each.verdict == verdict]


def who_may_approve(required: RequiredApproval) -> str:
    """Say who may give a required approval."""
    names = ", ".join(map(short_name, required.owners))
    return f"one of {names}" if len(required.owners) > 1 else names or "a configured approver"


def precedent_prose(run: Run, precedents: Sequence[Precedent]) -> Prose:
    """Write the section on precedents."""
    prose: Prose = (Heading("Precedent"),) if precedents else ()
    for each in precedents[:MOST_SHOWN]:
        lead = paragraph(asset(run, each.document, each.run_id), f": {precedent_headline(each)}")
        facts = [(f"{word.capitalize()}: {text}",) for word, text in precedent_points(each)]
        prose += (lead, *bullets(facts))
    return prose


def precedent_lines(precedents: Sequence[Precedent]) -> list[str]:
    """List the precedents as plain lines, for a terminal."""
    lines = []
    for each in precedents[:MOST_SHOWN]:
        lines.append(f"{each.run_id}: {precedent_headline(each)}")
        lines += (f"  {word}: {text}" for word, text in precedent_points(each))
    return lines


def precedent_headline(precedent: Precedent) -> str:
    """Say what was decided and when, and how alike it is."""
    verdict = precedent.verdict.replace("_", " ")
    return (
        f"{precedent.title}, {verdict} on {precedent.decided_at:%Y-%m-%d}. "
        f"Likeness {precedent.likeness} of 100, for {listed(precedent.alike_in)}."
    )


def precedent_points(precedent: Precedent) -> list[tuple[str, str]]:
    """List a precedent's facts as a word and a sentence each, those that differ first."""
    found = [("decided", precedent.rationale), *(("stale", why) for why in precedent.stale)]
    for outcome, word in _OUTCOMES.items():
        found += ((word, fact.text) for fact in precedent.facts if fact.outcome == outcome)
    return found


def _section(title: str, lines: Sequence[Line]) -> Prose:
    return section(title, lines, _MOST_LINES)


def _factor(factor: Factor) -> Line:
    return (f"+{factor.points} ", Code(factor.name), ": ", *_quoted(factor.evidence))


def _concern(concern: Concern) -> Line:
    lead = f"{concern.head.capitalize()} ({concern.severity}): {_brief(concern.text)}"
    return (lead, " See ", *_quoted(concern.evidence[:1]), ".") if concern.evidence else (lead,)


def _consumer(consumer: ConsumerVerdict) -> Line:
    name = Code(clipped(consumer.name or short_name(consumer.urn), _LONGEST_NAME))
    return (name, f" ({consumer.verdict}): {_brief(consumer.why)} ", *_quoted(consumer.places))


def _quoted(texts: Sequence[str]) -> Line:
    shown = [Code(clipped(text, _LONGEST_NAME)) for text in texts[:_MOST_IN_A_LINE]]
    parts = tuple(part for each in shown for part in (", ", each))[1:]
    return (*parts, " and more") if len(texts) > _MOST_IN_A_LINE else parts


def _brief(text: str) -> str:
    return clipped(text, _LONGEST_TEXT)
