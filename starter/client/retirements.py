"""Checks finished retirements against DataHub, where a table may have been restored since."""

import asyncio
from collections.abc import Sequence

from tidegate.clients.datahub import DataHubClient
from tidegate.config import Settings
from tidegate.core.errors import TidegateError
from tidegate.finops.model import FinOpsRun
from tidegate.finops.rules import as_it_stands, is_retired
from tidegate.runs.state import Run

_PATIENCE_SECONDS = 5


async def as_they_stand(
    datahub: DataHubClient, settings: Settings, runs: Sequence[Run]
) -> list[Run]:
    """Return the runs, with each that retired a table saying whether that is still so."""
    retired = [e for e in runs if isinstance(e, FinOpsRun) and e.state.is_done and is_retired(e)]
    if not retired:
        return list(runs)
    from tidegate.finops.datahub import read_all_deprecations  # slow to import

    datasets = [each.dataset for each in retired]
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            found = await read_all_deprecations(datahub, datasets, settings.datahub.actor)
    except (TidegateError, TimeoutError):
        found = {}
    present = {each.id: as_it_stands(each, found.get(each.dataset.urn)) for each in retired}
    return [present.get(each.id, each) for each in runs]
