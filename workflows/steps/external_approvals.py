"""Takes reviews, merges and ticket transitions as people's answers, so nobody is asked twice."""

from temporalio import workflow

from activities.external_approvals import AnswerActivities, Canvass
from tidegate.reports.awaiting import awaits_approval
from tidegate.runs.external_approvals import question_of
from workflows.context import RunContext
from workflows.steps.approval import Inbox


def note_question(context: RunContext) -> None:
    """Call once the pull requests and the ticket describe the current plan."""
    context.update(question=question_of(context.run, workflow.now()))


async def collect(context: RunContext, inbox: Inbox) -> None:
    """Have the new answers judged before the plan that they were given to can change."""
    run, question = context.run, context.run.question
    if not (question and awaits_approval(run)):
        return
    proposals = tuple(
        each for each in run.proposals if each.repository in question.heads and not each.is_closed
    )
    if not (proposals or run.ticket):
        return
    canvass = Canvass(question=question, proposals=proposals, ticket=run.ticket)
    if answers := await context.call(AnswerActivities.collect_answers, canvass):
        heard = (*question.heard, *(answer.message.id for answer in answers))
        context.update(question=question.replace(heard=heard))
        for answer in answers:
            inbox.receive_proved(answer.action, answer.message)
        await inbox.until_judged()
        context.check_stop()
