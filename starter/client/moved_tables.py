"""Finds the run for a table that has moved or gone."""

from starter.client.runs import RunClient
from tidegate.catalog.model import Dataset
from tidegate.clients.datahub.decisions import records_of
from tidegate.core.changes import Move
from tidegate.drift.places.datahub import is_gone, read_place
from tidegate.drift.rules import DriftRun, confirmed_move
from tidegate.finops.model import FinOpsRun
from tidegate.kinds import RunRequest
from tidegate.runs.altered import accounts_for
from tidegate.runs.decisions.documents import RunRecord
from tidegate.runs.keys import run_key
from tidegate.runs.state import Run


async def request_if_away(
    client: RunClient, dataset: Dataset, move: Move | None = None
) -> RunRequest | None:
    """Build the request for a table that is gone, or is said to move.

    Its key counts the table's deletions, so it is the same wherever it went, and whoever said so.
    """
    if not (move or await is_gone(client.datahub, dataset)):
        return None
    status = await client.datahub.read(dataset.urn, "status")
    removal = status.version + (not status.value.get("removed")) if status else 1
    version = (await client.catalog.latest_schema(dataset)).version + 1
    key = run_key("drift", dataset, ["gone", removal], version, shadow=client.settings.shadow)
    attempt = await client.latest_attempt(key)
    last = await client.get(key.run_id(attempt), or_outline=True) if attempt else None
    known = last.place if isinstance(last, DriftRun) and confirmed_move(last) else None
    place = await read_place(client.datahub, dataset, known, move)
    if place and move:  # its own name, which takes a move back, is a statement too
        place = place.replace(is_stated=True)
    return RunRequest.about(dataset, key).replace(place=place) if place else None


async def removed_by(client: RunClient, dataset: Dataset) -> str | None:
    """Find our own run that moves or retires the table, or that has followed another one to it."""
    from tidegate.finops.datahub import read_deprecations  # slow to import

    def moves_it(run: RunRecord | Run) -> bool:
        tables = run.tables if isinstance(run, RunRecord) else run.repaired_tables
        return any(accounts_for(tables, urn, 0, ()) for urn in dataset.urns)

    records = await records_of(client.datahub, dataset)
    if done := [each.run_id for each in records if moves_it(each)]:
        return done[-1]
    for run in await client.open_runs():
        is_ours = moves_it(run) or (isinstance(run, FinOpsRun) and run.dataset.urn in dataset.urns)
        if not run.shadow and (is_ours or _has_followed(run, dataset)):
            return run.id
    retirements = [each.run_id for each in records if each.kind == "finops" and each.state.is_done]
    if not retirements:
        return None
    marks = await read_deprecations(client.datahub, dataset, client.settings.datahub.actor)
    return retirements[-1] if marks.is_retired else None


def _has_followed(run: Run, dataset: Dataset) -> bool:
    if not (isinstance(run, DriftRun) and run.place):
        return False
    is_former = run.dataset.platform == dataset.platform and dataset.table in run.place.former
    return is_former or run.place.new_urn in dataset.urns
