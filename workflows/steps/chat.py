"""Keeps Slack and Teams current beside the run's main work, which never waits for them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow

from activities.chat import ChatActivities, MessageRemoval, MessageTask
from tidegate.runs.chat import (
    ChatState,
    SlackMessage,
    is_card_due,
    message_facts,
    needs_people,
    plan_to_approve,
)
from tidegate.runs.state import Run, RunHeader
from workflows.context import RunContext
from workflows.errors import Stopped
from workflows.steps.create_once import create_once

_CLOSING_WAIT = timedelta(seconds=30)
"""How long a workflow whose run has ended stays open, so that chat can say so."""
_CLOSING_ROUNDS = 3


class _ChatContext(RunContext[Run]):
    """A context of its own for calls to chat, whose faults and pauses are not the run's."""

    def __init__(self, main: RunContext[Run], place: str) -> None:
        fresh = main.run.replace(stop=None, trouble=None, in_doubt=False, renewed_at=workflow.now())
        super().__init__(fresh)
        self._main, self._place = main, place

    def show(self) -> None:
        """Note in the run what keeps it from this chat. The run itself goes on."""
        faults = {**self._main.run.chat_faults, self._place: self.run.trouble}
        self._main.update(chat_faults={place: why for place, why in faults.items() if why})
        self._main.show()

    async def try_to_save(self) -> None:
        """Do nothing: only the run's own context is saved."""


class Chat:
    """Follows a run, and tells each configured chat of its latest state."""

    def __init__(self, context: RunContext[Run], said: ChatState) -> None:
        self.said = said
        self._context = context
        self._followers: list[asyncio.Task[None]] = []
        self._in_slack: object = None
        # One carried over a continue-as-new has no call left to end it. If it lasts, it comes back.
        context.update(chat_faults={})

    def open(self) -> None:
        policy = self._context.run.policy
        if policy.slack:
            self._followers.append(asyncio.create_task(self._follow("Slack", self._tell_slack)))
        if policy.teams:
            self._followers.append(asyncio.create_task(self._follow("Teams", self._tell_teams)))

    async def close(self) -> None:
        """Give chat a little time to show the end.

        It waits in rounds, since a worker that dies or is away would use up a single wait.
        """

        def all_told() -> bool:
            return all(each.done() for each in self._followers)

        for _ in range(_CLOSING_ROUNDS if self._followers else 0):
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    all_told, timeout=_CLOSING_WAIT, timeout_summary="for chat to show the end"
                )
            if all_told() or self._context.run.chat_faults:
                return

    async def _follow(
        self, place: str, tell: Callable[[_ChatContext, Run], Awaitable[None]]
    ) -> None:
        """Tell the latest state. Those that passed in the meantime are skipped."""
        while True:
            run = self._context.run
            self._context.posting_in.add(place)
            try:
                await tell(_ChatContext(self._context, place), run)
            except Stopped:  # the outage has outlasted the run's time limit
                continue
            self._context.posting_in.discard(place)
            if run.state.is_end:
                return
            await self._until_changed(run)

    async def _until_changed(self, run: Run) -> None:
        await workflow.wait_condition(lambda: self._context.run is not run)

    async def _tell_slack(self, context: _ChatContext, run: Run) -> None:
        if self.said.message is None and (needs_people(run) or self.said.in_doubt):
            await self._post(context, run)
        if (message := self.said.message) is None:
            return
        task = MessageTask(run=run, message=message)
        if (facts := message_facts(run)) != self._in_slack:
            await context.call(ChatActivities.update_slack_message, task, about="Slack")
            self._in_slack = facts
            if self.said.in_doubt:
                await _delete_duplicates(context, run, message)
        if run.announced != self.said.doubts_in_slack and run.waiting_for:
            await context.call(ChatActivities.ask_in_slack, task, about="Slack")
            self.said = self.said.replace(doubts_in_slack=run.announced)
        if run.reminders_sent > self.said.reminders_in_thread and run.waiting_for:
            await context.call(ChatActivities.remind_in_slack, task, about="Slack")
            self.said = self.said.replace(reminders_in_thread=run.reminders_sent)

    async def _post(self, context: _ChatContext, run: Run) -> None:
        was_in_doubt = self.said.in_doubt
        # The run may continue as new before the answer comes.
        self.said = self.said.replace(in_doubt=True)
        message = await create_once(
            context,
            find=(ChatActivities.find_slack_messages, RunHeader.of(run)),
            create=(ChatActivities.post_slack_message, run),
            about="Slack",
        )
        self.said = self.said.replace(
            message=message,
            in_doubt=was_in_doubt or context.run.in_doubt,
            doubts_in_slack=run.announced,
        )
        if not self.said.in_doubt:
            self._in_slack = message_facts(run)

    async def _tell_teams(self, context: _ChatContext, run: Run) -> None:
        if is_card_due(run, self.said) or (run.state.is_end and self.said.cards):
            await context.call(ChatActivities.post_teams_card, run, about="Teams")
            self.said = self.said.replace(
                cards=self.said.cards + 1,
                plan_on_card=None if run.trouble else plan_to_approve(run),
                trouble_on_card=run.trouble,
                reminders_on_card=run.reminders_sent,
                doubts_on_card=run.announced,
            )


async def _delete_duplicates(context: _ChatContext, run: Run, kept: SlackMessage) -> None:
    header = RunHeader.of(run)
    for message in await context.call(ChatActivities.find_slack_messages, header, about="Slack"):
        if message != kept:
            task = MessageRemoval(run=header, message=message)
            await context.call(ChatActivities.delete_slack_message, task, about="Slack")
