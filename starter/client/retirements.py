"""Checks finished retirements against DataHub, where a table may have been restored or used."""

import asyncio
from collections.abc import Sequence
from datetime import UTC, datetime

from tidegate.clients.datahub import DataHubClient
from tidegate.config import Settings
from tidegate.core.errors import TidegateError
from tidegate.finops.model import FinOpsRun
from tidegate.finops.rules import as_it_stands, is_retired
from tidegate.runs.state import Run

_PATIENCE_SECONDS = 5
_PATIENCE_FOR_USES_SECONDS = 15


async def as_they_stand(
    datahub: DataHubClient, settings: Settings, runs: Sequence[Run]
) -> list[Run]:
    """Return the runs, with each that retired a table saying what has become of it.

    A list shows the uses that the last review noted. A single run has them read anew.
    """
    retired = [e for e in runs if isinstance(e, FinOpsRun) and e.state.is_done and is_retired(e)]
    if not retired:
        return list(runs)
    from tidegate.finops.datahub import read_all_deprecations  # slow to import
    from tidegate.finops.later_use import latest
    from tidegate.finops.watching import noted_uses, read_uses

    datasets = [each.dataset for each in retired]
    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            found = await read_all_deprecations(datahub, datasets, settings.datahub.actor)
            uses = await noted_uses(datahub, (each.id for each in retired))
        run = retired[0]
        if len(runs) == 1 and is_retired(as_it_stands(run, found[run.dataset.urn])):
            async with asyncio.timeout(_PATIENCE_FOR_USES_SECONDS):
                _, fresh = await read_uses(
                    datahub,
                    settings,
                    run.dataset.urn,
                    retired_at=run.updated_at,
                    now=datetime.now(UTC),
                )
            uses[run.id] = latest(uses[run.id], fresh)
    except (TidegateError, TimeoutError):
        found, uses = {}, {}
    present = {
        each.id: as_it_stands(each, found.get(each.dataset.urn), [*uses.get(each.id, {}).values()])
        for each in retired
    }
    return [present.get(each.id, each) for each in runs]
