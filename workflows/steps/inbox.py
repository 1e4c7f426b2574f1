"""Judges people's messages beside the run's main work, so that a verdict comes at once."""

import asyncio
from collections.abc import Sequence

from temporalio import workflow

from activities.approvals import (
    ApprovalActivities,
    ApprovalSources,
    AuthorizationRequest,
    Requester,
)
from tidegate.runs.approval import approval_request_of, find_judged, judge_message, read_message
from tidegate.runs.external_approvals import revocable_approvals, without_approval
from tidegate.runs.faults import FOLLOW, JIRA
from tidegate.runs.messages import Action, Authorization, ExternalApproval, Message
from tidegate.runs.state import Ending, Run, State
from workflows.context import RunContext
from workflows.errors import Restart, Stopped


class Inbox:
    """The messages that people sent to a run, judged one at a time and in order."""

    def __init__(self, context: RunContext[Run]) -> None:
        self._context = context
        self._messages: list[tuple[Action, Message]] = []
        self._closed = False
        self._judging: asyncio.Task[None] | None = None

    @property
    def is_empty(self) -> bool:
        return not self._messages

    def receive(self, action: Action, sent: Sequence[object]) -> None:
        """Queue a signal's arguments as a message."""
        self._messages.append((action, read_message(sent)))

    async def refuse_unproved_requester(self) -> Ending | None:
        """End the run unless its requester is proved, who could otherwise approve it after all."""
        run = self._context.run
        if run.policy.accept_claims or run.shadow:
            return None
        requester = Requester(key=run.key, urn=run.requested_by or "")
        refusal = await self._context.call(ApprovalActivities.check_requester, requester)
        return Ending(state=State.BLOCKED, reason=refusal) if refusal else None

    def note_plan_shown(self) -> None:
        """Note that the pull requests and the ticket now describe the current plan."""
        self._context.update(question=approval_request_of(self._context.run, workflow.now()))

    async def collect_external_approvals(self) -> None:
        """Take reviews, merges and ticket transitions as messages, so that nobody is asked twice.

        They are judged at once, before the plan that they were given to can change.
        """
        run, question = self._context.run, self._context.run.question
        revocable = revocable_approvals(run)
        if not (question and (run.awaits_approval or revocable)):
            return
        repos = tuple(
            each
            for each in run.proposals
            if each.repository in question.heads
            and not each.is_closed
            and not run.fault_in(each.repository, FOLLOW)
        )
        ticket = None if run.fault_in(JIRA, FOLLOW) else run.ticket
        if not (repos or ticket):
            return
        sources = ApprovalSources(
            question=question,
            proposals=repos,
            ticket=ticket,
            revocable=revocable,
            is_approved=not run.awaits_approval,
        )
        if answers := await self._context.call(
            ApprovalActivities.collect_external_approvals, sources
        ):
            heard = (
                *question.heard,
                *(answer.message.id for answer in answers if not answer.withdrawn),
            )
            self._context.update(question=question.replace(heard=heard))
            for answer in answers:
                self._take(answer)
            await self.until_judged()
            self._context.check_stop()

    def open(self) -> None:
        """Start judging. Messages wait until the run has a plan."""
        self._judging = asyncio.create_task(self._judge_all())

    async def until_judged(self) -> None:
        """Wait until every message has been judged, or the run is told to stop."""
        context = self._context
        await workflow.wait_condition(
            lambda: self.is_empty or context.run.stop is not None or context.has_lost_data
        )

    async def close(self) -> None:
        """Finish the message that is being judged. Those that come later are refused."""
        self._closed = True
        if self._judging:
            await self._judging

    def refuse_the_rest(self) -> None:
        while self._messages:
            self._decide(Authorization(refusal="The run is already ending."))

    async def _judge_all(self) -> None:
        context = self._context
        while True:
            await workflow.wait_condition(
                lambda: (
                    self._closed
                    or bool(self._messages and context.run.plan and not context.has_lost_data)
                )
            )
            if self._closed:
                return
            action, message = self._messages[0]
            request = AuthorizationRequest(run=context.run, action=action, message=message)
            try:
                authorization = await context.call(
                    ApprovalActivities.authorize, request, about=message.principal
                )
            except Stopped:
                return
            except Restart:  # the message waits until the run has made its plan again
                continue
            self._decide(authorization)

    def _take(self, answer: ExternalApproval) -> None:
        context, message = self._context, answer.message
        if answer.withdrawn:
            context.run = without_approval(context.run, message)
            context.log("approval_voided", principal=message.principal, digest=message.plan_digest)
            context.show()
        elif answer.refusal:
            self._record(answer.action, message, Authorization(refusal=answer.refusal))
        else:
            self._messages.append((answer.action, message))

    def _decide(self, authorization: Authorization) -> None:
        self._record(*self._messages.pop(0), authorization)

    def _record(self, action: Action, message: Message, authorization: Authorization) -> None:
        context = self._context
        if message.id and find_judged(context.run, message):
            return
        context.run, verdict = judge_message(
            context.run, action, message, authorization, workflow.now()
        )
        taken = "received" if action == "evidence" else "accepted"  # its reports are judged later
        context.log(
            f"{action}_{taken if verdict.accepted else 'refused'}",
            **verdict.message.model_dump(exclude={"id"}),
            refusal=verdict.refusal,
        )
        context.show()
        context.wake()
