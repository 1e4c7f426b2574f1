"""Starts a finops run, unless the table has one or is retired already."""

from starter.client.launch import Launch, launch
from starter.client.runs import RunClient
from tidegate.catalog.model import Dataset
from tidegate.finops.datahub import read_deprecations
from tidegate.kinds import RunRequest
from tidegate.runs.keys import RunKey, run_key
from tidegate.runs.state import State


async def retire(directory: RunClient, dataset_name: str, requested_by: str) -> Launch:
    dataset = await directory.catalog.resolve(dataset_name)
    request = RunRequest(
        key=await _key(directory, dataset),
        dataset_urn=dataset.urn,
        table=dataset.table,
        requested_by=requested_by,
    )
    return await launch(directory, request)


async def _key(directory: RunClient, dataset: Dataset) -> RunKey:
    """Its version counts retirements, since a done mark holds only until the table is restored."""
    key = run_key("finops", dataset, (), 1, shadow=directory.settings.shadow)
    if key.shadow:
        return key
    while await directory.latest_attempt(following := key.replace(version=key.version + 1)):
        key = following
    attempt = await directory.latest_attempt(key)
    state = await directory.state_of(key.run_id(attempt)) if attempt else None
    if state is None or not state.is_done:
        return key
    marks = await read_deprecations(directory.datahub, dataset, directory.settings.datahub.actor)
    return key if state == State.COMPLETED and marks.is_retired else following
