"""What an activity may need to know of other runs."""

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError, RPCStatusCode


async def is_open(run_id: str) -> bool:
    """A terminated run never lets go of what it holds, so ask Temporal."""
    try:
        description = await activity.client().get_workflow_handle(run_id).describe()
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return False
        raise
    return description.status == WorkflowExecutionStatus.RUNNING
