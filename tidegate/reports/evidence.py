"""Words a change's obligations and evidence, at bounded length, for people and programs."""

from collections.abc import Sequence
from typing import Any

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.change.evidence.model import (
    EvidenceRequirements,
    Obligation,
    ObligationStatus,
    Readiness,
    SubmissionResult,
)
from tidegate.change.evidence.obligations import proposed_test, readiness
from tidegate.change.model import ChangeRun, evidence_of
from tidegate.change.rules import early_merge_notes, merged_without_readiness, unlocked
from tidegate.core.prose import Block, Code, Heading, Line, Listing, Prose, folded, paragraph
from tidegate.core.urns import short_name
from tidegate.core.wording import clipped, count, listed, some_of
from tidegate.reports.sections import Naming, bullets, section
from tidegate.runs.state import Run

_WORST_FIRST = ("failed", "voided", "missing", "met")
STATUS_WORDS = {"met": "passed", "failed": "failed", "voided": "outdated", "missing": "to do"}
_WHAT_CHECKS_ARE = "Whatever reads a changed column must be shown to still work before the merge."
_MOST_LINES = 20
_MOST_OWNERS = 3
_LONGEST_NAME = 200
_HOW_TO_ATTEST = paragraph(
    "Where no test is possible, check it by hand against this pull request, and attest that: ",
    Code("tidegate attest RUN ASSET --reason WHAT_YOU_CHECKED"),
    ".",
)


def status_line(readiness: Readiness) -> str:
    """Say how many obligations are met, briefly enough for a commit status."""
    if not readiness.total:
        return "Ready: nothing that is known to read the table needs a check"
    failed = f", {readiness.failed:,} failed" if readiness.failed else ""
    state = "Ready" if readiness.ready else "Not ready"
    met = f"{readiness.met:,} of {count(readiness.total, 'downstream check')} passed"
    return f"{state}: {met}{readiness.attested_note}{failed}"


def who_attests(obligation: Obligation, name: Naming = short_name) -> str:
    """Say whose attestation meets an obligation that no test can reach."""
    deputy = "an owner of the changed table or a configured approver"
    if not obligation.owners:
        return f"It has no owner, so {deputy} attests it, but not the requester."
    owners = some_of([name(each) for each in obligation.owners], _MOST_OWNERS)
    return (
        f"It is owned by {owners}. An owner who is not the requester attests it, "
        f"or if there is none, {deputy}."
    )


def evidence_prose(
    statuses: Sequence[ObligationStatus], required: EvidenceRequirements, name: Naming = short_name
) -> Prose:
    """Write the section on evidence: the obligations, worst first, and tests to meet them."""
    ordered = sorted(statuses, key=lambda each: _WORST_FIRST.index(each.status))
    unmet = [each for each in ordered if each.status != "met"]
    gaps = [each for each in unmet if not each.obligation.is_attestable]
    passed = [_obligation_line(each, required, name) for each in ordered if each.status == "met"]
    how: Prose = (Heading("How to submit a test"), _how_to_bind(required), *_proposed_test(gaps))
    why = f" {_WHAT_CHECKS_ARE}" if unmet else ""
    return (
        Heading("Checks before the merge"),
        paragraph(f"{status_line(readiness(statuses))}.{why}"),
        *bullets([_obligation_line(each, required, name) for each in unmet], _MOST_LINES),
        *([_HOW_TO_ATTEST] if len(gaps) < len(unmet) else ()),
        *folded(how if gaps else ()),
        *folded(section("Checks that have passed", passed, _MOST_LINES)),
    )


def readiness_status(readiness: Readiness | None) -> dict[str, Any] | None:
    """Give a readiness as programs read it."""
    return {"ready": readiness.ready, **readiness.model_dump()} if readiness else None


def status_of_evidence(run: Run) -> dict[str, Any]:
    """Give the evidence as programs read it. The fields are empty for a run that is no change."""
    evidence = evidence_of(run)
    early = merged_without_readiness(run) if isinstance(run, ChangeRun) else []
    coverage = evidence.coverage
    bindings = coverage and {
        "schema_hash": coverage.schema_hash,
        "environment": run.policy.evidence.environment,
        "revisions": coverage.revisions,
    }
    return {
        "readiness": readiness_status(coverage.readiness if coverage else None),
        "bindings": bindings,
        "last_command": evidence.last_command,
        "merged_without_readiness": early,
    }


def evidence_rows(run: ChangeRun) -> list[tuple[str, list[str]]]:
    """List readiness and test commands as rows for `show`."""
    evidence = run.evidence
    coverage, ran = evidence.coverage, evidence.last_command
    readiness = early_merge_notes(run)
    if coverage:
        readiness.insert(0, f"{status_line(coverage.readiness)}.")
    commands = [f"{ran.name}: {ran.summary}"] if ran else []
    commands += [f"{each.message.command}: unlocked." for each in unlocked(run)]
    return [("Checks", readiness), ("Test command", commands)]


def binding_lines(run: ChangeRun) -> list[str]:
    """List what evidence must be bound to now."""
    coverage = run.evidence.coverage
    if coverage is None:
        return []
    revisions = [
        f"revision {head}" + (f" in {name}" if name else "")
        for name, head in coverage.revisions.items()
    ]
    return [
        *(revisions or ["revision: the pull request's last commit, once it is open"]),
        f"schema_hash {coverage.schema_hash} (stands for the table's columns and types today)",
        f"environment {run.policy.evidence.environment or '(any)'}",
    ]


def evidence_checks(run: ChangeRun) -> tuple[ValidationCheck, ...]:
    """Give each phase's evidence as a check, for the decision."""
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


def submission_status(
    run_id: str, result: SubmissionResult | None, *, whole_suite: bool = False
) -> dict[str, Any]:
    """Give a submission's result as programs read it. Without one, it is still queued.

    A `whole_suite` has counted even if some of its tests are of other things.
    """
    known = result or SubmissionResult()
    enough = whole_suite and "accepted" in known.rulings and not known.has_fault
    counted = "counted" if known.all_counted or enough else "not_counted"
    return {
        "run_id": run_id,
        "result": "refused" if known.refusal else counted if result else "queued",
        "refusal": known.refusal,
        "readiness": readiness_status(known.readiness),
        "receipts": known.receipts,
    }


def _obligation_line(
    status: ObligationStatus, required: EvidenceRequirements, name: Naming
) -> Line:
    obligation, result = status.obligation, status.result
    word = "attested" if status.is_attested else STATUS_WORDS[status.status]
    lead = (
        f"{word.capitalize()}: ",
        _code(obligation.name),
        ", for ",
        _code(obligation.field),
        ". ",
    )
    revision = required.revisions.get(obligation.id)
    wanted: Line = (" Test it at commit ", Code(revision[:12]), ".") if revision else ()
    if obligation.is_attestable:
        wanted = (f" {who_attests(obligation, name)}",)
    if result is None:
        return (*lead, clipped(obligation.why, _LONGEST_NAME), *wanted)
    if status.status == "voided":
        moved = "schema" if result.revision == revision else "commit"
        verb = "was" if result.is_attestation else "passed"
        return (*lead, _code(result.test), f" {verb} for an earlier {moved}.", *wanted)
    if result.is_attestation:
        said = f" at {result.revision[:12]}, not a test: {result.detail}"
        return (*lead, _code(result.test), said)
    claims = (
        f" The report does not give its {listed([e.replace('_', ' ') for e in result.claimed])}; "
        f"{name(result.submitted_by)} did."
        if result.claimed
        else ""
    )
    return (
        *lead,
        _code(result.test),
        f" {'passed' if result.passed else 'failed'} at {result.revision[:12]}",
        *((" in CI run ", _code(result.ci_run)) if result.ci_run else ()),
        f".{claims} {result.detail}".rstrip(),
    )


def _how_to_bind(required: EvidenceRequirements) -> Block:
    names = " or ".join(required.environments)
    return paragraph(
        "Run it in CI, and submit its report with ",
        Code("tidegate evidence RUN FILE"),
        ". It counts if the report names the asset, the column, the commit, ",
        f"{f'the environment ({names})' if names else 'the environment'}, the CI run, and ",
        Code(f"schema_hash {required.schema_hash}"),
        ", which stands for the table's columns today. An approval does not replace a test.",
    )


def _proposed_test(gaps: Sequence[ObligationStatus]) -> Prose:
    missing = [each.obligation for each in gaps if each.status == "missing"]
    if not missing:
        return ()
    test = proposed_test(missing[0])
    others = paragraph(Code("tidegate evidence RUN"), " prints a draft for each of the others.")
    return (
        paragraph("A draft for ", _code(missing[0].name), ", as ", Code(test.path), ":"),
        Listing(test.text),
        *([others] if missing[1:] else ()),
    )


def _code(text: str) -> Code:
    return Code(clipped(text, _LONGEST_NAME))
