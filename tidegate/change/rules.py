"""A change run's rules: its phases and next step, the evidence it needs, and how it ends."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto

from tidegate.catalog.model import SchemaVersion
from tidegate.change.carrying import may_carry, standing_after
from tidegate.change.direct.model import DirectSummary, StrategyChoice
from tidegate.change.evidence.model import (
    EvidenceReport,
    EvidenceSummary,
    Obligation,
    PhaseEvidence,
)
from tidegate.change.model import (
    ALTERS_TABLE,
    ChangeAnalysisSummary,
    ChangeRun,
    EvidenceView,
    FinishedPhase,
    Migration,
    migration_of,
)
from tidegate.core.changes import Change, Phase
from tidegate.core.value import digest_of
from tidegate.core.wording import count, listed, some_of
from tidegate.runs import endings
from tidegate.runs.messages import JudgedMessage
from tidegate.runs.state import Ending, Run, State

NO_REPOSITORY = ""
_MOST_NAMED = 3


class Stage(Enum):
    """Where the phase in hand stands. It is derived from the run's state, and never stored."""

    BLOCKED = auto()
    """A check stands against the change, until it passes or somebody overrides it."""
    AWAITING_NOTICE = auto()
    """Contract only: the notice period has yet to end, or the old columns are still read."""
    AWAITING_APPROVAL = auto()
    """The phase's plan lacks an approval."""
    APPROVED = auto()
    """The plan is approved, and must be checked against today's facts before it is acted on."""
    RELEASED = auto()
    """The plan still held, and has edits that are yet to be pushed."""
    AWAITING_CODE = auto()
    """A pull request is open, or a finding is neither fixed nor waived."""
    AWAITING_EVIDENCE = auto()
    """An obligation has no passing test."""
    AWAITING_DEPLOYMENT = auto()
    """Expand and contract only: DataHub does not show the altered table yet."""
    DECLINED = auto()
    """A pull request was closed unmerged and none is open, so the run ends."""
    DONE = auto()
    """Nothing is left to do in this phase."""


class Step(Enum):
    """What the workflow can do after a poll, in the order in which it does so."""

    CHECK_READS = auto()
    REANALYZE = auto()
    UPDATE_PLAN = auto()
    CARRY_APPROVAL = auto()
    RELEASE = auto()
    PUBLISH = auto()
    JUDGE_EVIDENCE = auto()
    CHECK_DEPLOYMENT = auto()
    GIVE_NOTICE = auto()


def stage_of(run: ChangeRun) -> Stage:
    """The stage of the phase in hand. Where several things are awaited, the earliest names it."""
    migration = migration_of(run)
    if migration.blocks:
        return Stage.BLOCKED
    if is_cleared(run) and not is_released(run):
        return Stage.APPROVED
    if is_cleared(run) and any(each.needs_push for each in run.proposals):
        return Stage.RELEASED
    if endings.is_declined(run):
        return Stage.DECLINED
    if run.conditions:
        return Stage.AWAITING_NOTICE
    if run.awaits_approval:
        return Stage.AWAITING_APPROVAL
    if endings.merges_and_findings(run):
        return Stage.AWAITING_CODE
    if not run.is_ready:
        return Stage.AWAITING_EVIDENCE
    return Stage.AWAITING_DEPLOYMENT if run.waiting_for else Stage.DONE


def next_step(run: ChangeRun, after: Step | None = None) -> Step | None:
    """The first step that is due, of those that come `after` the last one. None means: wait.

    No step is taken twice for one poll, since one that finds nothing new stays due.
    """
    later = (step for step in Step if after is None or step.value > after.value)
    return next((step for step in later if is_due(run, step)), None)


def is_due(run: ChangeRun, step: Step) -> bool:
    """Whether the run's state calls for the step."""
    migration = migration_of(run)
    if step in (Step.REANALYZE, Step.RELEASE) and endings.unread_repositories(run):
        return False  # both read every repository, and would hold the others up with that one
    match step:
        case Step.CHECK_READS:
            in_notice = migration.notice_ends is not None and not migration.released
            return migration.phase == "contract" and in_notice
        case Step.REANALYZE:
            has_findings = bool(run.plan and run.plan.lineage_findings)
            return stage_of(run) is Stage.BLOCKED or has_findings or _is_direct_plan_old(run)
        case Step.UPDATE_PLAN | Step.JUDGE_EVIDENCE:
            return True  # they cost nothing unless something has changed
        case Step.CARRY_APPROVAL:
            return may_carry(run) and run.approval is None
        case Step.RELEASE:
            return stage_of(run) is Stage.APPROVED
        case Step.PUBLISH:
            return stage_of(run) is Stage.RELEASED
        case Step.CHECK_DEPLOYMENT:
            # Merged is not deployed: only DataHub says what the table is.
            unmerged = any(each.is_open or each.needs_push for each in run.proposals)
            pending = migration.alters_table and not migration.deployed
            return pending and migration.released is not None and not unmerged
        case Step.GIVE_NOTICE:
            return _is_time_for_notice(run)


def is_cleared(run: ChangeRun) -> bool:
    """Whether the phase is approved, and nothing else stands before its pull requests.

    A direct change needs no approval for that, since the review of its pull request gives it.
    """
    if run.direct:
        return not run.conditions
    must_be_clean = migration_of(run).phase in ALTERS_TABLE
    findings = must_be_clean and run.plan is not None and run.plan.open_findings > 0
    return run.approval is not None and not findings and not run.conditions


def is_released(run: ChangeRun) -> bool:
    """Whether the current plan was checked again after its approval, and still held."""
    if run.direct:
        return run.released_plan is not None
    return run.plan is not None and run.released_plan == run.plan.digest


def is_only_watching(run: ChangeRun) -> bool:
    """Whether the change is analyzed again at every poll, with no release about to act on that."""
    if run.migration is None or run.plan is None:
        return False
    return is_due(run, Step.REANALYZE) and not is_due(run, Step.RELEASE)


def phases_of(changes: Sequence[Change]) -> tuple[Phase, ...]:
    """List the phases that these changes go through."""
    kinds = {change.kind for change in changes}
    if kinds & {"rename", "retype"}:
        return ("pin", "expand", "migrate", "contract")
    return ("migrate", "contract") if "drop" in kinds else ("migrate",)


def migration_with(run: ChangeRun, summary: ChangeAnalysisSummary) -> Migration:
    """The run's migration once it has this analysis. The first analysis begins it."""
    if (migration := run.migration) is None:
        phases = phases_of(run.changes)
        return Migration(outlook=summary, phases=phases, schema_version=run.key.version)
    # An override covers the blocks that its giver saw, and no later ones.
    is_covered = set(summary.causes) <= set(migration.outlook.causes)
    return migration.replace(outlook=summary, lifted=migration.lifted and is_covered)


def with_strategy(
    migration: Migration, choice: StrategyChoice | None, direct: DirectSummary | None
) -> Migration:
    """Take in what an analysis says of the strategy. Only the first one chooses it."""
    migration = migration.replace(choice=migration.choice or choice)
    return migration.replace(direct=direct, phases=("direct",)) if direct else migration


def is_past_analysis(run: ChangeRun) -> bool:
    """Whether a direct change has landed, so that the code no longer shows what it does."""
    shown = run.direct is not None and len(run.direct.unshown) < len(run.direct.tables)
    return shown or (run.direct is not None and endings.has_merged(run))


def is_deployed(phase: Phase, moves: Mapping[str, str | None], schema: SchemaVersion) -> bool:
    """Whether the schema has all the new columns (expand), or none of the old ones (contract)."""
    present = {column.name.casefold() for column in schema.columns}
    if phase == "expand":
        return all(new.casefold() in present for new in moves.values() if new)
    return present.isdisjoint(old.casefold() for old in moves)


def with_phase_finished(run: ChangeRun) -> ChangeRun:
    """Close the phase in hand. The next one starts with no evidence, and no approval yet."""
    migration = migration_of(run)
    finished = FinishedPhase(
        phase=migration.phase,
        plan_digest=run.plan.digest if run.plan else "",
        approvals=run.approvals,
        proposals=tuple(each for each in run.proposals if each.history[0].pull_request),
        evidence=migration.evidence,
        carried_from=run.carried_from,
    )
    migration = migration.replace(standing=standing_after(run))
    migration = migration.replace(
        finished=(*migration.finished, finished), released=None, deployed=False
    )
    run = run.replace(migration=migration, proposals=())
    if migration.is_finished:
        return run
    run = run.replace(migration=migration.replace(evidence=PhaseEvidence()))
    renewed = max(run.updated_at, migration.notice_ends or run.updated_at)
    return run.replace(approval=None, approvals=(), still_needed=(), renewed_at=renewed)


def conflict_reason(rival: str, changes: Iterable[Change]) -> str:
    """Say that another open run is already changing at least one of these columns."""
    which = " or ".join(dict.fromkeys(each.column for each in changes))
    return f"The open run {rival} is already changing {which}. Let it finish, or cancel it."


def blocks_of(run: Run) -> tuple[str, ...]:
    """List the blocks as whole sentences: one may end in a tool's words, with no full stop."""
    blocks = map(str.strip, run.blocks)
    return tuple(each if each.endswith((".", "…", "?", "!")) else f"{each}." for each in blocks)


def blocked(run: ChangeRun) -> Ending | None:
    """End the run if a block stands against it. The text lasts, so it advises no override."""
    if blocks := blocks_of(run):
        refusals = (e.refusal for e in run.verdicts if e.action == "override" and e.refusal)
        refused = [f"An override was refused. {why}" for why in refusals][-1:]
        remedy = f"For what can be done about it now: tidegate show {run.id}"
        return Ending(state=State.BLOCKED, reason=" ".join([*blocks, *refused, remedy]))
    return None


def conclude(run: ChangeRun) -> Ending:
    """Decide how a change run ends, once it has no pull request open."""
    migration = run.migration
    if migration and migration.is_finished and migration.direct:
        state = State.COMPLETED_WITH_ISSUES if migration.direct.late_readers else State.COMPLETED
        return Ending(state=state, reason=_made_directly(run), repaired=True)
    if migration and migration.is_finished:
        phases = [each.phase for each in migration.finished if each.phase != "pin"]
        reason = " ".join([f"The change went through {listed(phases)}.", *early_merge_notes(run)])
        return Ending(state=State.COMPLETED, reason=reason, repaired=True)
    altered = migration is not None and any(e.phase == "expand" for e in migration.finished)
    if migration is None or not (altered or any(each.is_merged for each in run.all_repo_changes)):
        return run.stop or endings.ALL_DECLINED
    stopped = "It was merged." if run.direct else f"It stopped in the {migration.phase} phase."
    if run.direct and run.direct.unshown:
        stopped += f" DataHub has yet to show it in {some_of(run.direct.unshown, _MOST_NAMED)}."
    return Ending(
        state=State.COMPLETED_WITH_ISSUES,
        reason=" ".join([stopped, *endings.issues(run), *early_merge_notes(run)]),
        merged_without_approval=endings.merged_without_approval(run),
    )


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


def evidence_basis(run: EvidenceView) -> str:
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


def evidence_summary_of(run: EvidenceView) -> EvidenceSummary:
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


def _made_directly(run: ChangeRun) -> str:
    tables = run.direct.tables if run.direct else ()
    said = [f"The change was made directly, in {count(len(tables), 'table')}."]
    if run.direct and (late := run.direct.late_readers):
        said += ["A reader that appeared since its plan may be broken.", *late]
        said.append("`tidegate drift` on the table that it reads starts the repair.")
    if skipped := [each.table for each in tables if each.unlabelled]:
        names = some_of(skipped, _MOST_NAMED)
        said.append(f"Off the write allow-list, and so not given their tags and terms: {names}.")
    return " ".join([*said, *early_merge_notes(run)])


def _is_direct_plan_old(run: ChangeRun) -> bool:
    """A new commit may add a table or a boundary, and by the merge there may be a new reader."""
    if run.direct is None:
        return False
    if is_past_analysis(run):
        return run.direct.late_readers is None
    return any(e.latest.broken and e.latest.commit != run.direct.commit for e in run.proposals)


def _is_time_for_notice(run: ChangeRun) -> bool:
    """Once there is a new column to move to, or for a drop as soon as it is approved."""
    migration = migration_of(run)
    if migration.notice_ends or "contract" not in migration.phases:
        return False
    if "expand" in migration.phases:
        return migration.phase == "expand" and migration.deployed
    return is_released(run)
