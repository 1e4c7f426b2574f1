"""The floor's workflow, which does nothing but run empty activities. As a program, its worker."""

import asyncio
import sys
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

QUEUE = "bare"
_LIMIT = timedelta(minutes=5)


@activity.defn
async def nothing():
    pass


@workflow.defn(name="bare")
class Bare:
    @workflow.run
    async def run(self, local_activities, activities):
        for _ in range(local_activities):
            await workflow.execute_local_activity(nothing, start_to_close_timeout=_LIMIT)
        for _ in range(activities):
            await workflow.execute_activity(nothing, start_to_close_timeout=_LIMIT)


async def serve(address):
    await Worker(
        await Client.connect(address),
        task_queue=QUEUE,
        workflows=[Bare],
        activities=[nothing],
        workflow_runner=UnsandboxedWorkflowRunner(),
    ).run()


if __name__ == "__main__":
    asyncio.run(serve(sys.argv[1]))
