"""When a change's phase needs evidence, for which revisions, and what a merge without it means."""

from collections.abc import Mapping

from tidegate.change.evidence.model import Obligation
from tidegate.change.evidence.state import EvidenceReport, EvidenceSummary, PhaseEvidence
from tidegate.config.risk import LEVELS
from tidegate.core.value import digest_of
from tidegate.runs.messages import JudgedMessage
from tidegate.runs.state import Run

NO_REPOSITORY = ""
MOST_PENDING = 50


def evidence_of(run: Run) -> PhaseEvidence:
    return run.migration.evidence if run.migration else PhaseEvidence()


def with_evidence(run: Run, **fields: object) -> Run:
    assert run.migration, "only a change has evidence"
    return run.replace(migration=run.migration.replace(evidence=evidence_of(run).replace(**fields)))


def with_docket(run: Run, **fields: object) -> Run:
    assert run.migration, "only a change has evidence"
    docket = run.migration.docket.replace(**fields)
    return run.replace(migration=run.migration.replace(docket=docket))


def pending(run: Run) -> tuple[JudgedMessage, ...]:
    return run.migration.docket.pending if run.migration else ()


def with_unlocked(run: Run, approval: JudgedMessage) -> Run:
    """Two approvals that name one command before it has run unlock it once."""
    name = approval.message.command
    others = (each for each in evidence_of(run).unlocked if each.message.command != name)
    return with_evidence(run, unlocked=(*others, approval))


def is_demanded(run: Run) -> bool:
    """Once a run has needed evidence, a risk that falls does not let it off."""
    migration, policy = run.migration, run.policy.evidence
    if migration is None:
        return False
    redefines = any(change.kind == "redefine" for change in run.changes)
    if migration.phase not in policy.phases:
        return redefines and migration.phase == "migrate"
    risky = LEVELS.index(migration.outlook.level) >= LEVELS.index(policy.from_level)
    return redefines or risky or any(each.coverage for each in migration.evidence_by_phase.values())


def is_ready(run: Run) -> bool:
    coverage = evidence_of(run).coverage
    return coverage.readiness.ready if coverage else not is_demanded(run)


def revisions(run: Run) -> dict[str, str]:
    """The commit that evidence must be for, by repository. The table's builder comes first."""
    assert run.migration, "only a change has evidence"
    builder, on_base = run.migration.outlook.builder, run.migration.evidence.on_base
    proposals = sorted(run.proposals, key=lambda each: each.repository != builder)
    if not proposals:
        return {NO_REPOSITORY: digest_of([run.id, run.migration.phase])[:40]}
    if any(each.needs_push and each.pull_request is None for each in proposals):
        return {}
    heads = {
        each.repository: each.latest.commit if each.repository in on_base else each.last_commit
        for each in proposals
        if each.last_commit and (each.is_open or each.is_merged)
    }
    return heads or {each.repository: each.latest.commit for each in proposals}


def revision_for(obligation: Obligation, heads: Mapping[str, str]) -> str | None:
    """That of the repository with the consumer's code, or else the first."""
    return next((heads[name] for name in (*obligation.repositories, *heads) if name in heads), None)


def basis(run: Run) -> str:
    assert run.migration, "only a change has evidence"
    migration = run.migration
    return digest_of([migration.outlook.appraisal, migration.docket.ledger, revisions(run)])


def with_merges_noted(run: Run) -> Run:
    """A merged branch can take no fix, so what evidence is still lacking must be for the base."""
    evidence, ready = evidence_of(run), is_ready(run)
    merged = tuple(each.repository for each in run.proposals if each.is_merged)
    return with_evidence(
        run,
        ready_at_merge=dict.fromkeys(merged, ready) | evidence.ready_at_merge,
        on_base=evidence.on_base if ready else merged,
    )


def merged_without_readiness(run: Run) -> list[str]:
    """The phases in which that happened."""
    if run.migration is None:
        return []
    noted = with_merges_noted(run).migration or run.migration
    by_phase = noted.evidence_by_phase.items()
    return [phase for phase, each in by_phase if not all(each.ready_at_merge.values())]


def remarks(run: Run) -> list[str]:
    phases = merged_without_readiness(run)
    return [f"The {phase} phase was merged before it was ready." for phase in phases]


def unlocked(run: Run) -> list[JudgedMessage]:
    """The approvals whose command has yet to run. A changed plan voids them."""
    digest = run.plan.digest if run.plan else ""
    return [e for e in evidence_of(run).unlocked if digest.startswith(e.message.plan_digest)]


def due_command(run: Run) -> JudgedMessage | None:
    """Not before the plan has all its approvals, and there is a revision to test."""
    coverage = evidence_of(run).coverage
    return (
        next(iter(unlocked(run)), None)
        if run.approval and coverage and coverage.revisions
        else None
    )


def to_run_again(run: Run, command: str) -> str:
    return f"It is not repeated. To run it again: tidegate approve {run.id} --run {command}"


def coverage_of(run: Run) -> EvidenceSummary:
    coverage = evidence_of(run).coverage
    assert coverage, "obligations are drawn up before any step that reads them"
    return coverage


def places_to_run(dossier: EvidenceReport, only: str | None) -> dict[str, str]:
    """The repositories whose head some obligation is bound to, each with that head."""
    wanted = set(dossier.demand.revisions.values())
    return {
        repository: head
        for repository, head in dossier.heads.items()
        if repository != NO_REPOSITORY and head in wanted and only in (None, repository)
    }


def none_demanded(run: Run) -> str:
    if run.migration is None:
        return "Only a change takes evidence."
    level, phase = run.migration.outlook.level, run.migration.phase
    return f"This change demands no evidence in its {phase} phase, at {level} risk."
