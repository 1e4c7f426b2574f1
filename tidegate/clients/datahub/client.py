"""DataHub's HTTP API: versioned aspects, and the graph, search and timeseries indexes."""

import asyncio
import json
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any
from urllib.parse import quote

import httpx

from tidegate.catalog.lineage import Relationship
from tidegate.catalog.model import Aspect
from tidegate.clients.datahub.batching import ask, is_batching
from tidegate.clients.http import HttpService
from tidegate.config.settings import DataHubSettings
from tidegate.core.batches import chunks, gather
from tidegate.core.errors import Conflict, OutcomeUnknown, Refused, SetupError, Unavailable
from tidegate.core.urns import entity_type

ABSENT = -1
"""The version of an aspect that does not exist."""

AspectValues = dict[str, dict[str, Any]]
"""One entity's aspects by name, without their versions."""

_Requests = Mapping[str, Mapping[str, object]]

_CONCURRENT_READS = 6
_URNS_PER_READ = 200
_MOST_URNS_TO_SHARE = 4
_MOST_VALUES_TO_SHARE = 500
_URNS_PER_FILTER = 4000
_PAGE_SIZE = 1000
_MOST_POINTS = 10_000
_EVENTS_PER_POLL = 500
_TO_READ = "View Entity Page, in a policy with no resource filter"
_TO_POLL = "the platform privilege to read metadata change log events"
_TIMESERIES_PRIVILEGES = {
    "datasetUsageStatistics": "Get Timeseries Aspect API and View Dataset Usage",
    "datasetProfile": "Get Timeseries Aspect API and View Dataset Profile",
    "operation": "Get Timeseries Aspect API and View Dataset Operations",
}
# Other validation failures also answer 412; only a version conflict names both versions.
_VERSION_CONFLICT = re.compile(r"Expected version -?\d+, actual version (-?\d+)")


class DataHubClient:
    """Reads and writes aspects, and queries the indexes, in DataHub's own terms."""

    def __init__(self, settings: DataHubSettings, http: httpx.AsyncClient) -> None:
        def headers() -> dict[str, str]:
            token = settings.token.read()
            return {"Authorization": f"Bearer {token}"} if token else {}

        self._service = HttpService(http, "DataHub", settings.url, settings.token, headers)
        self._read_slots = asyncio.Semaphore(_CONCURRENT_READS)

    async def server_version(self) -> str:
        """Return a version such as `v1.7.0`, or `unknown`. This does not test the token."""
        config = await self._read_json("GET", "/config")
        if "noCode" not in config:
            raise self._wrong_server()
        release = config.get("versions", {}).get("acryldata/datahub", {})
        return str(release.get("version", "unknown"))

    async def read(self, urn: str, aspect: str, version: int | None = None) -> Aspect | None:
        """Read an aspect's latest value, or the given version while DataHub retains it."""
        if version is not None:
            request = {aspect: _at_version(version)}
            stored = (await self._batch_get({urn: request}, version)).get(urn, {}).get(aspect)
            if stored is not None:
                return stored
        # A server may keep the latest value as version 0 alone, and not under its own number.
        latest = (await self.read_many({urn: [aspect]})).get(urn, {}).get(aspect)
        return latest if latest and version in (None, latest.version) else None

    async def read_many(self, wanted: Mapping[str, Sequence[str]]) -> dict[str, dict[str, Aspect]]:
        """Read the named aspects of each URN. What does not exist is left out."""
        batches = await gather(
            self._batch_get({urn: {name: {} for name in wanted[urn]} for urn in urns})
            for urns in chunks(list(wanted), _URNS_PER_READ)
        )
        return {urn: aspects for batch in batches for urn, aspects in batch.items()}

    async def read_values(self, urns: Iterable[str], *aspects: str) -> dict[str, AspectValues]:
        """Read the same aspects of each URN. One that does not exist has an empty value."""
        values: dict[str, AspectValues] = {urn: {name: {} for name in aspects} for urn in urns}
        for urn, found in (await self.read_many(dict.fromkeys(values, aspects))).items():
            values[urn] |= {name: aspect.value for name, aspect in found.items()}
        return values

    async def relationships(
        self, types: Sequence[str], urns: Sequence[str], *, outgoing: bool = False
    ) -> AsyncIterator[Relationship]:
        """Yield the edges into these entities, or out of them. The index lags behind writes."""
        path, query = "/openapi/v3/relationship/scroll", {"relationshipTypes": list(types)}
        side = "sourceFilter" if outgoing else "destinationFilter"

        async def edges(batch: Sequence[Sequence[str]]) -> AsyncIterator[Any]:
            for some in _for_filters(batch):
                where = _filter("urn", "EQUAL", *some)
                async for edge in self._scroll(path, query, {side: where}, "results"):
                    yield edge

        async def all_edges(batch: Sequence[Sequence[str]]) -> list[Any]:
            return [edge async for edge in edges(batch)]

        if not _may_share(urns):
            async for edge in edges([urns]):
                yield _relationship(edge)
            return
        own = set(urns)
        for edge in await ask((self, side, *types), urns, all_edges):
            if edge["source" if outgoing else "destination"]["urn"] in own:
                yield _relationship(edge)

    def search(
        self, kind: str, query: str = "*", *, include_removed: bool = False
    ) -> AsyncIterator[str]:
        """Yield URNs from the search index. It can be minutes behind: confirm them by reading."""
        return self._search([kind], query=query, includeSoftDelete=include_removed)

    async def timeseries(
        self,
        urn: str,
        aspect: str,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        most: int = _MOST_POINTS,
    ) -> list[dict[str, Any]]:
        """Read the `most` newest points of the period, oldest first. The index lags writes.

        Raises Refused if the token lacks the privilege that this aspect has to itself.
        """
        query = {"urn": urn, "entity": entity_type(urn), "aspect": aspect, "limit": most}
        bounds = {"startTimeMillis": since, "endTimeMillis": until}
        query |= {name: int(at.timestamp() * 1000) for name, at in bounds.items() if at}
        async with self._read_slots:
            response = await self._service.read(
                "POST",
                "/aspects",
                params={"action": "getTimeseriesAspectValues"},
                headers={"X-RestLi-Protocol-Version": "2.0.0"},
                json=query,
                also=(403, 404, 405),
            )
        if response.status_code == 403:
            needs = _TIMESERIES_PRIVILEGES.get(aspect, "Get Timeseries Aspect API")
            raise Refused(
                f"DataHub does not let this token view the {aspect} of {urn}.", f"Grant it {needs}."
            )
        try:
            stored = self._reply(response)["value"]["values"]
            points = [_json_in_bytes(each["aspect"]["value"]) for each in stored]
            return sorted(points, key=lambda point: point["timestampMillis"])
        except (KeyError, TypeError, ValueError):
            raise self._wrong_server() from None

    async def last_observed(self, urn: str, aspect: str, version: int = 0) -> datetime | None:
        """Return when an ingestion last sent this version, if DataHub retains it and says.

        DataHub holds the latest as version 0 alone, and not under its own number.
        """
        metadata = await self._system_metadata(urn, aspect, _at_version(version))
        millis = metadata.get("lastObserved")
        return datetime.fromtimestamp(millis / 1000, UTC) if millis else None

    async def system_metadata(self, urns: Sequence[str], *aspects: str) -> dict[str, AspectValues]:
        """Read when, and by which ingestion run, these aspects of each dataset were written."""
        found: dict[str, AspectValues] = {urn: {name: {} for name in aspects} for urn in urns}
        for some in chunks(urns, _URNS_PER_READ):
            wanted = {urn: {name: dict[str, object]() for name in aspects} for urn in some}
            for entity in (await self._read_entities(wanted)).get("dataset", ()):
                found[entity["urn"]] = {
                    name: entity.get(name, {}).get("systemMetadata") or {} for name in aspects
                }
        return found

    async def senders(self, urn: str, aspect: str) -> set[str]:
        """Return the names of the last two ingestion runs to send an aspect, and of the recipe."""
        metadata = await self._system_metadata(urn, aspect, {})
        names = (metadata.get(field) for field in ("runId", "lastRunId", "pipelineName"))
        return {name for name in names if name and name != "no-run-id-provided"}

    async def changes(self, offset: str | None, seconds: int = 1) -> tuple[list[str], str]:
        """Read the change log's next events as Avro JSON, and the offset after them.

        Without an offset it starts at the end. DataHub waits `seconds` for the page to fill.
        """
        params = {
            "topic": "MetadataChangeLog_Versioned_v1",
            "limit": _EVENTS_PER_POLL,
            "pollTimeoutSeconds": seconds,
            **({"offsetId": offset} if offset else {}),
        }
        page = await self._read_json("GET", "/openapi/v1/events/poll", _TO_POLL, params=params)
        try:
            return [each.get("value") or "" for each in page.get("events") or ()], page["offsetId"]
        except (AttributeError, KeyError, TypeError):
            raise self._wrong_server() from None

    def holders_of(self, property_name: str, kinds: Sequence[str]) -> AsyncIterator[str]:
        """Yield the entities that have a structured property. It lags, like `search`."""
        return self._search(kinds, _filter(f"structuredProperties.{property_name}", "EXISTS"))

    async def having(
        self, kind: str, field: str, *values: str, include_removed: bool = False
    ) -> AsyncIterator[str]:
        """Yield the entities whose field is exactly one of `values`, or is set if none is given.

        It lags, like `search`. DataHub's v3 filters have no equality that ignores case.
        """
        params = {"includeSoftDelete": True} if include_removed else {}

        def hits(wanted: Sequence[str]) -> AsyncIterator[str]:
            where = _filter(field, "EQUAL" if wanted else "EXISTS", *wanted)
            return self._search([kind], where, **params)

        async def has_any(batch: Sequence[Sequence[str]]) -> bool:
            if len(batch) == 1:
                return True
            for some in _for_filters(batch):
                if await anext(hits(some), None):
                    return True
            return False

        # A hit does not say which value it has, so only "none at all" is an answer to share.
        if not _may_share(values) or await ask((self, kind, field, *params), values, has_any):
            async for urn in hits(values):
                yield urn

    async def write(self, urn: str, aspect: str, value: dict[str, Any], if_version: int) -> int:
        """Replace the aspect if it is still at `if_version`, and return its version now.

        Sent once. Raises Conflict if it is at another, and OutcomeUnknown if no answer came.
        """
        await asyncio.to_thread(_validate, aspect, value)
        # DataHub honours the precondition only inside the body, and only when not async.
        proposal = {"value": value, **_at_version(if_version)}
        response = await self._upsert(urn, aspect, proposal, also=(412,))
        if response.status_code == 412:
            if conflict := _VERSION_CONFLICT.search(response.text):
                raise Conflict(
                    f"The {aspect} of {urn} is at version {conflict[1]}, not {if_version}.",
                    "Read it again.",
                )
            raise self._service.failure(response)
        if response.status_code == 202:
            raise OutcomeUnknown(f"DataHub only queued the {aspect} of {urn}.", "Read it again.")
        reply = self._service.json(response)
        entities = self._entities([reply] if isinstance(reply, dict) else reply)
        written = entities.get(urn, {}).get(aspect)
        if written is None:
            raise Refused(
                f"DataHub answered without storing the {aspect} of {urn}.",
                "Check that this version of DataHub has that aspect for that kind of entity.",
            )
        return written.version

    async def add_point(self, urn: str, aspect: str, value: dict[str, Any]) -> None:
        """Add to a timeseries. The same timestamp and `messageId` overwrite the earlier point."""
        await asyncio.to_thread(_validate, aspect, value)
        await self._upsert(urn, aspect, {"value": value})

    async def _upsert(
        self, urn: str, aspect: str, proposal: object, also: Sequence[int] = ()
    ) -> httpx.Response:
        """Send one aspect to the batch route or, if that is forbidden, to the entity's own.

        The batch route asks for the right to edit every entity of the type. The other asks only
        about this URN, but has it in the path, where a proxy may refuse an escaped slash.
        """
        path = f"/openapi/v3/entity/{entity_type(urn)}"
        params = {"async": False, "systemMetadata": True}
        send = partial(self._service.write, "POST", also=(403, *also))
        response = await send(path, params=params, json=[{"urn": urn, aspect: proposal}])
        if response.status_code == 403:
            path += f"/{quote(urn, safe='')}/{aspect}"
            params["createIfNotExists"] = False
            response = await send(path, params=params, json=proposal)
        if response.status_code == 403:
            raise self._forbidden(response, f"Edit Entity on {urn}")
        return response

    async def _batch_get(
        self, requests: Mapping[str, Mapping[str, object]], unnumbered: int = 1
    ) -> dict[str, dict[str, Aspect]]:
        reply = await self._read_entities(requests)
        return {
            # Asked only for aspects that it does not know, DataHub sends all that it has.
            urn: {name: aspect for name, aspect in found.items() if name in requests[urn]}
            for entities in reply.values()
            for urn, found in self._entities(entities, unnumbered).items()
            if urn in requests
        }

    async def _system_metadata(self, urn: str, aspect: str, request: object) -> dict[str, Any]:
        kind = entity_type(urn)
        reply = await self._read_entities({urn: {aspect: request}})
        found = (entity.get(aspect, {}).get("systemMetadata") for entity in reply.get(kind, ()))
        return next(filter(None, found), {})

    async def _read_entities(self, requests: _Requests) -> dict[str, Any]:
        """The entities by type. Requests for the same versions may share a batch."""
        if len(requests) > _MOST_URNS_TO_SHARE:
            return await self._send_reads([requests])
        versions = frozenset(str(each) for asked in requests.values() for each in asked.values())
        kind = (self, versions) if len(versions) == 1 else object()
        reply = await ask(kind, requests, self._send_reads)
        try:
            return {
                name: [each for each in entities if each["urn"] in requests]
                for name, entities in reply.items()
            }
        except (KeyError, TypeError):
            raise self._wrong_server() from None

    async def _send_reads(self, batch: Sequence[_Requests]) -> dict[str, Any]:
        by_urn: dict[str, dict[str, object]] = defaultdict(dict)
        for urn, aspects in (each for requests in batch for each in requests.items()):
            by_urn[urn].update(aspects)
        by_type = defaultdict(list)
        for urn, aspects in by_urn.items():
            by_type[entity_type(urn)].append({"urn": urn, **aspects})
        path = "/openapi/v3/entity/generic/batchGet"
        return await self._read_json("POST", path, params={"systemMetadata": True}, json=by_type)

    def _entities(self, reply: Any, unnumbered: int = 1) -> dict[str, dict[str, Aspect]]:
        """Parse a reply's aspects. Rows from before DataHub 0.14 get the version `unnumbered`."""
        try:
            return {
                entity["urn"]: {
                    name: Aspect(
                        stored["value"],
                        int((stored.get("systemMetadata") or {}).get("version") or unnumbered),
                    )
                    for name, stored in entity.items()
                    if isinstance(stored, dict)
                }
                for entity in reply
            }
        except (KeyError, TypeError, ValueError):
            raise self._wrong_server() from None

    async def _search(
        self, kinds: Sequence[str], where: object = None, **params: object
    ) -> AsyncIterator[str]:
        query = {"query": "*", "skipCache": True, **params}
        body = {"entities": list(kinds), **({"filter": where} if where else {})}
        async for entity in self._scroll("/openapi/v3/entity/scroll", query, body, "entities"):
            yield entity["urn"]

    async def _scroll(
        self, path: str, params: Mapping[str, object], body: object, items: str
    ) -> AsyncIterator[Any]:
        position: dict[str, str] = {}
        while True:
            page = await self._read_json(
                "POST", path, params={**params, "count": _PAGE_SIZE, **position}, json=body
            )
            if not isinstance(page.get(items), list):
                raise self._wrong_server()
            for item in page[items]:
                yield item
            if not page.get("scrollId"):
                return
            if page["scrollId"] == position.get("scrollId"):
                raise Unavailable(f"DataHub keeps sending the same page of {path}.", "Try again.")
            position = {"scrollId": page["scrollId"]}

    async def _read_json(
        self, method: str, path: str, needs: str = _TO_READ, **request: Any
    ) -> dict[str, Any]:
        async with self._read_slots:
            response = await self._service.read(method, path, also=(403, 404, 405), **request)
        if response.status_code == 403:
            raise self._forbidden(response, needs)
        return self._reply(response)

    def _reply(self, response: httpx.Response) -> dict[str, Any]:
        reply = self._service.json(response) if response.is_success else None
        if not isinstance(reply, dict):
            raise self._wrong_server()
        return reply

    def _forbidden(self, response: httpx.Response, needs: str) -> SetupError:
        return SetupError(str(self._service.failure(response)), f"It takes {needs}.")

    def _wrong_server(self) -> SetupError:
        return SetupError(
            f"{self._service.url} does not answer as DataHub 1.6 or later does.",
            "Set datahub.url or DATAHUB_GMS_URL to the metadata service (GMS), not the web app.",
        )


def _may_share(values: Sequence[str]) -> bool:
    return is_batching() and 0 < len(values) <= _MOST_VALUES_TO_SHARE


def _for_filters(batch: Sequence[Sequence[str]]) -> Iterable[Sequence[str]]:
    """The values of several questions, each once, in as few filters as will hold them."""
    return chunks(list(dict.fromkeys(each for some in batch for each in some)), _URNS_PER_FILTER)


def _relationship(edge: Any) -> Relationship:
    return Relationship(edge["relationshipType"], edge["source"]["urn"], edge["destination"]["urn"])


def _at_version(version: int) -> dict[str, object]:
    return {"headers": {"If-Version-Match": str(version)}}


def _filter(field: str, condition: str, *values: str) -> object:
    return {"and": [{"criteria": [{"field": field, "values": values, "condition": condition}]}]}


def _json_in_bytes(text: str) -> Any:
    """Parse JSON from a `bytes` field, which DataHub spells as one character for each byte."""
    with suppress(UnicodeError):  # then the server sent plain text
        text = text.encode("latin-1").decode()
    return json.loads(text)


def _validate(aspect: str, value: dict[str, Any]) -> None:
    """Check a value against DataHub's schema. The first call blocks for a second, on imports."""
    from datahub.emitter.serialization_helper import post_json_transform
    from datahub.metadata.schema_classes import ASPECT_NAME_MAP

    if aspect not in ASPECT_NAME_MAP:
        raise Refused(f"DataHub has no aspect called {aspect!r}.", "Nothing was written.")
    invalid = Refused(f"The value is not a valid {aspect} aspect.", "Nothing was written.")
    try:
        valid = ASPECT_NAME_MAP[aspect].from_obj(post_json_transform(value)).validate()
    except Exception as error:  # The SDK's Avro layer has no common base for its errors.
        raise invalid from error
    if not valid:
        raise invalid
