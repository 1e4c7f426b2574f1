"""What one run writes to DataHub: the pending tag and the incident, and the way to write once."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence

from tidegate.clients.datahub import DataHubClient
from tidegate.clients.datahub.writing import edits
from tidegate.clients.datahub.writing.once import AspectEdit, Json, ensure_aspect
from tidegate.config.settings import DataHubSettings
from tidegate.core.markdown import to_markdown
from tidegate.core.prose import Prose
from tidegate.core.urns import tag_urn
from tidegate.core.value import digest_of
from tidegate.runs.keys import document_urn
from tidegate.runs.state import Ending, RunHeader
from tidegate.store import Store

_TAG_DESCRIPTION = "A column of this dataset changed, and tidegate is repairing what reads it."
_OURS = "tidegate."
_STARTED = "tidegate.started_at"
LONGEST_STORY = 200_000


class CatalogWriter:
    """Timestamps come from the run, so that every attempt writes the same bytes."""

    def __init__(
        self, client: DataHubClient, store: Store, settings: DataHubSettings, run: RunHeader
    ) -> None:
        self.client = client
        self._store = store
        self._settings = settings
        self.run = run
        self.actor = settings.actor
        self._tag = tag_urn(settings.pending_tag)

    async def hold_pending_tag(self) -> None:
        await asyncio.to_thread(self._store.holds.take, self.run.dataset.urn, self.run.id)
        await self.put_tag_on("tag on", self._settings.pending_tag, _TAG_DESCRIPTION)

    async def release_pending_tag(self, is_open: Callable[[str], Awaitable[bool]]) -> None:
        """Take the tag off unless another run, which `is_open` vouches for, holds the dataset."""

        async def held_by_others() -> bool:
            holders = await asyncio.to_thread(self._store.holds.holders, self.run.dataset.urn)
            return any([await is_open(other) for other in holders if other != self.run.id])

        await asyncio.to_thread(self._store.holds.release, self.run.dataset.urn, self.run.id)
        if not await held_by_others():
            await self.ensure_on_assets("tag off", "globalTags", edits.remove_tag(self._tag))
        # A run that began just now saw the tag still on, and wrote nothing.
        if await held_by_others():
            await self.ensure_on_assets("tag back on", "globalTags", edits.add_tag(self._tag))
            if not await held_by_others():
                await self.ensure_on_assets(
                    "tag off again", "globalTags", edits.remove_tag(self._tag)
                )

    async def raise_incident(self, title: str, description: Prose) -> None:
        edit = edits.raise_incident(
            title,
            to_markdown(description),
            await self.assets(),
            f"Being repaired by the run {self.run.id}.",
            self.stamp,
        )
        await self.ensure("raise", self.run.key.incident_urn, "incidentInfo", edit)

    async def settle_incident(self, ending: Ending, message: str) -> None:
        edit = edits.settle_incident(resolved=ending.repaired, message=message, when=self.stamp)
        await self.ensure("settle", self.run.key.incident_urn, "incidentInfo", edit)

    async def rewrite_document(
        self, title: str, story: Prose, assets: Sequence[str], properties: Mapping[str, str]
    ) -> None:
        """For a run that can be replayed: the document is that of its latest execution."""
        started = {_STARTED: self.run.started_at.isoformat(timespec="microseconds")}
        text = to_markdown(story, limit=LONGEST_STORY)
        publish = edits.publish_document(title, text, assets, {**properties, **started}, self.stamp)
        edit = edits.rewrite_document(publish, _OURS, _STARTED)
        await self.ensure("publish", document_urn(self.run.id), "documentInfo", edit)

    @property
    def stamp(self) -> Json:
        return edits.stamp(self.run.updated_at, self.actor)

    async def assets(self) -> list[str]:
        """The siblings that exist. Writing to one that does not would create it."""
        urns = self.run.dataset.urns
        keys = await asyncio.gather(*(self.client.read(urn, "datasetKey") for urn in urns))
        return [urn for urn, key in zip(urns, keys, strict=True) if key]

    async def put_tag_on(self, transition: str, name: str, description: str) -> None:
        tag = tag_urn(name)
        await self.ensure("define tag", tag, "tagProperties", edits.define_tag(name, description))
        await self.ensure_on_assets(transition, "globalTags", edits.add_tag(tag))

    async def ensure_on_assets(self, transition: str, aspect: str, edit: AspectEdit) -> None:
        for urn in await self.assets():
            await self.ensure(transition, urn, aspect, edit)

    async def ensure(self, transition: str, urn: str, aspect: str, edit: AspectEdit) -> None:
        key = digest_of([self.run.id, self.run.started_at, transition, urn])
        await ensure_aspect(self.client, self._store.ledger, key, urn, aspect, edit)
