"""Turns the drifts that triggers have found together into as few requests as possible."""

from collections.abc import Sequence

from starter.client.drift_runs import done_runs
from starter.client.runs import RunClient
from tidegate.catalog.model import Dataset
from tidegate.clients.datahub.batching import batched_reads
from tidegate.core.batches import gather
from tidegate.core.errors import Refused, SetupError
from tidegate.drift.burst import burst_key
from tidegate.drift.grouping import bursts_of
from tidegate.kinds import RunRequest


async def in_bursts(
    client: RunClient, found: Sequence[tuple[Dataset, RunRequest]]
) -> list[RunRequest]:
    """One request for each burst, and then those that go alone."""
    most = client.settings.watch.max_tables
    by_urn = {dataset.urn: (dataset, request) for dataset, request in found}
    if len(by_urn) < 2 or most == 1:
        return [request for _, request in by_urn.values()]
    with batched_reads():
        may_join = await gather(_may_join(client, request) for _, request in by_urn.values())
    joining = [dataset for (dataset, _), may in zip(by_urn.values(), may_join, strict=True) if may]
    groups = [[by_urn.pop(each.urn)[1] for each in group] for group in bursts_of(joining, most)]
    return [*map(_as_one, groups), *(request for _, request in by_urn.values())]


async def _may_join(client: RunClient, request: RunRequest) -> bool:
    """A doubt is for a person, a shadow run opens nothing, and a trigger tries no change twice."""
    if request.ambiguities or request.key.shadow:
        return False
    try:
        return not (await client.has_run(request.key) or await done_runs(client, request))
    except (Refused, SetupError):  # it fails alone, and holds up no other
        return False


def _as_one(requests: Sequence[RunRequest]) -> RunRequest:
    first = requests[0]
    if len(requests) == 1:
        return first
    key = burst_key(each.key for each in requests)
    return RunRequest(
        key=key, dataset_urn=first.dataset_urn, table=first.table, tables=tuple(requests)
    )
