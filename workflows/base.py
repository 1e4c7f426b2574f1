"""What all kinds of run share: their signals, and the order of their life."""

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
from tidegate.runs.chat import ChatState
from tidegate.runs.outline import memo_of
from tidegate.runs.state import Ending, Run, RunHeader, RunT, State
from workflows.context import RunContext
from workflows.errors import GaveUp, HistoryFull, Stopped
from workflows.steps import planning, restart
from workflows.steps.chat import Chat
from workflows.steps.ending import EndingSteps
from workflows.steps.inbox import Inbox
from workflows.steps.restart import Process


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
        self._ending = EndingSteps(self.context, self.inbox)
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

    @workflow.signal(name="attest")
    def attest(self, *sent: object) -> None:
        """Vouch for a consumer of a change that no test can reach."""
        self.inbox.receive("attest", sent)

    @workflow.signal(name="wake")
    def wake(self, *_sent: object) -> None:
        """Poll now. State always comes from the services, never from this signal."""
        self.context.wake()

    @workflow.signal(name="retry")
    def retry(self, *_sent: object) -> None:
        """Replan. The policy comes from the worker's configuration, never from this signal."""
        self.context.is_retry_asked = True
        self.context.wake()

    @workflow.query(name="status")
    def status(self) -> AnyRun:
        """The run's whole state."""
        return self.context.run

    async def begin(self) -> None:
        """Fix the policy in history, and note the start in the audit chain."""
        context, request = self.context, self._request
        context.update(policy=await planning.read_policy())
        context.log(
            "started",
            dataset=request.dataset_urn,
            changes=request.changes,
            schema_version=request.key.version,
            requested_by=request.requested_by,
            shadow=context.run.shadow,
        )

    @abstractmethod
    async def conclude(self) -> Ending:
        """Withdraw whatever is still open, and say how the run ends."""

    async def read_again(self, lost: Collection[str]) -> None:
        """Read again all that the plan is made from. The store lacks what is at `lost`."""
        await planning.observe(self.context)
        await restart.analyze_again(self.context, lost)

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
            await self._ending.give_up(f"Gave up on tidying and recording: {trouble}")
            await self._show_end()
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
            ending = await restart.run_with_restarts(context, process, self.read_again)
        await self._ending.begin()
        ending = ending or await self._ending.conclude(self.conclude)
        await self._ending.record(ending, self.write_back)
        await self._ending.finish()
        await self._show_end()

    async def _show_end(self) -> None:
        self.context.show()
        await self._chat.close()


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
