"""Watches retired tables, and warns before anybody drops one that is used again.

DataHub deletes old usage, so each use is also noted in the retirement's document.
"""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from shlex import quote

import httpx
import structlog
from pydantic import TypeAdapter, ValidationError

from tidegate.catalog.assets import as_dataset
from tidegate.catalog.model import Dataset, may_write
from tidegate.catalog.usage import DAY
from tidegate.clients.datahub import DataHubClient, DataHubReader
from tidegate.clients.datahub.decisions import read_decisions_at
from tidegate.clients.datahub.reader import read_tables
from tidegate.clients.datahub.usage import read_buckets
from tidegate.clients.datahub.writing import edits
from tidegate.clients.datahub.writing.once import AspectEdit, Json, edit_aspect
from tidegate.clients.jira import JiraClient
from tidegate.config.settings import Settings
from tidegate.core.batches import gather
from tidegate.core.errors import Refused, TidegateError
from tidegate.core.markdown import to_markdown
from tidegate.core.prose import Code, Prose, paragraph
from tidegate.core.value import Value
from tidegate.finops.datahub import read_deprecations, read_table_graph
from tidegate.finops.later_use import Uses, consumers_in, latest, reads_in
from tidegate.finops.rules import is_retirement, stands, used_reason
from tidegate.runs.decisions.model import Decision, Decisions
from tidegate.runs.forge import Ticket
from tidegate.runs.keys import document_urn, ticket_label

_USED = "tidegate.used_since"
_KEY = re.compile(r"\w+-\d+")
_USES = TypeAdapter(dict[str, str])

log = structlog.get_logger()


class Watched(Value):
    """A retired table that has been used since, or that could not be checked."""

    run_id: str
    table: str
    uses: tuple[str, ...] = ()
    failure: str | None = None


async def warn_of_uses(
    settings: Settings, http: httpx.AsyncClient, urns: Sequence[str], now: datetime
) -> list[Watched]:
    """Check the retirements among these documents, and warn of each new use once."""
    client, watched = DataHubClient(settings.datahub, http), []
    jira = JiraClient(settings.jira, http) if settings.jira else None
    retirements = [urn for urn in urns if urn.startswith(document_urn("finops-"))]
    for decision in filter(is_retirement, (await read_decisions_at(client, retirements)).found):
        found = Watched(run_id=decision.run_id, table=decision.table)
        try:
            dataset, uses = await _uses_of(client, settings, decision, now)
            found = found.replace(uses=tuple(uses.values()))
            if uses and dataset and _may_warn(settings, dataset):
                await _warn(client, jira, decision, uses, edits.stamp(now, settings.datahub.actor))
        except TidegateError as error:
            found = found.replace(failure=str(error))
        if found.uses or found.failure:
            log.info("retired_table_watched", **found.model_dump(exclude_none=True))
            watched.append(found)
    return watched


async def with_later_uses(
    client: DataHubClient, settings: Settings, decisions: Decisions, now: datetime
) -> Decisions:
    """Return a table's decisions, with a retirement saying so if the table has been used since."""

    async def updated(decision: Decision) -> Decision:
        try:
            uses = (await _uses_of(client, settings, decision, now))[1]
        except Refused as refusal:
            doubt = f"Whether it has been used since cannot be read. {refusal}"
            return decision.replace(rationale=f"{decision.rationale} {doubt}")
        if not uses:
            return decision
        last, *earlier = uses.values()
        rationale = " ".join([used_reason(decision.table, [last]), *earlier])
        return decision.replace(rationale=rationale, advisory=None)

    found = [await updated(each) if is_retirement(each) else each for each in decisions.found]
    return decisions.replace(found=tuple(found))


async def read_uses(
    client: DataHubClient, settings: Settings, urn: str, *, retired_at: datetime, now: datetime
) -> tuple[Dataset | None, Uses]:
    """Read a retired table and its uses, as DataHub shows them now. None if the table is gone."""
    graph = await read_table_graph(client, [urn], DataHubReader(client, settings.datahub).budget)
    table = graph.tables.get(graph.node_of[urn])
    if table is None or not table.live:
        return None, {}
    # The gate's statistics may have lagged by this much, so it has not seen those days.
    since, dataset = retired_at - settings.finops.stale_after - DAY, table.dataset
    found = await gather(read_buckets(client, e, since=since, until=now) for e in dataset.urns)
    reads = reads_in((e for buckets in found for e in buckets), settings.datahub.service_accounts)
    return dataset, latest(reads, consumers_in(graph, dataset.urn, since))


async def noted_uses(client: DataHubClient, run_ids: Iterable[str]) -> dict[str, Uses]:
    """Read the uses that earlier checks have noted, by run."""
    urns = {run_id: document_urn(run_id) for run_id in run_ids}
    found = await client.read_values(urns.values(), "documentInfo")
    return {run_id: _noted_in(found[urn]["documentInfo"]) for run_id, urn in urns.items()}


async def _uses_of(
    client: DataHubClient, settings: Settings, decision: Decision, now: datetime
) -> tuple[Dataset | None, Uses]:
    """The table and all its uses since, or nothing if it is gone or has been restored."""
    actor = settings.datahub.actor
    dataset = as_dataset((await read_tables(client, [decision.dataset]))[0])
    if not stands(decision, await read_deprecations(client, dataset, actor)):
        return None, {}
    present, uses = await read_uses(
        client, settings, decision.dataset, retired_at=decision.decided_at, now=now
    )
    noted = await noted_uses(client, [decision.run_id])
    return present, latest(noted[decision.run_id], uses) if present else {}


def _may_warn(settings: Settings, dataset: Dataset) -> bool:
    return not settings.shadow and may_write(dataset, settings.datahub.write_allowlist)


async def _warn(
    client: DataHubClient, jira: JiraClient | None, decision: Decision, uses: Uses, when: Json
) -> None:
    noted = (await noted_uses(client, [decision.run_id]))[decision.run_id]
    if not (new := {topic: each for topic, each in uses.items() if noted.get(topic) != each}):
        return
    lead = _lead(decision)
    if jira and (ticket := await _ticket_of(jira, decision)):
        try:
            for topic in sorted(new):
                warning = paragraph(f"Do not drop {decision.table}. {new[topic]}")
                await jira.ensure_comment(ticket.id, topic, (warning,))
            await jira.ensure_lead(ticket.id, lead)
        except Refused:
            if not ticket.done:  # many workflows lock a ticket that people have closed
                raise
    # Last, so that the next check makes up for a comment that failed.
    await edit_aspect(client, decision.urn, "documentInfo", _note(uses, lead, when))


async def _ticket_of(jira: JiraClient, decision: Decision) -> Ticket | None:
    """By its key, which finds it in another project too, or else by the run's label."""
    label = ticket_label(decision.run_id)
    for link in (e for e in decision.links if e.kind == "ticket" and _KEY.fullmatch(e.label)):
        known = Ticket(id=link.label, key=link.label, url="")
        if ticket := await jira.present_state(known, label):
            return ticket
    return next(iter(await jira.find_tickets(label)), None)


def _lead(decision: Decision) -> Prose:
    dataset = quote(decision.dataset)
    return (
        paragraph(
            "Do not drop the table: it has been used since it was retired. For when and by whom: ",
            Code(f"tidegate why {dataset}"),
        ),
        paragraph("To keep it: ", Code(f"tidegate finops restore {dataset}")),
    )


def _note(uses: Uses, lead: Prose, when: Json) -> AspectEdit:
    def edit(current: Json | None) -> Json | None:
        if current is None or (every := latest(_noted_in(current), uses)) == _noted_in(current):
            return None
        properties, text = current.get("customProperties", {}), current["contents"]["text"]
        above = "" if _USED in properties else f"{to_markdown(lead)}\n\n"
        return {
            **current,
            "contents": {**current["contents"], "text": above + text},
            "customProperties": properties | {_USED: json.dumps(every)},
            "lastModified": when,
        }

    return edit


def _noted_in(document: Json) -> Uses:
    with suppress(KeyError, ValidationError):
        return _USES.validate_json(document["customProperties"][_USED])
    return {}
