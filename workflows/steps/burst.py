"""The steps that a burst takes for all its tables at once, each in one activity."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import cast

from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from activities.bursts import BurstActivities, Tables
from tidegate.drift import burst, rules
from tidegate.drift.burst import BurstRun
from tidegate.kinds import RunRequest
from tidegate.runs.outline import memo_of
from tidegate.runs.state import Ending, Run, State
from workflows.context import RunContext
from workflows.retries import LONG

_NONE_LEFT = Ending(state=State.CANCELLED, reason="Each of its tables has a run of its own.")


def of(context: RunContext[Run]) -> RunContext[BurstRun] | None:
    """The context, if its run is a burst."""
    return cast(RunContext[BurstRun], context) if isinstance(context.run, BurstRun) else None


async def observe(context: RunContext[BurstRun]) -> None:
    """Read each open table and all that is downstream. Its changes become today's."""
    before = {each.id: each for each in context.run.open_tables}
    read = await context.call(BurstActivities.observe_tables, _open_tables(context), LONG)
    tables = []
    for table in context.run.tables:
        if found := read.seen.get(table.id):
            now = rules.with_observation(table, found, heard=len(before[table.id].told))
            noted = rules.with_mistakes_noted(before[table.id], context.run.run_of(now))
            tables.append(now.replace(misled_by=noted.misled_by, misled_to=noted.misled_to))
    context.run = context.run.with_tables(tables)
    context.log("observed", surveys={each.dataset.urn: each.survey for each in tables})
    if context.run.published:
        blocked = {e: Ending(state=State.BLOCKED, reason=why) for e, why in read.impossible.items()}
        await record(context, blocked)
    # Without its progress, a table's edits are taken out, or it is given a run of its own.
    unread = (each for each in context.run.tables if each.id in read.impossible)
    context.run = context.run.with_tables(each.replace(progress=None) for each in unread)


async def refresh_lineage(context: RunContext[BurstRun]) -> None:
    """Walk each open table's lineage again."""
    surveys = await context.call(BurstActivities.refresh_lineages, _open_tables(context), LONG)
    context.run = context.run.with_tables(
        each.replace(survey=surveys[each.id]) for each in context.run.tables if each.id in surveys
    )


async def has_moved(context: RunContext[BurstRun]) -> bool:
    """Whether DataHub shows another schema for any open table, or flags have come since."""
    moved = await context.call(BurstActivities.has_any_moved, _open_tables(context), LONG)
    return moved or any(each.told for each in context.run.tables if not each.ending)


async def part_with_others(
    context: RunContext[BurstRun], requests: Iterable[RunRequest]
) -> Ending | None:
    """Claim the tables. One that is unread, in doubt or off the allow-list gets its own run.

    So does one whose earlier run is just ending. An open run keeps its table.
    """
    tables = context.run.tables
    alone = {e.id for e in tables if not e.progress or rules.blocked_before_planning(e)}
    claimed = _open_tables(context, without=alone)
    rivals = await context.call(BurstActivities.claim_tables, claimed, LONG)
    alone.update(run_id for run_id, rival in rivals.items() if not rival.has_taken_over)
    if left := sorted({*alone, *rivals}):
        context.run = context.run.with_tables((), without=left)
        own_runs = (each if each in alone else rivals[each].run_id for each in left)
        context.run = context.run.replace(set_aside=(*context.run.set_aside, *own_runs))
        context.log("tables_left", runs=left)
    # Only now, or such a run would find its table here, and hand it back.
    for request in requests:
        if request.key.run_id(request.attempt) in alone:
            await _start_alone(request)
    return None if context.run.tables else _NONE_LEFT


def note_published(context: RunContext[BurstRun]) -> None:
    """Note which tables will have a tag and an incident to tidy up."""
    context.run = burst.with_published(context.run)


async def flag(context: RunContext[BurstRun]) -> None:
    """Give each table that needs people its tag and its incident."""
    tables = tuple(each for each in context.run.open_tables if each.published)
    await context.call(BurstActivities.flag_tables, Tables(runs=tables), LONG)
    context.log("flagged", incidents=[each.key.incident_urn for each in tables])


async def flag_latecomers(context: RunContext[BurstRun]) -> None:
    """Flag the tables that have come to need people since the burst was published."""
    if any(rules.needs_people(each) and not each.published for each in context.run.open_tables):
        note_published(context)
        await flag(context)


async def record(context: RunContext[BurstRun], endings: Mapping[str, Ending]) -> None:
    """Write these tables' outcomes to DataHub, each as its own run would."""
    if not endings:
        return
    ended = tuple(
        e.replace(ending=endings[e.id]) for e in context.run.open_tables if e.id in endings
    )
    outcomes = Tables(runs=ended, burst_chain=context.run.chain)
    await context.call(BurstActivities.record_tables, outcomes, LONG)
    context.run = context.run.with_endings(endings)
    context.log("tables_recorded", states={each: endings[each].state for each in endings})


def _open_tables(context: RunContext[BurstRun], without: Iterable[str] = ()) -> Tables:
    """Without their shares of the burst's work, which reading from DataHub does not need."""
    run, left_out = context.run, set(without)
    own = (each for each in run.tables if not each.ending and each.id not in left_out)
    return Tables(runs=tuple(each.replace(policy=run.policy) for each in own))


async def _start_alone(request: RunRequest) -> None:
    with suppress(WorkflowAlreadyStartedError):
        await workflow.start_child_workflow(
            request.key.kind,
            request,
            id=request.key.run_id(request.attempt),
            memo=memo_of(request.new_run(workflow.now())),
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
        )
