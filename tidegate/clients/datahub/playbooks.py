"""The systems that read a dataset, and the playbooks that DataHub holds for them."""

from collections.abc import Iterable, Sequence

from tidegate.clients.datahub.catalog import Catalog
from tidegate.clients.datahub.client import DataHubClient
from tidegate.config import Settings
from tidegate.config.incidents import IncidentSettings
from tidegate.incidents.playbooks import HOLDERS, playbooks_of
from tidegate.model.catalog import Dataset
from tidegate.model.incidents import ExposedAsset, Exposure
from tidegate.model.lineage import Consumer
from tidegate.model.urns import entity_type

_PROPERTIES = "structuredProperties"


async def read_exposure(client: DataHubClient, settings: Settings, dataset: Dataset) -> Exposure:
    """Raises if playbooks cannot be read, since that would pass for there being none."""
    impact = await Catalog(client, settings.datahub).downstream(dataset)
    systems = _systems([each for each in impact.consumers if each.urn not in dataset.urns])
    assets = await _with_playbooks(client, settings.incidents, systems)
    return Exposure(assets=assets, gaps=impact.gaps)


def _systems(consumers: Sequence[Consumer]) -> list[ExposedAsset]:
    """One for each set of siblings, under the warehouse's URN."""
    by_urn = {each.urn: each for each in consumers}
    # A pair counts also where only one of the two names the other.
    groups = {urn: {urn} for urn in by_urn}
    for each in consumers:
        joined = groups[each.urn].union(*(groups.get(urn, ()) for urn in each.siblings))
        groups.update(dict.fromkeys(joined, joined))
    systems = {}
    for group in groups.values():
        first, *others = members = sorted(
            (by_urn[urn] for urn in group), key=lambda each: (each.platform == "dbt", each.urn)
        )
        systems[first.urn] = ExposedAsset(
            urn=first.urn,
            name=first.name,
            siblings=tuple(each.urn for each in others),
            owners=tuple(sorted({owner for each in members for owner in each.owners})),
        )
    return [systems[urn] for urn in sorted(systems)]


async def _with_playbooks(
    client: DataHubClient, settings: IncidentSettings, systems: Iterable[ExposedAsset]
) -> tuple[ExposedAsset, ...]:
    systems = list(systems)
    # A server that does not know an entity's type refuses the whole batch.
    holders = (urn for each in systems for urn in each.urns if entity_type(urn) in HOLDERS)
    found = await client.read_many(dict.fromkeys(holders, (_PROPERTIES,)))
    held = {urn: each[_PROPERTIES].value for urn, each in found.items() if _PROPERTIES in each}
    return tuple(
        each.replace(playbooks=playbooks_of({urn: held.get(urn) for urn in each.urns}, settings))
        for each in systems
    )
