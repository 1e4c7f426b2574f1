"""What a click on Approve or Reject does, however it arrived."""

import asyncio
from datetime import UTC, datetime
from typing import Literal

import structlog
from pydantic import BaseModel, Field, Json, ValidationError
from temporalio.service import RPCError

from starter.client.signals import tell_as_verified
from starter.service.backend import Backend
from tidegate.clients.chat.slack import SlackClient
from tidegate.clients.datahub.identities import identify
from tidegate.core.errors import TidegateError
from tidegate.reports.chat import replies
from tidegate.reports.chat.slack import note
from tidegate.runs.approval import verdict_on
from tidegate.runs.chat import click_id
from tidegate.runs.chat_state import ButtonValue
from tidegate.runs.messages import Message

_ACKNOWLEDGE_SECONDS = 1.5
"""Slack allows three, the network included."""
_WORK_SECONDS = 45.0

log = structlog.get_logger()


class _Named(BaseModel):
    id: str = Field(pattern=r"^[A-Z0-9]{1,32}$")


class _Button(BaseModel):
    action_id: Literal["approve", "reject"]
    value: Json[ButtonValue]
    action_ts: float = Field(ge=0, lt=2**33)


class _Click(BaseModel):
    type: Literal["block_actions"]
    user: _Named
    channel: _Named
    actions: tuple[_Button]


class Clicks:
    def __init__(self, backend: Backend) -> None:
        assert backend.settings.slack, "only offered with [slack]"
        self.settings = backend.settings.slack
        self.slack = SlackClient(self.settings, backend.http)
        self._backend = backend
        self._under_way: set[asyncio.Task[None]] = set()

    def begin(self, payload: object) -> asyncio.Task[None]:
        """Takes only what is known to come from Slack."""
        task = asyncio.create_task(self._answer(payload))
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)
        return task

    async def until_due(self, task: asyncio.Task[None]) -> None:
        """Slack never sends a click again, so it is acknowledged late: when done, or when due."""
        await asyncio.wait([task], timeout=_ACKNOWLEDGE_SECONDS)

    async def drain(self) -> None:
        await asyncio.gather(*self._under_way)

    async def _answer(self, payload: object) -> None:
        try:
            click = _Click.model_validate(payload)
        except ValidationError:
            log.info("slack_interaction_ignored")
            return
        try:
            async with asyncio.timeout(_WORK_SECONDS):
                reply = await self._decide(click)
        except (TidegateError, RPCError, TimeoutError) as error:
            log.warning("slack_click_failed", user=click.user.id, reason=str(error))
            reply = replies.NOT_PASSED_ON
        try:
            await self.slack.whisper(click.channel.id, click.user.id, note(reply))
        except TidegateError as error:
            log.warning("slack_reply_failed", user=click.user.id, reason=str(error))

    async def _decide(self, click: _Click) -> str:
        [button] = click.actions
        action, ballot = button.action_id, button.value
        if (principal := await self._principal(click.user.id)) is None:
            return replies.to_stranger(click.user.id)
        directory = await self._backend.directory()
        if (run := await directory.find(ballot.run_id)) is None:
            return replies.NO_SUCH_RUN
        clicked_at = datetime.fromtimestamp(button.action_ts, UTC)
        message = Message(
            id=click_id(run, ballot, action, principal, clicked_at),
            principal=principal,
            plan_digest=ballot.plan_digest,
        )
        verdict = verdict_on(run, message)
        if verdict is None and not run.state.is_end:
            if run.plan and run.plan.digest != ballot.plan_digest:
                return replies.OUTDATED
            run, verdict = await tell_as_verified(directory, run.id, action, message, "slack")
        return replies.to_click(run, action, verdict)

    async def _principal(self, user: str) -> str | None:
        identities = self._backend.settings.identities
        needs_email = identities.needs_email("slack", user)
        email = await self.slack.verified_email(user) if needs_email else None
        return await identify(self._backend.datahub, identities, "slack", user, email)
