"""Task queues: this process's workers, who else polls, and which activities go to which queue."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from typing import Any, Self

from temporalio import workflow
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.worker import (
    Interceptor,
    StartActivityInput,
    Worker,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowOutboundInterceptor,
)

from tidegate.core.errors import Unavailable

# A worker renews its poll about once a minute.
POLLER_LIFETIME = timedelta(seconds=90)
_SANDBOX = " sandbox="


@dataclass(frozen=True)
class QueueState:
    """How many workers polled a queue lately, and the age of its oldest task."""

    workers: int
    oldest_task: timedelta
    protections: Mapping[str, str]
    """By worker: what it confines repositories' commands with. Empty if it does not say."""


def identity_with(name: str, protection: str) -> str:
    """Return the name under which a worker polls. `doctor` reads the protection from it."""
    return f"{name}{_SANDBOX}{protection}"


async def read_queue(client: Client, name: str, *, activities: bool = False) -> QueueState:
    """Describe one half of a queue: its workflow tasks, or else its activities."""
    types = TaskQueueType
    half = types.TASK_QUEUE_TYPE_ACTIVITY if activities else types.TASK_QUEUE_TYPE_WORKFLOW
    found = await client.workflow_service.describe_task_queue(
        DescribeTaskQueueRequest(
            namespace=client.namespace,
            task_queue=TaskQueue(name=name),
            task_queue_type=half,
            report_stats=True,
        )
    )
    since = datetime.now(UTC) - POLLER_LIFETIME
    recent = [e.identity for e in found.pollers if e.last_access_time.ToDatetime(UTC) > since]
    return QueueState(
        workers=len(recent),
        protections={name: said for name, _, said in (e.partition(_SANDBOX) for e in recent)},
        oldest_task=found.stats.approximate_backlog_age.ToTimedelta(),
    )


async def count_workers(
    client: Client, name: str, patience: float, *, activities: bool = False
) -> int:
    """Count a queue's workers, waiting up to `patience` seconds for one that is just starting."""
    deadline = time.monotonic() + patience
    while True:
        workers = (await read_queue(client, name, activities=activities)).workers
        if workers or time.monotonic() >= deadline:
            return workers
        await asyncio.sleep(0.25)


class Router(Interceptor):
    """Sends the activities that open repositories to their own queue.

    The queue is not fixed in a run's history, since replay does not compare it. So a changed
    setting applies to the next activity of runs that are already open.
    """

    def __init__(self, queue_by_activity: Mapping[str, str]) -> None:
        class Outbound(WorkflowOutboundInterceptor):
            def start_activity(self, input: StartActivityInput) -> workflow.ActivityHandle[Any]:  # noqa: A002
                input.task_queue = queue_by_activity.get(input.activity, input.task_queue)
                return super().start_activity(input)

        class Inbound(WorkflowInboundInterceptor):
            def init(self, outbound: WorkflowOutboundInterceptor) -> None:
                super().init(Outbound(outbound))

        self._inbound = Inbound

    def workflow_interceptor_class(
        self,
        input: WorkflowInterceptorClassInput,  # noqa: A002
    ) -> type[WorkflowInboundInterceptor]:
        return self._inbound


class WorkerGroup:
    """Runs its workers for the length of an `async with` block."""

    def __init__(self, identity: str | None = None) -> None:
        self._identity = identity
        self._workers: list[Worker] = []
        self._polling: Sequence[asyncio.Task[None]] = ()
        self.broken = asyncio.Event()
        """Set as soon as one of them has stopped polling for good."""

    def add(self, *arguments: Any, **options: Any) -> None:
        """Add a worker. The arguments are those of Temporal's `Worker`."""
        # Without a name for the build, the SDK hashes every loaded module.
        options.setdefault("build_id", f"tidegate-{version('tidegate')}")
        options.setdefault("identity", self._identity)
        self._workers.append(Worker(*arguments, **options, on_fatal_error=self._note_failure))

    async def __aenter__(self) -> Self:
        self._polling = [asyncio.create_task(worker.run()) for worker in self._workers]
        for task in self._polling:
            task.add_done_callback(lambda _: self.broken.set())
        return self

    async def __aexit__(self, *_error: object) -> None:
        """Drain all of them at the same time, then raise whatever broke one."""
        await asyncio.gather(*(worker.shutdown() for worker in self._workers))
        for failure in await asyncio.gather(*self._polling, return_exceptions=True):
            if isinstance(failure, BaseException):
                raise Unavailable(
                    f"The worker can no longer take tasks ({failure.__cause__ or failure}).",
                    "Check Temporal's credentials and namespace, and start it again.",
                ) from failure

    async def _note_failure(self, _error: BaseException) -> None:
        self.broken.set()
