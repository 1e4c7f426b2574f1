"""Reads a dbt model's runs, which DataHub makes from dbt's run results."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from tidegate.clients.datahub.client import DataHubClient
from tidegate.core.urns import entity_type, platform_of

_ABOUT, _EVENT = "dataProcessInstanceProperties", "dataProcessInstanceRunEvent"
# DataHub queries an index for each run's duration, so those of the others are estimated.
_MOST_TIMED = 100


async def read_builds(
    client: DataHubClient, urns: Sequence[str], *, timed_since: datetime, until: datetime
) -> tuple[list[datetime], list[timedelta]]:
    """Return when each run of these siblings' dbt node began, and how long some recent ones took.

    A run that failed counts, since it used the warehouse too.
    """
    nodes = [urn for urn in urns if platform_of(urn) == "dbt"]
    runs = {edge.source async for edge in client.relationships(["InstanceOf"], nodes)}
    found = await client.read_values(
        sorted(run for run in runs if entity_type(run) == "dataProcessInstance"), _ABOUT
    )
    starts = {
        run: datetime.fromtimestamp(millis / 1000, UTC)
        for run, values in found.items()
        if (millis := values[_ABOUT].get("created", {}).get("time", 0)) > 0
        and millis <= until.timestamp() * 1000
    }
    # Their URNs are hashes, so the first are a fair sample.
    timed = [run for run, start in starts.items() if start > timed_since][:_MOST_TIMED]
    events = (values[_EVENT] for values in (await client.read_values(timed, _EVENT)).values())
    taken = (event.get("durationMillis", -1) for event in events)
    return [*starts.values()], [timedelta(milliseconds=each) for each in taken if each >= 0]
