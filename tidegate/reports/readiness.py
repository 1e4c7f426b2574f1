"""Where a change run's evidence stands, from its state alone."""

from typing import Any

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.change.evidence.model import Readiness
from tidegate.change.evidence.state import PhaseEvidence, SubmissionResult
from tidegate.change.gate import merged_without_readiness, remarks, unlocked
from tidegate.change.run import ChangeRun
from tidegate.core.wording import listed
from tidegate.runs.state import Run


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
