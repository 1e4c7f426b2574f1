"""The run's Slack message and Teams cards. Finding and posting are apart, as for tickets."""

from temporalio import activity

from activities.resources import Activities
from activities.runtime import before_deadline
from tidegate.clients.chat.slack import SlackClient
from tidegate.clients.chat.teams import TeamsClient
from tidegate.core.errors import SetupError, TidegateError
from tidegate.core.value import Value, digest_of
from tidegate.kinds import AnyRun
from tidegate.reports import chat_messages
from tidegate.reports.chat_messages import ChatSummary, chat_summary
from tidegate.reports.doubts import question_in_chat
from tidegate.reports.notices import reminder_text
from tidegate.runs.chat import ButtonValue, SlackMessage, message_key, plan_to_approve
from tidegate.runs.state import Run, RunHeader


class MessageTask(Value):
    """A run and its Slack message."""

    run: AnyRun
    message: SlackMessage


class MessageRemoval(Value):
    """A Slack message that is one too many."""

    run: RunHeader
    message: SlackMessage


class ChatActivities(Activities):
    """Tells Slack and Teams about a run."""

    @activity.defn(name="find_slack_messages")
    async def find_slack_messages(self, run: RunHeader) -> list[SlackMessage]:
        return await self._slack(run).find_messages(message_key(run), run.started_at)

    @activity.defn(name="post_slack_message")
    async def post_slack_message(self, run: AnyRun) -> SlackMessage:
        """Post the run's message. Calling it twice posts two."""
        client, content = self._slack(run), await self._content(run)
        async with before_deadline():
            return await client.post(message_key(run), content)

    @activity.defn(name="update_slack_message")
    async def update_slack_message(self, task: MessageTask) -> None:
        """Rewrite the message to show the run's state, and delete doubled reminders under it."""
        client = self._slack(task.run)
        await client.update(task.message, await self._content(task.run))
        if task.run.reminders_sent or (task.run.announced and task.run.published):
            await client.delete_copied_replies(task.message)

    @activity.defn(name="delete_slack_message")
    async def delete_slack_message(self, task: MessageRemoval) -> None:
        await self._slack(task.run).delete(task.message)

    @activity.defn(name="remind_in_slack")
    async def remind_in_slack(self, task: MessageTask) -> None:
        """Put the latest reminder in the message's thread."""
        run = task.run
        key = f"{message_key(run)}-reminder-{run.reminders_sent}"
        await self._slack(run).ensure_reply(
            task.message, key, chat_messages.slack_note(reminder_text(run))
        )

    @activity.defn(name="ask_in_slack")
    async def ask_in_slack(self, task: MessageTask) -> None:
        """Ask in the message's thread what was renamed, since nobody hears of an edit."""
        run = task.run
        key = f"{message_key(run)}-doubt-{digest_of(run.announced)[:12]}"
        await self._slack(run).ensure_reply(
            task.message, key, chat_messages.slack_note(question_in_chat(run))
        )

    @activity.defn(name="post_teams_card")
    async def post_teams_card(self, run: AnyRun) -> None:
        resources = self._resources
        resources.require_live_mode(run)
        if resources.settings.teams is None:
            raise SetupError("This run posts to Teams, which is not configured.", "Add [teams].")
        client = TeamsClient(resources.settings.teams, resources.http)
        await client.post(chat_messages.teams_card(await self._brief(run)))

    def _slack(self, run: RunHeader) -> SlackClient:
        resources = self._resources
        resources.require_live_mode(run)
        if resources.settings.slack is None:
            raise SetupError("This run posts to Slack, which is not configured.", "Add [slack].")
        return SlackClient(resources.settings.slack, resources.http)

    async def _content(self, run: Run) -> chat_messages.Json:
        digest = plan_to_approve(run)
        button = ButtonValue(run_id=run.id, plan_digest=digest) if digest else None
        return chat_messages.slack_message(await self._brief(run), button)

    async def _brief(self, run: Run) -> ChatSummary:
        try:
            plan = await self._resources.plan_if_kept(run)
        except TidegateError:
            if not run.trouble:
                raise
            plan = None  # the store may be the very thing that people must hear about
        return chat_summary(run, plan, self._resources.settings.service.run_url(run.id))
