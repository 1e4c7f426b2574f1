"""Answers a person who asks again for a repair that is done. It is no run, and writes nothing."""

from temporalio import workflow

from activities.drift import Recheck, RecheckActivities
from workflows.retries import SCHEDULED


@workflow.defn(name="recheck")
class RecheckWorkflow:
    """Has a worker look at the repositories, which the asker may have no token for."""

    @workflow.run
    async def run(self, recheck: Recheck) -> bool:
        """Return whether there is something to repair again."""
        return await workflow.execute_activity_method(
            RecheckActivities.is_broken_again, recheck, **SCHEDULED
        )
