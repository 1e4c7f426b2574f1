"""What all kinds of run share: signals, exits, and recording the end."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from functools import partial, wraps
from typing import Any, Generic, TypeVar, cast

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from activities.outcomes import OutcomeActivities
from activities.runs import RunActivities
from tidegate.kinds import AnyRun, RunRequest
from tidegate.runs.audit import CONCLUDED, LAST_EVENT
from tidegate.runs.chat import ChatState
from tidegate.runs.endings import CANCELLED, with_removals_noted
from tidegate.runs.faults import DATAHUB, JIRA, LAST_LOOK, STORE, with_untidied
from tidegate.runs.keys import document_urn
from tidegate.runs.outline import memo_of
from tidegate.runs.state import Ending, Run, RunHeader, RunT, State
from workflows.context import GaveUp, RunContext, StartOver, Stopped
from workflows.patience import Abandoned
from workflows.steps import afresh, planning
from workflows.steps.chat import Chat
from workflows.steps.inbox import Inbox
from workflows.steps.ticket import conclude_ticket
from workflows.steps.waiting import HistoryFull, describe_everywhere

Process = Callable[[], Awaitable[Ending | None]]
_MOST_REBUILDS = 4
_BEYOND_REBUILDING = Ending(
    state=State.FAILED,
    reason="The store lacks this run's data, and the run could not work it out again. "
    "Give all workers the same store, and start the next attempt with `tidegate retry RUN`.",
)


class BaseRunWorkflow(ABC, Generic[RunT]):
    """The life of every run: `begin`, then its kind's `run` and `conclude`, then `write_back`."""

    @workflow.init
    def __init__(self, request: RunRequest) -> None:
        carried = request.carried if workflow.info().continued_run_id else None
        self._request = request
        run = carried or request.new_run(workflow.info().workflow_start_time)
        self.context = RunContext(cast(RunT, run))  # the key's kind names the workflow too
        self.context.carried_interval = request.poll_interval if carried else None
        self.inbox = Inbox(self.context)
        self._chat = Chat(self.context, request.said_in_chat if carried else ChatState())

    # Signals take whatever is sent: a call that did not fit would fail every workflow task.
    @workflow.signal(name="approve")
    def approve(self, *sent: object) -> None:
        """Agree to the plan that the message names."""
        self.inbox.receive("approve", sent)

    @workflow.signal(name="reject")
    def reject(self, *sent: object) -> None:
        """End the run, and close its pull requests."""
        self.inbox.receive("reject", sent)

    @workflow.signal(name="waive")
    def waive(self, *sent: object) -> None:
        """Accept a finding as it is."""
        self.inbox.receive("waive", sent)

    @workflow.signal(name="override")
    def override(self, *sent: object) -> None:
        """Lift a change's block, or stand in for its missing approvals."""
        self.inbox.receive("override", sent)

    @workflow.signal(name="wake")
    def wake(self, *_sent: object) -> None:
        """Poll now. State always comes from the services, never from this signal."""
        self.context.wake()

    @workflow.signal(name="retry")
    def retry(self, *_sent: object) -> None:
        """Plan afresh. The policy comes from the worker's configuration, never from this signal."""
        self.context.is_retry_asked = True
        self.context.wake()

    @workflow.query(name="status")
    def status(self) -> AnyRun:
        return self.context.run

    @abstractmethod
    async def conclude(self) -> Ending:
        """Withdraw whatever is still open, and say how the run ends."""

    async def read_again(self, lost: Collection[str]) -> None:
        """Read again all that the plan is made from. The store lacks what is at `lost`."""
        await planning.observe(self.context)
        await afresh.analyze_again(self.context, lost)

    async def write_back(self) -> bool:
        """Leave the outcome in DataHub. Returns False if the run ends without that."""
        await self.context.call(OutcomeActivities.record_outcome, self.context.run)
        return True

    async def begin_publishing(self) -> None:
        """Check that the run may write, and note that from here on its end must tidy up."""
        context = self.context
        await context.call(RunActivities.check_may_write, RunHeader.of(context.run))
        context.check_stop()
        context.update(published=True)
        context.enter(State.PUBLISHING)

    async def run_to_end(self, process: Process) -> RunT:
        """Take the run through its life, continuing as new whenever its history is full."""
        # Cancellation only sets a flag, so that it never lands in the middle of a write.
        lifecycle = asyncio.create_task(self._lifecycle(process))
        try:
            try:
                await asyncio.shield(lifecycle)
            except asyncio.CancelledError:
                self.context.cancel()
                await lifecycle
        except HistoryFull as full:
            run = self.context.run
            request = self._request.replace(
                carried=run, said_in_chat=self._chat.said, poll_interval=full.poll_interval
            )
            # Left out, the memo would be the one from the very start until a worker next ran.
            workflow.continue_as_new(request, memo=memo_of(run))
        except GaveUp as trouble:
            await self._give_up(f"Gave up on tidying and recording: {trouble}")
        run = self.context.run
        if run.ending and run.state == State.FAILED:
            raise ApplicationError(run.ending.reason, non_retryable=True)
        return run

    async def _lifecycle(self, process: Process) -> None:
        context = self.context
        if context.run.chain.length == 0:
            await self.begin()
        context.show()
        self.inbox.open()
        self._chat.open()
        ending = None
        with suppress(Stopped):
            ending = await self._see_through(process)
        await self.inbox.close()
        context.begin_ending()
        if context.run.stop:
            context.log("stopped", reason=context.run.stop.reason)
        await self._record(ending or await self._conclude())
        await self._end()
        context.show()
        await self._chat.close()

    async def _see_through(self, process: Process) -> Ending | None:
        """Run the process, and again from its top whenever the run has had to plan afresh."""
        context, rebuilds = self.context, 0
        with suppress(StartOver):
            return await process()
        while True:
            rebuilds += context.has_lost_data
            if rebuilds > _MOST_REBUILDS:
                context.stop(_BEYOND_REBUILDING)
            context.check_stop()
            with suppress(StartOver):
                await self._plan_afresh()
                return await process()

    async def _plan_afresh(self) -> None:
        context = self.context
        if is_retry := context.is_retry_asked:
            context.is_retry_asked, context.needs_new_history = False, True
            context.run = context.run.with_policy(await afresh.read_policy())
            context.log("retried")
            if not context.run.policy.tickets:
                context.clear_faults(JIRA)
        context.enter(State.PLANNING)
        try:
            lost = await afresh.find_lost_data(context)
            await self.read_again(lost)
            await afresh.renew_lost_baseline(context, lost)
            await planning.replan(context)
        finally:
            context.update(retries=context.run.retries + is_retry)
        context.has_lost_data = False
        await describe_everywhere(context)
        context.wake()

    async def begin(self) -> None:
        """Fix the policy in history, and note the start in the audit chain."""
        context, request = self.context, self._request
        context.update(policy=await afresh.read_policy())
        context.log(
            "started",
            dataset=request.dataset_urn,
            changes=request.changes,
            schema_version=request.key.version,
            requested_by=request.requested_by,
            shadow=context.run.shadow,
        )

    async def _conclude(self) -> Ending:
        context, ending = self.context, None
        with context.unless_cancelled(f"{DATAHUB} or {STORE}", "finish tidying up"):
            ending = await self.conclude()
        ending = ending or context.run.stop or CANCELLED
        # The plan is then older than the closing of the pull requests.
        return ending.replace(repaired=False) if context.run.fault_in(STORE, LAST_LOOK) else ending

    async def _record(self, ending: Ending) -> None:
        context = self.context
        ending = with_removals_noted(ending, context.run)
        context.log(CONCLUDED, **self._with_untidied(ending).model_dump())
        if context.run.shadow or not (context.run.may_write or context.run.published):
            return
        context.enter(State.RECORDING)
        with suppress(Abandoned):  # the last save says so, if the store is still away
            await context.save()
        with context.unless_cancelled(DATAHUB, "take the tag off and record the outcome"):
            if await self.write_back():
                context.update(recorded=True)
                context.log("recorded", document=document_urn(context.run.id))
        if context.run.fault_in(DATAHUB):
            self._with_untidied(ending)
        await conclude_ticket(context)

    def _with_untidied(self, ending: Ending) -> Ending:
        """Make this the run's ending, with what could not be tidied so far in its reason."""
        ending = ending.replace(reason=with_untidied(ending.reason, self.context.run.untidied))
        self.context.update(ending=ending)
        return ending

    async def _give_up(self, reason: str) -> None:
        context = self.context
        context.log("gave_up", reason=reason)
        # Once DataHub has the outcome, that is how the run ended, whatever is left untidy.
        if not context.run.recorded:
            context.update(ending=Ending(state=State.FAILED, reason=reason))
        with suppress(GaveUp):
            await self._end()
        context.show()
        await self._chat.close()

    async def _end(self) -> None:
        context = self.context
        assert context.run.ending, "recorded just before"
        if not context.run.state.is_end:
            self.inbox.refuse_the_rest()
            context.update(state=context.run.ending.state, faults=())
            context.log(LAST_EVENT, state=context.run.state)
        with context.unless_cancelled(STORE, "save the audit chain"):
            await context.save()
        context.update(faults=())


W = TypeVar("W", bound=BaseRunWorkflow[Any])


def with_lifecycle(
    run: Callable[[W, RunRequest], Awaitable[Ending | None]],
) -> Callable[[W, RunRequest], Awaitable[Run]]:
    """Put `begin` before a kind's `run`, and `conclude` and `write_back` after it.

    `run` returns an ending only if a rule cuts it short. A rejection, an expiry or a cancellation
    raises `Stopped` out of it, and the run concludes all the same. After continue-as-new it starts
    again from the top, with the state so far, so it must skip what that shows as done.
    """

    # Its annotations are left out, since Temporal decodes the result by ours.
    @wraps(run, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    async def whole_run(self: W, request: RunRequest) -> AnyRun:
        ended: Run = await self.run_to_end(partial(run, self, request))
        return ended

    return whole_run
