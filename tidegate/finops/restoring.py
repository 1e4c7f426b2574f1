"""Restores a retired table."""

from datetime import datetime
from typing import Literal

import httpx

from tidegate.catalog.model import Dataset, may_write
from tidegate.clients.datahub import DataHubClient, DataHubReader
from tidegate.clients.datahub.writing import edits
from tidegate.clients.datahub.writing.once import edit_aspect
from tidegate.clients.jira import JiraClient
from tidegate.config.settings import Settings
from tidegate.core.errors import Refused, SetupError
from tidegate.core.prose import Code, paragraph
from tidegate.core.urns import short_name
from tidegate.core.value import Value
from tidegate.finops.datahub import (
    mark_restored,
    read_deprecations,
    retiring_run,
)
from tidegate.finops.model import Deprecations
from tidegate.runs.decisions.model import Staleness
from tidegate.runs.keys import document_urn, ticket_label


class Restoration(Value):
    """What `restore` found and did."""

    dataset: Dataset
    result: Literal["restored", "shadow", "not_deprecated", "not_ours"]
    before: Deprecations
    tickets_left_open: tuple[str, ...] = ()


async def restore(
    settings: Settings, http: httpx.AsyncClient, dataset_name: str, *, by: str, now: datetime
) -> Restoration:
    """Undo a retirement: close its ticket, mark its decision stale, and lift the deprecation."""
    client, actor = DataHubClient(settings.datahub, http), settings.datahub.actor
    dataset = await DataHubReader(client, settings.datahub).resolve(dataset_name)
    before = await read_deprecations(client, dataset, actor)
    restoration = Restoration(dataset=dataset, result="restored", before=before)
    if not before.ours:
        return restoration.replace(result="not_ours" if before.theirs else "not_deprecated")
    if settings.shadow:
        return restoration.replace(result="shadow")
    if not may_write(dataset, settings.datahub.write_allowlist):
        raise SetupError(
            f"{dataset.urn} is not on the write allow-list, so nothing was written.",
            "Add it to datahub.write_allowlist and try again.",
        )
    news = f"{short_name(by)} restored {dataset.table} on {now:%Y-%m-%d}."
    stale = mark_restored(Staleness(at=now, reasons=(news,)), edits.stamp(now, actor))
    left_open: list[str] = []
    for run_id in sorted(set(before.ours.values())):
        if settings.jira:
            left_open += await _call_off_drop(JiraClient(settings.jira, http), run_id, news)
        await edit_aspect(client, document_urn(run_id), "documentInfo", stale)
    # Last, because a second try finds the ticket and the decision through the deprecation.
    undo = edits.undo_deprecation(lambda each: retiring_run(each, actor) is not None)
    for urn in before.ours:
        await edit_aspect(client, urn, "deprecation", undo)
    return restoration.replace(tickets_left_open=tuple(left_open))


async def _call_off_drop(jira: JiraClient, run_id: str, news: str) -> list[str]:
    """Close the run's tickets, and return the keys of those that Jira would not close."""
    text = (paragraph(f"Do not drop the table: {news} This undoes the run ", Code(run_id), "."),)
    left_open = []
    for ticket in await jira.find_tickets(ticket_label(run_id)):
        await jira.ensure_comment(ticket.id, "restored", text)
        try:
            await jira.ensure_description(ticket.id, text)
            await jira.ensure_closed(ticket.id)
        except Refused:
            left_open.append(ticket.key)
    return left_open
