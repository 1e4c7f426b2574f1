"""Words an assessment and its precedents, at bounded length."""

from collections import Counter
from collections.abc import Collection, Sequence

from tidegate.catalog.impact.model import (
    Assessment,
    Concern,
    ConsumerVerdict,
    Factor,
    RequiredApproval,
)
from tidegate.catalog.naming import asset_kind, prominence
from tidegate.catalog.snapshot import Precedent
from tidegate.core.prose import Code, Heading, Line, Prose, folded, paragraph
from tidegate.core.urns import short_name
from tidegate.core.wording import clipped, count, listed
from tidegate.reports.plain import without_urn
from tidegate.reports.sections import Naming, asset, bullets, section
from tidegate.runs.state import Run

_MOST_LINES = 12
_MOST_IN_A_LINE = 3
_LONGEST_TEXT = 400
_LONGEST_NAME = 250
MOST_SHOWN = 3
_VERDICTS = {"breaks": "breaks", "unknown": "cannot tell", "unaffected": "unaffected"}
_FACTORS = {
    "change": "the kind of change",
    "downstream": "what is downstream",
    "dashboard": "dashboards and reports",
    "production_ml": "machine learning in production",
    "governed_field": "sensitive data",
    "high_usage": "heavy use",
    "cross_domain": "reaching other domains",
    "missing_owner": "missing owners",
    "incomplete_lineage": "partial lineage",
}
_OUTCOMES = {"changed": "differs", "unknown": "unknown", "same": "still applies"}


def assessment_prose(
    assessment: Assessment,
    breaks: str = "What it would break",
    *,
    name: Naming = short_name,
    settled: Collection[str] = (),
) -> Prose:
    """Write what speaks against the change, and fold away the risk, consumers and approvers.

    `settled` are the consumers that have been migrated or waived since it was assessed.
    """
    risk = assessment.risk
    checks = [
        (Code(clipped(each.name, _LONGEST_NAME)), f" {each.outcome}: {_brief(each.detail)}")
        for each in assessment.validation
    ]
    measured = _section("Measured in the warehouse", checks)
    has_passed = all(each.outcome == "passed" for each in assessment.validation)
    concerns = [_concern(each) for each in assessment.concerns if each.severity != "none"]
    why_risky: Prose = (
        Heading(f"Why the risk is {risk.level} ({risk.score} of 100)"),
        *bullets([_factor(each) for each in risk.factors]),
        *(paragraph(_brief(each)) for each in risk.unknowns),
        *_section("What is at stake", concerns),
    )
    at_risk = [each for each in worst_first(assessment) if each.urn not in settled]
    readers: Prose = (
        Heading(breaks),
        paragraph(tally(assessment, settled)),
        *bullets([_consumer(each) for each in at_risk if not each.sibling_of], _MOST_LINES),
        *_section("Code outside DataHub", [_quoted([each]) for each in assessment.uncatalogued]),
    )
    approvers = [(_brief(who_may_approve(each, name)),) for each in assessment.seats]
    return (
        *_section("What blocks it", [(_brief(each),) for each in assessment.blocks]),
        *(folded(measured) if has_passed else measured),
        *folded(why_risky),
        *folded(readers),
        *folded(_section("Who must approve", approvers)),
    )


def doubts(assessment: Assessment, settled: Collection[str] = ()) -> list[str]:
    """Say how risky the change is, and what could not be seen."""
    risk = assessment.risk
    consumers = (e for e in assessment.consumers if not (e.sibling_of or e.urn in settled))
    unknown = sum(each.verdict == "unknown" for each in consumers)
    unseen = [f"We cannot tell whether it affects {count(unknown, 'downstream asset')}."]
    level = f"The risk of the whole change is {risk.level} ({risk.score} of 100)."
    return [" ".join((level, *(unseen if unknown else ()), *map(_brief, risk.unknowns)))]


def tally(assessment: Assessment, settled: Collection[str] = ()) -> str:
    """Count the consumers by verdict, in a sentence."""
    consumers = (each for each in assessment.consumers if not each.sibling_of)
    verdicts = Counter("settled" if each.urn in settled else each.verdict for each in consumers)
    moved = f"{verdicts['settled']:,} migrated or waived, " if verdicts["settled"] else ""
    if not verdicts:
        return "Lineage shows no consumer."
    return (
        f"Of {count(verdicts.total(), 'consumer')}, {moved}"
        f"{verdicts['breaks']:,} would break, {verdicts['unknown']:,} unknown, "
        f"{verdicts['unaffected']:,} proved unaffected."
    )


def worst_first(assessment: Assessment) -> list[ConsumerVerdict]:
    """List the consumers that may be affected, those that break first."""
    worst = ("breaks", "unknown")
    consumers = sorted(assessment.consumers, key=lambda each: prominence(each.urn))
    return [each for verdict in worst for each in consumers if each.verdict == verdict]


def who_may_approve(required: RequiredApproval, name: Naming = short_name) -> str:
    """Say who may give a required approval."""
    names = ", ".join(map(name, required.owners))
    return f"one of {names}" if len(required.owners) > 1 else names or "a configured approver"


def precedent_prose(run: Run, precedents: Sequence[Precedent]) -> Prose:
    """Write the folded section on precedents."""
    prose: Prose = (Heading("Similar changes in the past"),) if precedents else ()
    for each in precedents[:MOST_SHOWN]:
        lead = paragraph(asset(run, each.document, each.run_id), f": {precedent_headline(each)}")
        facts = [(f"{word.capitalize()}: {text}",) for word, text in precedent_points(each)]
        prose += (lead, *bullets(facts))
    return folded(prose)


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
    reason = _FACTORS.get(factor.name, factor.name.replace("_", " "))
    return (f"{count(factor.points, 'point')} for {reason}: ", *_cited(factor.evidence))


def _concern(concern: Concern) -> Line:
    return (f"{concern.head.capitalize()} ({concern.severity}): {_brief(concern.text)}",)


def _cited(evidence: Sequence[str]) -> Line:
    return _quoted([*dict.fromkeys(map(without_urn, evidence))])


def _consumer(consumer: ConsumerVerdict) -> Line:
    name = Code(clipped(consumer.name or short_name(consumer.urn), _LONGEST_NAME))
    return (
        name,
        f", {asset_kind(consumer.urn)} ({_VERDICTS[consumer.verdict]}): {_brief(consumer.why)} ",
        *_quoted(consumer.places),
    )


def _quoted(texts: Sequence[str]) -> Line:
    shown = [Code(clipped(text, _LONGEST_NAME)) for text in texts[:_MOST_IN_A_LINE]]
    parts = tuple(part for each in shown for part in (", ", each))[1:]
    return (*parts, " and more") if len(texts) > _MOST_IN_A_LINE else parts


def _brief(text: str) -> str:
    return clipped(text, _LONGEST_TEXT)
