"""The run's ticket. Finding and creating are apart, because only finding may be retried freely."""

from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from temporalio import activity

from activities.resources import Activities
from activities.runtime import before_deadline
from tidegate.clients.assignees import assign_to_owner
from tidegate.clients.jira import JiraClient
from tidegate.core.errors import Refused, TidegateError
from tidegate.core.prose import Code, Link, Prose, paragraph
from tidegate.core.value import Value, digest_of
from tidegate.kinds import AnyRun
from tidegate.reports import doubts, notices
from tidegate.reports.kinds import presenter_of
from tidegate.runs.endings import closes_ticket
from tidegate.runs.forge import Ticket
from tidegate.runs.keys import ticket_label
from tidegate.runs.state import RunHeader


class TicketTask(Value):
    """A run and its ticket."""

    run: AnyRun
    ticket: Ticket


class TicketSearch(RunHeader):
    """A run, and the tickets that it has lost, which Jira's search may go on showing."""

    lost_tickets: tuple[Ticket, ...] = ()


class TicketView(RunHeader):
    """A run, and the ticket that it keeps."""

    ticket: Ticket


class EarlierTicket(Value):
    """A ticket that an earlier run left open, and the run that has finished its work."""

    run: RunHeader
    earlier_run: str
    ticket: Ticket


class AnsweredTicket(TicketTask):
    """The ticket in which an earlier run asked what was renamed, and the run that goes on."""

    earlier_run: str


class DuplicateTicket(Value):
    """A ticket that is one too many."""

    run: TicketView
    ticket: Ticket


class TicketActivities(Activities):
    """Opens, describes and closes a run's Jira ticket."""

    @activity.defn(name="find_tickets")
    async def find_tickets(self, run: TicketSearch) -> list[Ticket]:
        """Find the tickets that carry the run's label."""
        found = await self._resources.jira.find_tickets(ticket_label(run.id))
        lost = {each.url for each in run.lost_tickets}
        return [each for each in found if each.url not in lost]

    @activity.defn(name="read_ticket")
    async def read_ticket(self, run: TicketView) -> Ticket | None:
        """Read the ticket as it is now, or None if it is gone."""
        return await self._present(run, run.ticket)

    @activity.defn(name="create_ticket")
    async def create_ticket(self, run: AnyRun) -> Ticket:
        """Create the ticket. Calling it twice creates two."""
        jira = self._jira(run)
        await jira.check()
        if run.leaves_question:
            description = doubts.question_ticket(run, self._page_of(run))
        else:
            description = notices.ticket_description(run, await self._resources.plan(run))
        async with before_deadline():
            return await jira.create_ticket(
                ticket_label(run.id), presenter_of(run).heading(), description
            )

    @activity.defn(name="describe_ticket")
    async def describe_ticket(self, task: TicketTask) -> None:
        """Bring the description and the links up to date, and give a retirement to an owner."""
        run, jira = task.run, self._jira(task.run)
        if ticket := await self._present(run, task.ticket):
            description = notices.ticket_description(run, await self._resources.plan(run))
            with _writing_to(ticket):
                await jira.ensure_description(ticket.id, description)
                for repo, pull in run.pull_requests:
                    await jira.ensure_link(ticket.id, pull.url, repo.label)
            if run.key.kind == "finops" and not ticket.done:
                await self._assign(run, ticket)

    @activity.defn(name="remind_on_ticket")
    async def remind_on_ticket(self, task: TicketTask) -> None:
        """Comment on what the run still waits for."""
        topic = f"reminder-{task.run.reminders_sent + 1}"
        jira = self._jira(task.run)
        if ticket := await self._present(task.run, task.ticket):
            with _writing_to(ticket):
                await jira.ensure_comment(ticket.id, topic, notices.reminder(task.run))

    @activity.defn(name="ask_on_ticket")
    async def ask_on_ticket(self, task: TicketTask) -> None:
        """Comment with the columns in doubt, if any still is, and how to choose."""
        run, jira = task.run, self._jira(task.run)
        topic = f"doubt-{digest_of(run.announced)[:12]}"
        question = doubts.question(run, self._page_of(run))
        if question and (ticket := await self._present(run, task.ticket)):
            with _writing_to(ticket):
                await jira.ensure_comment(ticket.id, topic, question)

    @activity.defn(name="conclude_ticket")
    async def conclude_ticket(self, task: TicketTask) -> Ticket | None:
        """Comment on how the run ended, and close the ticket unless work remains. None if gone."""
        run, jira = task.run, self._jira(task.run)
        assert run.ending, "workflows conclude before they record"
        if not (ticket := await self._present(run, task.ticket)):
            return None
        plan = await self._resources.plan_if_kept(run)
        outcome = notices.ticket_outcome(run, run.ending, plan)
        with _writing_to(ticket):
            try:
                await jira.ensure_comment(ticket.id, "outcome", outcome)
            except Refused:
                if closes_ticket(run.ending):  # a status that denies comments may yet be left
                    return await jira.ensure_closed(ticket.id)
                raise
            return await _close(jira, ticket) if closes_ticket(run.ending) else ticket
        return ticket

    @activity.defn(name="close_duplicate_ticket")
    async def close_duplicate_ticket(self, task: DuplicateTicket) -> None:
        """Close a duplicate, with a link to the ticket that is kept."""
        jira, kept = self._jira(task.run), task.run.ticket
        why = paragraph("Closed by tidegate as a duplicate of ", Link(kept.key, kept.url), ".")
        await jira.ensure_comment(task.ticket.id, "duplicate", (why,))
        await _close(jira, task.ticket)

    @activity.defn(name="close_earlier_ticket")
    async def close_earlier_ticket(self, task: EarlierTicket) -> None:
        """Close an earlier run's ticket, unless it is closed or gone, and say why."""
        why = paragraph("The run ", Code(task.run.id), " finished the repair.")
        await self._close_earlier(task, (why,))

    @activity.defn(name="close_answered_ticket")
    async def close_answered_ticket(self, task: AnsweredTicket) -> None:
        """Close an earlier run's question, unless it is closed or gone, and point to this run."""
        await self._close_earlier(task, doubts.pointer(task.run))

    async def _close_earlier(self, task: EarlierTicket | AnsweredTicket, why: Prose) -> None:
        jira = self._jira(task.run)
        ticket = await jira.present_state(task.ticket, ticket_label(task.earlier_run))
        if ticket and not ticket.done:
            with _writing_to(ticket):
                await jira.ensure_comment(ticket.id, "finished", why)
                await _close(jira, ticket)

    def _page_of(self, run: RunHeader) -> str | None:
        return self._resources.settings.service.run_url(run.id)

    async def _assign(self, run: RunHeader, ticket: Ticket) -> None:
        """No failure holds up the run. The next description tries again."""
        resources, why = self._resources, "No owner has an account that Jira accepts."
        owners, identities = run.dataset.owners, resources.settings.identities
        try:
            if await assign_to_owner(
                self._jira(run), ticket.id, resources.catalog, owners, identities
            ):
                return
        except TidegateError as error:
            why = str(error)
        structlog.get_logger().warning("ticket_not_assigned", ticket=ticket.key, reason=why)

    async def _present(self, run: RunHeader, ticket: Ticket) -> Ticket | None:
        return await self._resources.jira.present_state(ticket, ticket_label(run.id))

    def _jira(self, run: RunHeader) -> JiraClient:
        self._resources.require_live(run)
        return self._resources.jira


@contextmanager
def _writing_to(ticket: Ticket) -> Iterator[None]:
    """Many workflows lock a ticket that people have closed, and that is no fault."""
    try:
        yield
    except Refused as refusal:
        if not ticket.done:
            raise Refused(
                f"{ticket.key} refuses changes. {refusal}",
                "If its status locks it, move it to one that does not.",
            ) from None


async def _close(jira: JiraClient, ticket: Ticket) -> Ticket:
    """Where the project's workflow has no step to Done, closing is left to people."""
    try:
        return await jira.ensure_closed(ticket.id)
    except Refused as refusal:
        why = paragraph(f"tidegate could not close this ticket. {refusal}")
        await jira.ensure_comment(ticket.id, "not-closed", (why,))
        return ticket
