"""A run's end: conclude, record the outcome, and close the audit chain."""

from collections.abc import Awaitable, Callable
from contextlib import suppress

from temporalio import workflow

from tidegate.runs.audit import CONCLUDED, LAST_EVENT
from tidegate.runs.endings import CANCELLED, left_in_removed, with_removals_noted
from tidegate.runs.faults import DATAHUB, LAST_LOOK, STORE, with_untidied
from tidegate.runs.keys import document_urn
from tidegate.runs.state import Ending, Run, State
from workflows.context import RunContext
from workflows.errors import Abandoned, GaveUp
from workflows.steps.inbox import Inbox
from workflows.steps.ticket import conclude_ticket


class EndingSteps:
    """The steps by which every kind of run ends, in their order."""

    def __init__(self, context: RunContext[Run], inbox: Inbox) -> None:
        self._context = context
        self._inbox = inbox

    async def begin(self) -> None:
        """Stop judging messages, and start the time limit for the end."""
        context = self._context
        await self._inbox.close()
        context.begin_ending()
        if context.run.stop:
            context.log("stopped", reason=context.run.stop.reason)

    async def conclude(self, conclude: Callable[[], Awaitable[Ending]]) -> Ending:
        """Have the kind tidy up, and say how the run ends even if that is cut short."""
        context, ending = self._context, None
        with context.parts.unless_cancelled(f"{DATAHUB} or {STORE}", "finish tidying up"):
            ending = await conclude()
        ending = ending or context.run.stop or CANCELLED
        # The plan is then older than the closing of the pull requests.
        return ending.replace(repaired=False) if context.run.fault_in(STORE, LAST_LOOK) else ending

    async def record(self, ending: Ending, write_back: Callable[[], Awaitable[bool]]) -> None:
        """Note the ending in the audit chain, then in DataHub, and last on the ticket."""
        context = self._context
        for fault in left_in_removed(context.run, workflow.now()):
            context.parts.leave_untidied(fault)
        ending = with_removals_noted(ending, context.run)
        context.log(CONCLUDED, **self._set_ending(ending).model_dump())
        if context.run.shadow or not (context.run.may_write or context.run.published):
            return
        context.enter(State.RECORDING)
        with suppress(Abandoned):  # the last save says so, if the store is still away
            await context.save()
        with context.parts.unless_cancelled(DATAHUB, "take the tag off and record the outcome"):
            if await write_back():
                context.update(recorded=True)
                context.log("recorded", document=document_urn(context.run.id))
        self._note_untidied(ending)
        await conclude_ticket(context)
        self._note_untidied(ending)

    async def finish(self) -> None:
        """Enter the ending's state, and save the audit chain with its last entry."""
        context = self._context
        assert context.run.ending, "recorded just before"
        if not context.run.state.is_end:
            self._inbox.refuse_the_rest()
            context.update(state=context.run.ending.state, faults=())
            context.log(LAST_EVENT, state=context.run.state)
        with context.parts.unless_cancelled(STORE, "save the audit chain"):
            await context.save()
        context.update(faults=())

    async def give_up(self, reason: str) -> None:
        """Finish a run whose other steps have outlasted `timing.give_up`."""
        context = self._context
        context.log("gave_up", reason=reason)
        # Once DataHub has the outcome, that is how the run ended, whatever is left untidy.
        if not context.run.recorded:
            context.update(ending=Ending(state=State.FAILED, reason=reason))
        with suppress(GaveUp):
            await self.finish()

    def _note_untidied(self, ending: Ending) -> None:
        """Bring the reason up to date, unless it must match the one that DataHub has."""
        if self._context.run.fault_in(DATAHUB):
            self._set_ending(ending)

    def _set_ending(self, ending: Ending) -> Ending:
        """Make this the run's ending, with what could not be tidied so far in its reason."""
        ending = ending.replace(reason=with_untidied(ending.reason, self._context.run.untidied))
        self._context.update(ending=ending)
        return ending
