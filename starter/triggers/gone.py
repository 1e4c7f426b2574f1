"""Decides whether a table that DataHub shows deleted calls for a run."""

from starter.client.drift_runs import is_broken_again
from starter.client.launch import require_worker
from starter.client.moved_tables import removed_by, request_if_away
from starter.client.runs import RunClient
from tidegate.catalog.model import Dataset
from tidegate.kinds import RunRequest


async def request_if_read(client: RunClient, dataset: Dataset) -> RunRequest | None:
    """Ask for a run if the table is gone, not by our doing, and lineage or code still reads it."""
    request = await request_if_away(client, dataset)
    if request is None or await client.has_run(request.key) or await removed_by(client, dataset):
        return None
    impact = await client.catalog.downstream(dataset)
    if not impact.complete or any(each.direct for each in impact.consumers):
        return request
    if not client.settings.repositories:
        return None
    await require_worker(client)  # only a worker has the code; without one, the trigger is kept
    return request if await is_broken_again(client, request, []) else None
