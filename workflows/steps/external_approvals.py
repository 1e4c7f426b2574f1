"""Takes reviews, merges and ticket transitions as people's answers, so nobody is asked twice."""

from temporalio import workflow

from activities.external_approvals import ApprovalSources, ExternalApprovalActivities
from tidegate.runs.external_approvals import question_of
from tidegate.runs.state import Run
from workflows.context import RunContext
from workflows.steps.inbox import Inbox


def note_plan_shown(context: RunContext[Run]) -> None:
    """Note that the pull requests and the ticket now describe the current plan."""
    context.update(question=question_of(context.run, workflow.now()))


async def collect(context: RunContext[Run], inbox: Inbox) -> None:
    """Have the new answers judged before the plan that they were given to can change."""
    run, question = context.run, context.run.question
    if not (question and run.awaits_approval):
        return
    proposals = tuple(
        each for each in run.proposals if each.repository in question.heads and not each.is_closed
    )
    if not (proposals or run.ticket):
        return
    sources = ApprovalSources(question=question, proposals=proposals, ticket=run.ticket)
    if answers := await context.call(
        ExternalApprovalActivities.collect_external_approvals, sources
    ):
        heard = (*question.heard, *(answer.message.id for answer in answers))
        context.update(question=question.replace(heard=heard))
        for answer in answers:
            inbox.receive_verified(answer.action, answer.message)
        await inbox.until_judged()
        context.check_stop()
