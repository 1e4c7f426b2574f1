"""A change run's phases: what each waits for, when it may publish, and how the run ends."""

from collections.abc import Iterable, Sequence

from tidegate.change.evidence import gate
from tidegate.change.evidence.state import PhaseEvidence
from tidegate.change.model import FinishedPhase, Migration
from tidegate.core.changes import Change, Phase
from tidegate.core.wording import count, listed
from tidegate.runs import endings
from tidegate.runs.state import Ending, Run, State

ALTERS_TABLE: tuple[Phase, ...] = ("expand", "contract")


def phases_of(changes: Sequence[Change]) -> tuple[Phase, ...]:
    kinds = {change.kind for change in changes}
    if kinds & {"rename", "retype"}:
        return ("pin", "expand", "migrate", "contract")
    return ("migrate", "contract") if "drop" in kinds else ("migrate",)


def migration_of(run: Run) -> Migration:
    assert run.migration, "a change is appraised before anything else"
    return run.migration


def waiting_for(run: Run) -> list[str]:
    migration = migration_of(run)
    if migration.is_finished or endings.is_declined(run):
        return []
    awaited = [*approval_awaited(run), *_conditions(run), *endings.merges_and_findings(run)]
    coverage = migration.evidence.coverage
    # Until there is a revision, nobody can give any.
    if not gate.is_ready(run) and (not awaited or (coverage and coverage.revisions)):
        awaited.append(_evidence(run))
    if not awaited and migration.phase in ALTERS_TABLE and not migration.deployed:
        shown = "the new columns" if migration.phase == "expand" else "the old columns gone"
        awaited.append(f"DataHub to show {shown}")
    return awaited


def is_cleared(run: Run) -> bool:
    """Whether the phase is approved, and nothing else stands before its pull requests."""
    must_be_clean = migration_of(run).phase in ALTERS_TABLE
    findings = must_be_clean and run.plan is not None and run.plan.open_findings > 0
    return run.approval is not None and not findings and not _conditions(run)


def is_released(run: Run) -> bool:
    return run.plan is not None and migration_of(run).released == run.plan.digest


def is_only_watching(run: Run) -> bool:
    """A block or a gap in lineage has it appraised at every poll, and no release is due."""
    if run.migration is None or run.plan is None:
        return False
    is_release_due = is_cleared(run) and not is_released(run)
    return bool(run.migration.blocks or run.plan.lineage_findings) and not is_release_due


def awaits_deployment(run: Run) -> bool:
    """Merged is not deployed: only DataHub says what the table is."""
    migration = migration_of(run)
    unmerged = any(each.is_open or each.needs_push for each in run.proposals)
    pending = migration.phase in ALTERS_TABLE and not migration.deployed
    return pending and migration.released is not None and not unmerged


def is_time_for_notice(run: Run) -> bool:
    """Once there is a new column to move to, or for a drop as soon as it is approved."""
    migration = migration_of(run)
    if migration.notice_ends or "contract" not in migration.phases:
        return False
    if "expand" in migration.phases:
        return migration.phase == "expand" and migration.deployed
    return is_released(run)


def with_phase_finished(run: Run) -> Run:
    migration = migration_of(run)
    finished = FinishedPhase(
        phase=migration.phase,
        plan_digest=run.plan.digest if run.plan else "",
        approvals=run.approvals,
        proposals=tuple(each for each in run.proposals if each.pull_request),
        evidence=migration.evidence,
    )
    migration = migration.replace(
        finished=(*migration.finished, finished), released=None, deployed=False
    )
    run = run.replace(migration=migration, proposals=())
    if migration.is_finished:
        return run
    run = run.replace(migration=migration.replace(evidence=PhaseEvidence()))
    renewed = max(run.updated_at, migration.notice_ends or run.updated_at)
    return run.replace(approval=None, approvals=(), still_needed=(), renewed_at=renewed)


def taken_by(rival: str, changes: Iterable[Change]) -> str:
    """The rival holds the column of at least one of the `changes`."""
    which = " or ".join(dict.fromkeys(each.column for each in changes))
    return f"The open run {rival} is already changing {which}. Let it finish, or cancel it."


def blocks_of(run: Run) -> tuple[str, ...]:
    """As whole sentences: one may end in a tool's own words, which have no full stop."""
    blocks = run.migration.blocks if run.migration else ()
    return tuple(e if e.endswith((".", "…", "?", "!")) else f"{e}." for e in map(str.strip, blocks))


def blocked(run: Run) -> Ending | None:
    if blocks := blocks_of(run):
        remedy = f"Mend that and start again, or: tidegate override {run.id} --reason WHY"
        return Ending(state=State.BLOCKED, reason=" ".join([*blocks, remedy]))
    return None


def conclude(run: Run) -> Ending:
    """The end of a run that has no pull request open any more."""
    migration = run.migration
    if migration and migration.is_finished:
        phases = [each.phase for each in migration.finished if each.phase != "pin"]
        reason = " ".join([f"The change went through {listed(phases)}.", *gate.remarks(run)])
        return Ending(state=State.COMPLETED, reason=reason, repaired=True)
    altered = migration is not None and any(e.phase == "expand" for e in migration.finished)
    if migration is None or not (altered or any(each.is_merged for each in run.all_proposals)):
        return run.stop or endings.ALL_DECLINED
    return Ending(
        state=State.COMPLETED_WITH_ISSUES,
        reason=" ".join(
            [
                f"It stopped in the {migration.phase} phase.",
                *endings.issues(run),
                *gate.remarks(run),
            ]
        ),
        merged_without_approval=endings.merged_without_approval(run),
    )


def approval_awaited(run: Run) -> list[str]:
    migration = migration_of(run)
    has_work = any(each.latest.offer or each.pull_request for each in run.proposals)
    never_approved = migration.phase != "pin" and not any(e.approvals for e in migration.finished)
    if run.approval or not (has_work or never_approved or migration.phase in ALTERS_TABLE):
        return []
    whose = f" by {listed(run.still_needed)}" if run.still_needed else ""
    blind = migration.phase == "contract" and migration.without_usage
    caveat = ", without usage statistics to show the old columns idle" if blind else ""
    return [f"approval of the {migration.phase} phase{whose}{caveat}"]


def _evidence(run: Run) -> str:
    coverage = gate.evidence_of(run).coverage
    if coverage is None:
        return "evidence"
    now = coverage.readiness
    return f"evidence for {now.total - now.met:,} of {count(now.total, 'obligation')}"


def _conditions(run: Run) -> list[str]:
    migration = migration_of(run)
    awaited = ["the block to end or be overridden"] if migration.blocks else []
    if migration.phase == "contract" and migration.released is None:
        if migration.notice_ends and not migration.notice_passed:
            awaited.append(endings.notice_period(migration.notice_ends))
        if migration.reads and migration.reads.verdict == "read":
            awaited.append("the old columns to fall idle")
    return awaited
