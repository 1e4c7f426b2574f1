"""Obligations and evidence, for pull requests, tickets and the terminal. Lengths have a bound."""

from collections.abc import Sequence

from tidegate.change.evidence.model import EvidenceRequirements, ObligationStatus, Readiness
from tidegate.change.evidence.obligations import readiness
from tidegate.change.evidence.proposed_tests import proposed_test
from tidegate.core.prose import Code, Heading, Line, Listing, Prose, paragraph
from tidegate.core.wording import clipped, count, listed
from tidegate.reports.sections import bullets

_WORST_FIRST = ("failed", "voided", "missing", "met")
_MOST_LINES = 20
_MOST_TESTS = 3
_LONGEST_NAME = 200


def status_line(readiness: Readiness) -> str:
    """Short enough for a commit status."""
    if not readiness.total:
        return "Ready: no affected consumer is known"
    failed = f", {readiness.failed:,} failed" if readiness.failed else ""
    state = "Ready" if readiness.ready else "Not ready"
    return f"{state}: {readiness.met:,} of {count(readiness.total, 'obligation')} met{failed}"


def evidence_prose(standings: Sequence[ObligationStatus], demand: EvidenceRequirements) -> Prose:
    ordered = sorted(standings, key=lambda each: _WORST_FIRST.index(each.status))
    gaps = [each for each in ordered if each.status != "met"]
    return (
        Heading("Evidence"),
        paragraph(f"{status_line(readiness(standings))}."),
        *bullets([_standing(each, demand) for each in ordered], _MOST_LINES),
        *(_how_to_bind(demand) if gaps else ()),
        *_proposals([each for each in gaps if each.status == "missing"]),
    )


def _standing(standing: ObligationStatus, demand: EvidenceRequirements) -> Line:
    obligation, result = standing.obligation, standing.result
    lead = (f"{standing.status}: ", _code(obligation.name), " with ", _code(obligation.field), ". ")
    revision = demand.revisions.get(obligation.id)
    wanted: Line = (" Test revision ", Code(revision), ".") if revision else ()
    if result is None:
        return (*lead, clipped(obligation.why, _LONGEST_NAME), *wanted)
    if standing.status == "voided":
        moved = "schema" if result.revision == revision else "revision"
        return (*lead, _code(result.test), f" passed for an earlier {moved}.", *wanted)
    claims = (
        f" Claimed by {result.submitted_by}: {listed(result.claimed)}." if result.claimed else ""
    )
    return (
        *lead,
        _code(result.test),
        f" {'passed' if result.passed else 'failed'} at {result.revision[:12]}",
        *((" in CI run ", _code(result.ci_run)) if result.ci_run else ()),
        f" (report {result.artifact.sha256[:12]}).{claims} {result.detail}".rstrip(),
    )


def _how_to_bind(demand: EvidenceRequirements) -> Prose:
    names = " or ".join(demand.environments)
    return (
        paragraph(
            "A test counts when it names its consumer, the field, the revision, schema hash ",
            Code(demand.schema_hash),
            f", {f'environment {names}' if names else 'its environment'} and its CI run. ",
            "Submit its report with ",
            Code("tidegate evidence"),
            ". Approval is not evidence.",
        ),
    )


def _proposals(gaps: Sequence[ObligationStatus]) -> Prose:
    prose: Prose = ()
    for gap in gaps[:_MOST_TESTS]:
        test = proposed_test(gap.obligation)
        lead = paragraph("Proposed for ", _code(gap.obligation.name), ", as ", Code(test.path), ":")
        prose += (lead, Listing(test.text))
    if rest := len(gaps[_MOST_TESTS:]):
        prose += (paragraph(f"Left out for length: {count(rest, 'more proposed test')}."),)
    return prose


def _code(text: str) -> Code:
    return Code(clipped(text, _LONGEST_NAME))
