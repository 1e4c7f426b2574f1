"""A change run's phases: which it has, when one is over, and how the run ends."""

from collections.abc import Iterable, Mapping, Sequence

from tidegate.catalog.model import SchemaVersion
from tidegate.change import gate
from tidegate.change.evidence.state import PhaseEvidence
from tidegate.change.model import ChangeAnalysisSummary, FinishedPhase, Migration
from tidegate.change.reanalysis import with_outlook
from tidegate.change.run import ChangeRun, migration_of
from tidegate.core.changes import Change, Phase
from tidegate.core.wording import listed
from tidegate.runs import endings
from tidegate.runs.state import Ending, State


def phases_of(changes: Sequence[Change]) -> tuple[Phase, ...]:
    kinds = {change.kind for change in changes}
    if kinds & {"rename", "retype"}:
        return ("pin", "expand", "migrate", "contract")
    return ("migrate", "contract") if "drop" in kinds else ("migrate",)


def migration_with(run: ChangeRun, summary: ChangeAnalysisSummary) -> Migration:
    """The run's migration once it has this analysis. The first analysis begins it."""
    if run.migration:
        return with_outlook(run.migration, summary)
    return Migration(outlook=summary, phases=phases_of(run.changes), schema_version=run.key.version)


def is_deployed(phase: Phase, moves: Mapping[str, str | None], schema: SchemaVersion) -> bool:
    """Whether the schema has all the new columns (expand), or none of the old ones (contract)."""
    present = {column.name.casefold() for column in schema.columns}
    if phase == "expand":
        return all(new.casefold() in present for new in moves.values() if new)
    return present.isdisjoint(old.casefold() for old in moves)


def with_phase_finished(run: ChangeRun) -> ChangeRun:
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


def blocks_of(run: ChangeRun) -> tuple[str, ...]:
    """As whole sentences: one may end in a tool's own words, which have no full stop."""
    blocks = map(str.strip, run.blocks)
    return tuple(each if each.endswith((".", "…", "?", "!")) else f"{each}." for each in blocks)


def blocked(run: ChangeRun) -> Ending | None:
    if blocks := blocks_of(run):
        remedy = f"Mend that and start again, or: tidegate override {run.id} --reason WHY"
        return Ending(state=State.BLOCKED, reason=" ".join([*blocks, remedy]))
    return None


def conclude(run: ChangeRun) -> Ending:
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
