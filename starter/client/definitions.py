"""The tags and structured properties that DataHub must know before they can be used."""

from dataclasses import replace

from tidegate.catalog.properties import DECISIONS, LAST_RISK, LAST_VERDICT, REVIEW_BY, Property
from tidegate.change.datahub import MET, READINESS, READINESS_RUN, TOTAL
from tidegate.clients.datahub import DataHubClient
from tidegate.clients.datahub.writing import edits
from tidegate.clients.datahub.writing.edits import ensure_properties
from tidegate.clients.datahub.writing.once import AspectEdit, edit_aspect
from tidegate.config import Settings
from tidegate.core.errors import Conflict, Refused
from tidegate.core.urns import tag_urn
from tidegate.incident.playbooks import NEWER_HOLDERS, playbook_properties

_RECORDED = (DECISIONS, LAST_VERDICT, LAST_RISK, REVIEW_BY, READINESS, READINESS_RUN, MET, TOTAL)


def our_properties(settings: Settings) -> tuple[Property, ...]:
    """The structured properties that tidegate reads or writes."""
    return (*_RECORDED, *playbook_properties(settings.incidents))


async def undefined_properties(client: DataHubClient, settings: Settings) -> list[Property]:
    """Those of tidegate's properties that DataHub does not define."""
    ours = our_properties(settings)
    found = await client.read_many({each.urn: ["propertyDefinition"] for each in ours})
    return [each for each in ours if not found.get(each.urn)]


async def define_all(client: DataHubClient, settings: Settings) -> dict[str, bool]:
    """Define what DataHub lacks, and say for each URN whether this call did.

    A definition that exists is left as it is.
    """
    created: dict[str, bool] = {}

    async def ensure(_transition: str, urn: str, aspect: str, edit: AspectEdit) -> None:
        created[urn] = await _create(client, urn, aspect, edit)

    tags = {
        settings.datahub.pending_tag: "A column changed, and tidegate is repairing what reads it.",
        settings.finops.notice_tag: "This table looks unused, and its retirement is under way.",
    }
    for name, description in tags.items():
        await ensure("define", tag_urn(name), "tagProperties", edits.define_tag(name, description))
    await ensure_properties(ensure, "define", (), dict.fromkeys(_RECORDED))
    for each in playbook_properties(settings.incidents):
        widest = replace(each, entity_types=(*each.entity_types, *NEWER_HOLDERS))
        try:
            await ensure_properties(ensure, "define", (), {widest: None})
        except Refused:
            await ensure_properties(ensure, "define", (), {each: None})
    return created


async def _create(client: DataHubClient, urn: str, aspect: str, edit: AspectEdit) -> bool:
    """Write an aspect that is absent. That can be repeated, so the store keeps no record."""
    try:
        return await edit_aspect(client, urn, aspect, edit)
    except Conflict:
        return False
