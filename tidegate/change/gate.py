"""Which revisions a phase needs evidence for, and what a merge without it means."""

from collections.abc import Mapping

from tidegate.change.evidence.model import EvidenceReport, EvidenceSummary, Obligation
from tidegate.change.model import ChangeRun, EvidenceView, migration_of
from tidegate.core.value import digest_of
from tidegate.runs.messages import JudgedMessage

NO_REPOSITORY = ""


def revisions(run: EvidenceView) -> dict[str, str]:
    """The commit that evidence must be for, by repository. The table's builder comes first."""
    assert run.migration, "only a change has evidence"
    builder, on_base = run.migration.outlook.builder, run.migration.evidence.on_base
    repos = sorted(run.proposals, key=lambda each: each.repository != builder)
    if not repos:
        return {NO_REPOSITORY: digest_of([run.id, run.migration.phase])[:40]}
    if any(each.needs_push and each.pull_request is None for each in repos):
        return {}
    heads = {
        each.repository: each.latest.commit if each.repository in on_base else each.last_commit
        for each in repos
        if each.last_commit and (each.is_open or each.is_merged)
    }
    return heads or {each.repository: each.latest.commit for each in repos}


def revision_for(obligation: Obligation, heads: Mapping[str, str]) -> str | None:
    """The commit to test: that of the repository with the consumer's code, or else the first."""
    return next((heads[name] for name in (*obligation.repositories, *heads) if name in heads), None)


def basis(run: EvidenceView) -> str:
    """Digest all that the obligations' statuses are worked out from."""
    migration = migration_of(run)
    return digest_of([migration.outlook.appraisal, migration.docket.ledger, revisions(run)])


def with_merges_noted(run: ChangeRun) -> ChangeRun:
    """Note merges. A merged branch takes no fix, so evidence still lacking must be for the base."""
    evidence, ready = run.evidence, run.is_ready
    merged = tuple(each.repository for each in run.proposals if each.is_merged)
    noted = evidence.replace(
        ready_at_merge=dict.fromkeys(merged, ready) | evidence.ready_at_merge,
        on_base=evidence.on_base if ready else merged,
    )
    return run.with_evidence(noted)


def merged_without_readiness(run: ChangeRun) -> list[str]:
    """List the phases that were merged before they had all their evidence."""
    if run.migration is None:
        return []
    by_phase = migration_of(with_merges_noted(run)).evidence_by_phase.items()
    return [phase for phase, each in by_phase if not all(each.ready_at_merge.values())]


def early_merge_notes(run: ChangeRun) -> list[str]:
    """Write a sentence for each phase that was merged before it was ready."""
    phases = merged_without_readiness(run)
    return [f"The {phase} phase was merged before it was ready." for phase in phases]


def unlocked(run: ChangeRun) -> list[JudgedMessage]:
    """The approvals whose command has yet to run. A changed plan voids them."""
    digest = run.plan.digest if run.plan else ""
    return [e for e in run.evidence.unlocked if digest.startswith(e.message.plan_digest)]


def due_command(run: ChangeRun) -> JudgedMessage | None:
    """The approval whose command is to run: once the plan is approved and there is a revision."""
    coverage = run.evidence.coverage
    may_run = run.approval and coverage and coverage.revisions
    return next(iter(unlocked(run)), None) if may_run else None


def to_run_again(run: ChangeRun, command: str) -> str:
    """Say how to repeat a test command."""
    return f"It is not repeated. To run it again: tidegate approve {run.id} --run {command}"


def coverage_of(run: EvidenceView) -> EvidenceSummary:
    """The evidence summary of a phase whose obligations have been drawn up."""
    coverage = run.evidence.coverage
    assert coverage, "obligations are drawn up before any step that reads them"
    return coverage


def places_to_run(report: EvidenceReport, only: str | None) -> dict[str, str]:
    """The repositories whose head some obligation is bound to, each with that head."""
    wanted = set(report.demand.revisions.values())
    return {
        repository: head
        for repository, head in report.heads.items()
        if repository != NO_REPOSITORY and head in wanted and only in (None, repository)
    }
