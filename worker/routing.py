"""Sends the activities that open repositories to their own queue.

The queue is not fixed in a run's history, since replay does not compare it. So a changed setting
applies to the next activity of runs that are already open.
"""

from collections.abc import Mapping
from typing import Any

from temporalio import workflow
from temporalio.worker import (
    Interceptor,
    StartActivityInput,
    WorkflowInboundInterceptor,
    WorkflowInterceptorClassInput,
    WorkflowOutboundInterceptor,
)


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
