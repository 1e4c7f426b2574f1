"""The questions that tidegate asks of DataHub, answered in its own values."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager

from tidegate.catalog.assets import columns_of
from tidegate.catalog.consumers import impact_of
from tidegate.catalog.lineage import Direction, Impact
from tidegate.catalog.model import Aspect, Dataset, SchemaVersion
from tidegate.catalog.siblings import as_dataset
from tidegate.catalog.walk import Budget, Graph, walk
from tidegate.clients.datahub import names
from tidegate.clients.datahub.client import AspectValues, DataHubClient
from tidegate.clients.http import new_http_client
from tidegate.config.settings import DataHubSettings
from tidegate.core.batches import chunks, gather
from tidegate.core.changes import Schemas
from tidegate.core.urns import entity_type, user_urn

_SCHEMA = "schemaMetadata"
_MOST_VERSIONS = 200
_VERSIONS_AT_ONCE = 10
_MEMBERSHIPS = {
    "IsMemberOfGroup": ("groupMembership", "groups"),
    "IsMemberOfNativeGroup": ("nativeGroupMembership", "nativeGroups"),
}
_USER_ASPECTS = ("corpUserInfo", "corpUserStatus", "status")


class DataHubReader:
    """Reads tables, schemas, lineage, owners and groups from DataHub."""

    def __init__(self, client: DataHubClient, settings: DataHubSettings) -> None:
        self.client = client
        self.budget = Budget(settings.max_lineage_assets, settings.max_lineage_hops)

    async def resolve(self, text: str, *, or_removed: bool = False) -> Dataset:
        """Return the table that a URN, a page URL or a name means, whichever sibling it names."""
        return await names.resolve(self.client, text, or_removed=or_removed)

    async def schema_holder(self, dataset: Dataset) -> tuple[str, Aspect] | None:
        """Return the first sibling with a schema, and that schema. Each has its own versions."""
        found = await self.client.read_many(dict.fromkeys(dataset.urns, (_SCHEMA,)))
        for urn in dataset.urns:
            if (latest := found.get(urn, {}).get(_SCHEMA)) and latest.value.get("fields"):
                return urn, latest
        return None

    async def latest_schema(self, dataset: Dataset) -> SchemaVersion:
        """Read the current schema: version 0, with no columns, if DataHub has none."""
        versions = await self.schema_versions(dataset, most=1)
        return versions[-1] if versions else SchemaVersion(version=0, columns=())

    async def schema_versions(
        self, dataset: Dataset, *, most: int = _MOST_VERSIONS
    ) -> tuple[SchemaVersion, ...]:
        """Read the `most` latest retained schemas, oldest first, from `schema_holder`."""
        if (holder := await self.schema_holder(dataset)) is None:
            return ()
        urn, latest = holder
        history = [latest]
        # A batch holds one version for each URN, so each version takes a request.
        older = range(latest.version - 1, 0, -1)[: most - 1]
        for numbers in chunks(older, _VERSIONS_AT_ONCE):
            stored = await gather(self.client.read(urn, _SCHEMA, number) for number in numbers)
            history += filter(None, stored)
            if stored[-1] is None:
                break
        return tuple(
            SchemaVersion(version=schema.version, columns=columns_of(schema.value))
            for schema in reversed(history)
        )

    async def downstream(self, dataset: Dataset, columns: Sequence[str] = ()) -> Impact:
        """List every consumer. `columns` shows which of them they reach, and leaves nobody out."""
        return impact_of(await self.downstream_graph(dataset, columns=bool(columns)), columns)

    async def downstream_graph(self, dataset: Dataset, *, columns: bool) -> Graph:
        """Walk the table's downstream lineage, with column lineage if `columns` is set."""
        return await walk(
            self.client, dataset.urns, Direction.DOWNSTREAM, self.budget, columns=columns
        )

    async def upstream(self, dataset: Dataset) -> Impact:
        """List everything that feeds the table, at table level, in the result's `consumers`."""
        return impact_of(await walk(self.client, dataset.urns, Direction.UPSTREAM, self.budget))

    async def schemas_near(self, dataset: Dataset, impact: Impact) -> Schemas:
        """Read the current schemas of the other tables that the direct consumers read."""
        readers = await names.read_tables(
            self.client, (consumer.urn for consumer in impact.consumers if consumer.direct)
        )
        inputs = {urn for table in readers for asset in table for urn in asset.inputs}
        others = {urn for urn in inputs if entity_type(urn) == "dataset"} - set(dataset.urns)
        tables = [as_dataset(table) for table in await names.read_tables(self.client, others)]
        found = await self.client.read_values((u for table in tables for u in table.urns), _SCHEMA)
        schemas: Schemas = {}
        # Where two platforms have a table of one name, SQL means the one beside the dataset.
        for table in sorted(tables, key=lambda table: table.platform != dataset.platform):
            for urn in table.urns:
                if columns := columns_of(found[urn][_SCHEMA]):
                    schemas.setdefault(table.table, {each.name: each.type for each in columns})
        schemas.pop(dataset.table, None)
        return schemas

    async def owners(self, urns: Iterable[str]) -> frozenset[str]:
        """Return the users and groups that own any of these assets, soft-deleted ones aside."""
        found = await self.client.read_values(sorted(urns), "ownership", "status")
        live = (asset for asset in found.values() if not asset["status"].get("removed"))
        return frozenset(e["owner"] for asset in live for e in asset["ownership"].get("owners", ()))

    async def members(self, principals: Iterable[str]) -> frozenset[str]:
        """Return the URNs of the active users among these users and in these groups."""
        urns = set(map(user_urn, principals))
        groups = await self._live_groups({urn for urn in urns if entity_type(urn) == "corpGroup"})
        named = {urn for urn in urns if entity_type(urn) == "corpuser"}.union(*groups.values())
        edges = self.client.relationships(list(_MEMBERSHIPS), sorted(groups))
        indexed = {edge.source async for edge in edges}
        aspects = [*_USER_ASPECTS, *(aspect for aspect, _ in _MEMBERSHIPS.values())]
        found = await self.client.read_values(sorted(named | indexed), *aspects)
        # The index may still list somebody who has left the group; their own aspect does not.
        confirmed = {
            urn
            for urn, user in found.items()
            for aspect, field in _MEMBERSHIPS.values()
            if groups.keys() & user[aspect].get(field, ())
        }
        return frozenset(urn for urn in named | confirmed if _is_active(found[urn]))

    async def _live_groups(self, urns: set[str]) -> dict[str, list[str]]:
        """The groups that are not soft-deleted, each with the members that it lists itself."""
        found = await self.client.read_values(sorted(urns), "corpGroupInfo", "status")
        return {
            urn: group["corpGroupInfo"].get("members", [])
            for urn, group in found.items()
            if not group["status"].get("removed")
        }


@asynccontextmanager
async def open_reader(settings: DataHubSettings) -> AsyncIterator[DataHubReader]:
    """Open a reader with its own HTTP client, for a command that talks to DataHub alone."""
    async with new_http_client() as http:
        yield DataHubReader(DataHubClient(settings, http), settings)


def _is_active(user: AspectValues) -> bool:
    gone = user["corpUserStatus"].get("status") == "SUSPENDED" or user["status"].get("removed")
    return bool(user["corpUserInfo"].get("active", True)) and not gone
