"""The two places where a mistake would flatter the figures."""

import asyncio

from temporalio.api.common.v1 import Payload
from temporalio.api.history.v1 import HistoryEvent

from tests.benchmarks.runs.floor import in_recorded_order
from tests.benchmarks.runs.histories import payload_sizes
from tests.benchmarks.runs.recording import Call


async def test_the_floor_overlaps_the_calls_that_the_run_overlapped():
    spans = {"a": (0, 3), "b": (1, 2), "c": (4, 5)}
    seen = []

    async def make(call):
        seen.append(f"{call.step} begins")
        for _ in range(5):
            await asyncio.sleep(0)
        seen.append(f"{call.step} ends")

    await in_recorded_order([Call("run", name, *span) for name, span in spans.items()], make)
    assert seen == ["a begins", "b begins", "a ends", "b ends", "c begins", "c ends"]


def test_payloads_are_found_in_memos_as_in_arguments():
    small, large = Payload(data=b"x"), Payload(data=b"x" * 1000)
    events = [
        HistoryEvent(activity_task_scheduled_event_attributes={"input": {"payloads": [small]}}),
        HistoryEvent(
            workflow_properties_modified_event_attributes={
                "upserted_memo": {"fields": {"a": large}}
            }
        ),
    ]
    assert list(payload_sizes(events)) == [small.ByteSize(), large.ByteSize()]
