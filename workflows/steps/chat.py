"""Keeps Slack and Teams current beside the run's main work, which never waits for them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow

from activities.chat import ChatActivities, MessageTask
from tidegate.reports.awaiting import waiting_for
from tidegate.runs.chat import is_card_due, message_facts, needs_people, plan_to_approve
from tidegate.runs.chat_state import ChatState, SlackMessage
from tidegate.runs.state import Run
from workflows.context import RunContext, Stopped
from workflows.steps.once import ensure_one

_LAST_WORD = timedelta(seconds=30)
"""How long a workflow whose run has ended stays open, so that chat can say so."""
_LAST_WORDS = 3


class _Aside(RunContext):
    """For calls whose troubles, doubts and pauses are not the run's."""

    def __init__(self, main: RunContext, place: str) -> None:
        fresh = {"stop": None, "trouble": None, "in_doubt": False, "renewed_at": workflow.now()}
        super().__init__(main.run.replace(**fresh))
        self._main, self._place = main, place

    def show(self) -> None:
        """The run says what keeps it from chat, and goes on."""
        faults = {**self._main.run.chat_faults, self._place: self.run.trouble}
        self._main.update(chat_faults={place: why for place, why in faults.items() if why})
        self._main.show()

    async def try_to_save(self) -> None:
        """Only the run's own context is saved."""


class Chat:
    def __init__(self, context: RunContext, said: ChatState) -> None:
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
        """Waits in rounds, since a worker that dies or is away would use up a single wait."""

        def all_told() -> bool:
            return all(each.done() for each in self._followers)

        for _ in range(_LAST_WORDS if self._followers else 0):
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    all_told, timeout=_LAST_WORD, timeout_summary="for chat to show the end"
                )
            if all_told() or self._context.run.chat_faults:
                return

    async def _follow(self, place: str, tell: Callable[[_Aside, Run], Awaitable[None]]) -> None:
        """Tell the latest state. Those that passed in the meantime are skipped."""
        while True:
            run = self._context.run
            self._context.speaking_in.add(place)
            try:
                await tell(_Aside(self._context, place), run)
            except Stopped:  # the outage has outlasted the run's time limit
                continue
            self._context.speaking_in.discard(place)
            if run.state.is_end:
                return
            await self._until_changed(run)

    async def _until_changed(self, run: Run) -> None:
        await workflow.wait_condition(lambda: self._context.run is not run)

    async def _tell_slack(self, aside: _Aside, run: Run) -> None:
        if self.said.message is None and (needs_people(run) or self.said.in_doubt):
            await self._post(aside, run)
        if (message := self.said.message) is None:
            return
        task = MessageTask(run=run, message=message)
        if (facts := message_facts(run)) != self._in_slack:
            await aside.call(ChatActivities.update_slack_message, task, "Slack")
            self._in_slack = facts
            if self.said.in_doubt:
                await _sweep(aside, run, message)
        if run.reminders_sent > self.said.reminders_in_thread and waiting_for(run):
            await aside.call(ChatActivities.remind_in_slack, task, "Slack")
            self._note(reminders_in_thread=run.reminders_sent)

    async def _post(self, aside: _Aside, run: Run) -> None:
        was_in_doubt = self.said.in_doubt
        self._note(in_doubt=True)  # in case the run continues as new before the answer comes
        find, post = ChatActivities.find_slack_messages, ChatActivities.post_slack_message
        message = await ensure_one(aside, find, post, run, "Slack")
        self._note(message=message, in_doubt=was_in_doubt or aside.run.in_doubt)
        if not self.said.in_doubt:
            self._in_slack = message_facts(run)

    async def _tell_teams(self, aside: _Aside, run: Run) -> None:
        if is_card_due(run, self.said) or (run.state.is_end and self.said.cards):
            await aside.call(ChatActivities.post_teams_card, run, "Teams")
            self._note(
                cards=self.said.cards + 1,
                plan_on_card=None if run.trouble else plan_to_approve(run),
                trouble_on_card=run.trouble,
                reminders_on_card=run.reminders_sent,
            )

    def _note(self, **fields: Any) -> None:
        self.said = self.said.replace(**fields)


async def _sweep(aside: _Aside, run: Run, kept: SlackMessage) -> None:
    for message in await aside.call(ChatActivities.find_slack_messages, run, "Slack"):
        if message != kept:
            task = MessageTask(run=run, message=message)
            await aside.call(ChatActivities.delete_slack_message, task, "Slack")
