"""Starts a change run, or says at once why there can be none."""

from collections.abc import Sequence

from starter.client.launch import Launch, launch
from starter.client.runs import RunClient
from tidegate.catalog.model import Dataset
from tidegate.catalog.validation.probes import Probes
from tidegate.change.proposal import check_proposal
from tidegate.change.rules import taken_by
from tidegate.core.changes import Change
from tidegate.core.errors import BadInput
from tidegate.kinds import RunRequest
from tidegate.runs.keys import RunKey, normalised, run_key
from tidegate.runs.messages import Message
from tidegate.runs.state import Run


async def propose(
    directory: RunClient,
    dataset_name: str,
    stated: Sequence[Change],
    probes: Probes,
    requested_by: str,
) -> Launch:
    dataset = await directory.catalog.resolve(dataset_name)
    schema, shadow = await directory.catalog.latest_schema(dataset), directory.settings.shadow
    key = run_key("change", dataset, normalised(stated), schema.version, shadow=shadow)
    if existing := await _run_that_altered_the_schema(directory, dataset, key):
        return Launch(existing, is_new=False)
    request = RunRequest(
        key=key,
        dataset_urn=dataset.urn,
        table=dataset.table,
        changes=tuple(stated),
        requested_by=requested_by,
    )
    if rivals := await directory.rivals_of(request):
        contested = (each for each in stated if each.column.casefold() in rivals[0].columns)
        raise BadInput(taken_by(rivals[0].id, contested))
    changes, probes = check_proposal(dataset, schema.columns, stated, probes)
    return await launch(directory, request.replace(changes=changes, probes=probes))


async def start_again_despite(directory: RunClient, blocked: Run, override: Message) -> Launch:
    """The next attempt appraises the change afresh, and judges the override like any other."""
    request = RunRequest(
        key=blocked.key,
        dataset_urn=blocked.dataset.urn,
        table=blocked.dataset.table,
        changes=blocked.changes,
        probes=blocked.probes,
        requested_by=blocked.requested_by,
    )
    schema = await directory.catalog.latest_schema(blocked.dataset)
    check_proposal(blocked.dataset, schema.columns, blocked.changes, blocked.probes)
    return await launch(directory, request, override=override)


async def _run_that_altered_the_schema(
    directory: RunClient, dataset: Dataset, key: RunKey
) -> str | None:
    """A run moves the schema past the version in its own key, and is still the same change."""
    for run in await directory.open_runs_on(dataset.urn, dataset.table, "change"):
        if run.key.family == key.family:
            return run.id
    for record in await directory.records_of(dataset):
        is_same = record.run_id.startswith(key.family) and record.state.is_done
        if is_same and record.last_schema_version == key.version:
            return record.run_id
    return None
