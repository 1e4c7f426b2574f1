"""Obligations and evidence, for pull requests, tickets and the terminal. Lengths have a bound."""

from collections.abc import Sequence
from typing import Any

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.change.evidence.model import (
    EvidenceRequirements,
    ObligationStatus,
    PhaseEvidence,
    Readiness,
    SubmissionResult,
)
from tidegate.change.evidence.obligations import proposed_test, readiness
from tidegate.change.gate import merged_without_readiness, remarks, unlocked
from tidegate.change.model import ChangeRun
from tidegate.core.prose import Code, Heading, Line, Listing, Prose, paragraph
from tidegate.core.wording import clipped, count, listed
from tidegate.reports.sections import bullets
from tidegate.runs.state import Run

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


def readiness_status(readiness: Readiness | None) -> dict[str, Any] | None:
    return {"ready": readiness.ready, **readiness.model_dump()} if readiness else None


def status_of_evidence(run: Run) -> dict[str, Any]:
    """The evidence as programs read it. The fields are empty for a run that is no change."""
    evidence = run.evidence if isinstance(run, ChangeRun) else PhaseEvidence()
    coverage = evidence.coverage
    return {
        "readiness": readiness_status(coverage.readiness if coverage else None),
        "bindings": coverage
        and {
            "schema_hash": coverage.schema_hash,
            "environment": run.policy.evidence.environment,
            "revisions": coverage.revisions,
        },
        "last_command": evidence.last_command,
        "merged_without_readiness": merged_without_readiness(run)
        if isinstance(run, ChangeRun)
        else [],
    }


def evidence_rows(run: ChangeRun) -> list[tuple[str, list[str]]]:
    evidence = run.evidence
    coverage, ran = evidence.coverage, evidence.last_command
    readiness = remarks(run)
    if coverage:
        verdict = "ready" if coverage.readiness.ready else "not ready"
        readiness.insert(0, f"{verdict}: {coverage.readiness} obligations met.")
    commands = [f"{ran.name}: {ran.summary}"] if ran else []
    commands += [f"{each.message.command}: unlocked." for each in unlocked(run)]
    return [("Readiness", readiness), ("Bindings", binding_lines(run)), ("Command", commands)]


def binding_lines(run: ChangeRun) -> list[str]:
    coverage = run.evidence.coverage
    if coverage is None:
        return []
    revisions = [
        f"revision {head}" + (f" in {name}" if name else "")
        for name, head in coverage.revisions.items()
    ]
    return [
        *(revisions or ["revision: the head of the pull request, once it is open"]),
        f"schema_hash {coverage.schema_hash}",
        f"environment {run.policy.evidence.environment or '(any)'}",
    ]


def evidence_checks(run: ChangeRun) -> tuple[ValidationCheck, ...]:
    by_phase = run.migration.evidence_by_phase if run.migration else {}
    late = merged_without_readiness(run)
    return tuple(
        ValidationCheck(
            name=f"obligations of the {phase} phase",
            outcome="passed" if now.ready else "failed" if now.failed else "inconclusive",
            detail=f"{now} met"
            + (f" at {listed([head[:12] for head in heads.values()])}" if heads else "")
            + (f", by {evidence.coverage.met_by}." if evidence.coverage.met_by else ".")
            + (" It was merged before it was ready." if phase in late else ""),
        )
        for phase, evidence in by_phase.items()
        if evidence.coverage
        for now, heads in [(evidence.coverage.readiness, evidence.coverage.revisions)]
    )


def weighing_status(run_id: str, weighing: SubmissionResult | None) -> dict[str, Any]:
    known = weighing or SubmissionResult()
    counted = "counted" if known.all_counted else "not_counted"
    return {
        "run_id": run_id,
        "result": "refused" if known.refusal else counted if weighing else "queued",
        "refusal": known.refusal,
        "readiness": readiness_status(known.readiness),
        "receipts": known.receipts,
    }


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
