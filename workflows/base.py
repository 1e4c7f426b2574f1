"""What all kinds of run share: signals, exits, and recording the end."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial, wraps
from typing import Any, Generic, TypeVar, cast

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from activities.outcomes import OutcomeActivities
from activities.runs import RunActivities
from tidegate.kinds import AnyRun, RunRequest
from tidegate.runs.audit import CONCLUDED, LAST_EVENT
from tidegate.runs.chat import ChatState
from tidegate.runs.endings import CANCELLED
from tidegate.runs.faults import DATAHUB, STORE, with_untidied
from tidegate.runs.keys import document_urn
from tidegate.runs.outline import memo_of
from tidegate.runs.state import Ending, RepositoriesView, Run, RunT, State
from workflows.context import GaveUp, RunContext, Stopped
from workflows.patience import Abandoned
from workflows.steps.chat import Chat
from workflows.steps.inbox import Inbox
from workflows.steps.ticket import conclude_ticket
from workflows.steps.waiting import HistoryFull

Process = Callable[[], Awaitable[Ending | None]]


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

    @workflow.query(name="status")
    def status(self) -> AnyRun:
        return self.context.run

    @abstractmethod
    async def conclude(self) -> Ending:
        """Withdraw whatever is still open, and say how the run ends."""

    async def write_back(self) -> bool:
        """Leave the outcome in DataHub. Returns False if the run ends without that."""
        await self.context.call(OutcomeActivities.record_outcome, self.context.run)
        return True

    async def begin_publishing(self) -> None:
        """Check the tokens, and note that from here on the run's end has things to tidy up."""
        context = self.context
        await context.call(RunActivities.check_services, RepositoriesView.of(context.run))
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
        return self.context.run

    async def _lifecycle(self, process: Process) -> None:
        context = self.context
        if context.run.chain.length == 0:
            await self.begin()
        context.show()
        self.inbox.open()
        self._chat.open()
        ending = None
        with suppress(Stopped):
            ending = await process()
        await self.inbox.close()
        context.begin_ending()
        if context.run.stop:
            context.log("stopped", reason=context.run.stop.reason)
        await self._record(ending or await self._conclude())
        await self._end()
        context.show()
        await self._chat.close()

    async def begin(self) -> None:
        """Fix the policy in history, and note the start in the audit chain."""
        context, request = self.context, self._request
        policy = await workflow.execute_local_activity_method(
            RunActivities.read_policy, start_to_close_timeout=timedelta(seconds=10)
        )
        context.update(policy=policy)
        context.log(
            "started",
            dataset=request.dataset_urn,
            changes=request.changes,
            schema_version=request.key.version,
            requested_by=request.requested_by,
            shadow=context.run.shadow,
        )

    async def _conclude(self) -> Ending:
        with self.context.unless_cancelled(DATAHUB, "withdraw what the run had announced"):
            return await self.conclude()
        return self.context.run.stop or CANCELLED

    async def _record(self, ending: Ending) -> None:
        context = self.context
        ending = ending.replace(reason=with_untidied(ending.reason, context.run.untidied))
        context.update(ending=ending)
        context.log(CONCLUDED, **ending.model_dump())
        if context.run.shadow or not context.run.may_write:
            return
        context.enter(State.RECORDING)
        with suppress(Abandoned):  # the last save says so, if the store is still away
            await context.save()
        with context.unless_cancelled(DATAHUB, "record the outcome"):
            if await self.write_back():
                context.update(recorded=True)
                context.log("recorded", document=document_urn(context.run.id))
        await conclude_ticket(context)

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
        if context.run.state == State.FAILED:
            raise ApplicationError(reason, non_retryable=True)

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
