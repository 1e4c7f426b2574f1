"""Reads exposed systems and playbooks from DataHub, and keeps receipts in a run's document."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from pydantic import ValidationError

from tidegate.catalog.model import Dataset
from tidegate.catalog.roles import warehouse_first
from tidegate.clients.datahub.client import DataHubClient
from tidegate.clients.datahub.decisions import read_document
from tidegate.clients.datahub.reader import DataHubReader, read_tables
from tidegate.config import Settings
from tidegate.config.incidents import IncidentSettings
from tidegate.core.errors import Refused, SetupError
from tidegate.core.urns import entity_type, short_name
from tidegate.incident.model import ExposedAsset, Exposure, IncidentReport, Receipt, Window
from tidegate.incident.playbooks import HOLDERS, NEWER_HOLDERS, playbook_properties, playbooks_of
from tidegate.runs.audit import AuditEntry
from tidegate.runs.decisions.model import RecordedAnswer
from tidegate.runs.keys import RunKey, document_urn

_PROPERTIES = "structuredProperties"
_RECEIPT = "tidegate.receipt."
_WINDOW = "tidegate.window"
_RESTORE = "Restore the document's earlier version."


async def read_exposure(client: DataHubClient, settings: Settings, dataset: Dataset) -> Exposure:
    """Read the systems downstream. Unreadable playbooks raise, or they would pass for none."""
    impact = await DataHubReader(client, settings.datahub).downstream(dataset)
    consumers = {each.urn: each for each in impact.consumers if each.urn not in dataset.urns}
    systems = {}
    for each in consumers.values():
        first, *others = sorted(
            [each.urn, *(consumers.keys() & each.siblings)], key=warehouse_first
        )
        group = [consumers[urn] for urn in (first, *others)]
        systems[first] = ExposedAsset(
            urn=first,
            name=consumers[first].name,
            siblings=tuple(others),
            owners=each.owners,
            route=min((sibling.route for sibling in group), key=len),
            direct=any(sibling.direct for sibling in group),
        )
    assets = await _with_playbooks(client, settings.incidents, list(systems.values()))
    return Exposure(assets=assets, gaps=impact.gaps)


async def read_all_playbooks(client: DataHubClient, settings: Settings) -> tuple[ExposedAsset, ...]:
    """Read each live system with a playbook; granted ones directly, whatever the index says."""
    urns = {grant.target_urn for grant in settings.grants}
    for held in playbook_properties(settings.incidents):
        # DataHub refuses to filter on a property that is not defined.
        if await client.read(held.urn, "propertyDefinition"):
            urns |= {urn async for urn in client.holders_of(held.qualified_name, HOLDERS)}
    urns = {urn for urn in urns if entity_type(urn) in (*HOLDERS, *NEWER_HOLDERS)}
    datasets = {urn for urn in urns if entity_type(urn) == "dataset"}
    tables = await read_tables(client, datasets)
    groups = [[each.urn for each in table if not each.removed] for table in tables]
    others = sorted(urns - datasets)
    found = await client.read_values(others, "status")
    groups += ([urn] for urn in others if not found[urn]["status"].get("removed"))
    systems = [
        ExposedAsset(urn=first, name=short_name(first), siblings=tuple(siblings))
        for first, *siblings in (sorted(group, key=warehouse_first) for group in groups if group)
    ]
    assets = await _with_playbooks(client, settings.incidents, systems)
    return tuple(each for each in assets if each.playbooks)


async def read_earlier(
    client: DataHubClient, key: RunKey, report: IncidentReport
) -> tuple[IncidentReport, dict[str, Receipt]]:
    """Read the recorded window, and receipts by key. A shadow run reads those of the live run."""
    run_id = key.replace(shadow=False).run_id()
    urn, properties = document_urn(run_id), await read_document(client, run_id) or {}
    return with_recorded_window(report, urn, properties), receipts_in(urn, properties)


def receipt_properties(report: IncidentReport, receipts: Iterable[Receipt]) -> dict[str, str]:
    """Encode what a replay needs, for the incident's document, which outlives every store."""
    held = {_RECEIPT + each.idempotency_key: each.model_dump_json() for each in receipts}
    window = report.window.model_dump_json()
    return {"tidegate.incident_id": report.incident_id, _WINDOW: window, **held}


def with_recorded_window(
    report: IncidentReport, urn: str, properties: Mapping[str, str]
) -> IncidentReport:
    """Fill in the window's missing ends, without which a receiver would be asked to undo more."""
    try:
        recorded = Window.model_validate_json(properties.get(_WINDOW, "{}"))
    except ValidationError:
        raise SetupError(f"The bad-data window in {urn} was edited.", _RESTORE) from None
    since, until = report.window.since or recorded.since, report.window.until or recorded.until
    if since and until and until < since:
        return report
    return report.replace(window=Window(since=since, until=until))


def receipts_in(urn: str, properties: Mapping[str, str]) -> dict[str, Receipt]:
    """Decode receipts, by key. An unreadable one raises, or it would pass for one never sent."""
    held = (text for name, text in properties.items() if name.startswith(_RECEIPT))
    try:
        return {each.idempotency_key: each for each in map(Receipt.model_validate_json, held)}
    except ValidationError:
        raise SetupError(
            f"A receipt in {urn} was edited, so what was sent before is unknown.", _RESTORE
        ) from None


def answers_in(chain: Iterable[AuditEntry]) -> tuple[RecordedAnswer, ...]:
    """List the answers of every execution, so that a replay hides no earlier approver."""
    actions = {"approve_accepted": "approve", "reject_accepted": "reject"}
    return tuple(
        RecordedAnswer.model_validate(
            entry.facts | {"action": actions[entry.event], "at": entry.at}
        )
        for entry in chain
        if entry.event in actions
    )


async def _with_playbooks(
    client: DataHubClient, settings: IncidentSettings, systems: Sequence[ExposedAsset]
) -> tuple[ExposedAsset, ...]:
    def of_types(kinds: Sequence[str]) -> dict[str, list[str]]:
        urns = (urn for each in systems for urn in each.urns)
        return {urn: [_PROPERTIES] for urn in urns if entity_type(urn) in kinds}

    found = await client.read_many(of_types(HOLDERS))
    # A server that does not know an entity's type refuses the whole batch, and holds none of them.
    for kind in NEWER_HOLDERS:
        with suppress(Refused):
            found |= await client.read_many(of_types([kind]))
    held = {urn: each[_PROPERTIES].value for urn, each in found.items() if _PROPERTIES in each}
    return tuple(
        each.replace(playbooks=playbooks_of({urn: held.get(urn) for urn in each.urns}, settings))
        for each in systems
    )
