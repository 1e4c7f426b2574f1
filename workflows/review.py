"""On a schedule: mark each decision whose facts have changed, or whose review date has come."""

from collections.abc import Sequence

from temporalio import workflow
from temporalio.exceptions import ActivityError, is_cancelled_exception

from activities.reviews import ReviewActivities, ReviewBatch
from tidegate.runs.decisions.model import ReviewOutcome, ReviewProgress
from workflows.context import A, Activity, R
from workflows.retries import SCHEDULED


@workflow.defn(name="review")
class ReviewWorkflow:
    """Reviews all decisions, a page in each execution."""

    @workflow.run
    async def run(self, progress: ReviewProgress | None = None) -> ReviewProgress:
        """Review the page after `progress`, and continue as new if there is another."""
        progress = progress or ReviewProgress()
        page = await _call(ReviewActivities.list_decisions, progress.after)
        for urns in page.batches:
            progress = progress.past(urns[-1], await _review(urns))
        if not page.is_last:
            workflow.continue_as_new(progress)
        return progress


async def _review(urns: tuple[str, ...]) -> Sequence[ReviewOutcome]:
    """Review one batch. A batch that keeps failing is left to the next review."""
    try:
        return await _call(
            ReviewActivities.review_decisions, ReviewBatch(urns=urns, now=workflow.now())
        )
    except ActivityError as error:
        if is_cancelled_exception(error):
            raise
        return ["failed" for _ in urns]


async def _call(activity: Activity[A, R], argument: A) -> R:
    return await workflow.execute_activity_method(activity, argument, **SCHEDULED)
