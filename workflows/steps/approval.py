"""Judges people's messages beside the run's main work, so that a verdict comes at once."""

import asyncio
from collections.abc import Sequence

from temporalio import workflow

from activities.runs import AuthorizationRequest, RunActivities
from tidegate.runs.approval import already_judged, judge, read_message
from tidegate.runs.messages import Action, Authorization, Message
from workflows.context import RunContext, Stopped


class Inbox:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._messages: list[tuple[Action, Message]] = []
        self._closed = False
        self._judging: asyncio.Task[None] | None = None

    @property
    def is_empty(self) -> bool:
        return not self._messages

    def receive(self, action: Action, sent: Sequence[object]) -> None:
        self._messages.append((action, read_message(sent)))

    def receive_proved(self, action: Action, message: Message) -> None:
        """For what the run has learnt from a forge or Jira itself. No signal comes this way."""
        self._messages.append((action, message))

    def open(self) -> None:
        self._judging = asyncio.create_task(self._judge_all())

    async def until_judged(self) -> None:
        await workflow.wait_condition(lambda: self.is_empty or self._context.run.stop is not None)

    async def close(self) -> None:
        """Finish the message in hand. Those that come later are refused."""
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
                lambda: self._closed or bool(self._messages and context.run.plan)
            )
            if self._closed:
                return
            action, message = self._messages[0]
            hearing = AuthorizationRequest(run=context.run, action=action, message=message)
            try:
                standing = await context.call(
                    RunActivities.check_standing, hearing, hearing.message.principal
                )
            except Stopped:
                return
            self._decide(standing)

    def _decide(self, standing: Authorization) -> None:
        context = self._context
        action, message = self._messages.pop(0)
        if already_judged(context.run, message):
            return
        context.run, verdict = judge(context.run, action, message, standing, workflow.now())
        taken = "received" if action == "evidence" else "accepted"  # it has yet to be weighed
        context.log(
            f"{action}_{taken if verdict.accepted else 'refused'}",
            **verdict.message.model_dump(exclude={"id"}),
            refusal=verdict.refusal,
        )
        context.show()
        context.wake()
