"""Writes a run's tag, incident and decision to DataHub, each of them once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tidegate.catalog import properties
from tidegate.clients.datahub import DataHubClient
from tidegate.clients.datahub.writing import edits
from tidegate.clients.datahub.writing.once import AspectEdit, Json, ensure_aspect
from tidegate.config.settings import DataHubSettings
from tidegate.core.markdown import to_markdown
from tidegate.core.prose import Prose
from tidegate.core.urns import page_url, tag_urn
from tidegate.core.value import digest_of
from tidegate.runs.audit import AuditEntry
from tidegate.runs.decisions.documents import RunRecord, as_properties
from tidegate.runs.decisions.model import Decision
from tidegate.runs.keys import document_urn
from tidegate.runs.state import Ending, RunHeader

if TYPE_CHECKING:  # `why` reads beside this module, and must not load the store
    from tidegate.store import Store

_TAG_DESCRIPTION = "A column of this dataset changed, and tidegate is repairing what reads it."
_OURS = "tidegate."
_STARTED = "tidegate.started_at"
_LONGEST_TEXT = 200_000
_NAMED_ON_THE_ASSET = 20


@dataclass(frozen=True)
class CatalogWriter:
    """Writes to DataHub for one run. Times come from the run, so all attempts write the same."""

    client: DataHubClient
    store: "Store"
    settings: DataHubSettings
    run: RunHeader

    @property
    def actor(self) -> str:
        return self.settings.actor

    async def hold_pending_tag(self) -> None:
        """Put the pending tag on the dataset, and record that this run needs it."""
        await asyncio.to_thread(self.store.holds.take, self.run.dataset.urn, self.run.workflow_id)
        await self.put_tag_on("tag on", self.settings.pending_tag, _TAG_DESCRIPTION)

    async def has_dead_holder(self, is_open: Callable[[str], Awaitable[bool]]) -> bool:
        """Whether a run has ended without letting go of the dataset's pending tag."""
        return bool(await self._dead_holders(is_open))

    async def _dead_holders(self, is_open: Callable[[str], Awaitable[bool]]) -> list[str]:
        holders = await asyncio.to_thread(self.store.holds.holders, self.run.dataset.urn)
        return [each for each in holders if not await is_open(each)]

    async def release_pending_tag(self, is_open: Callable[[str], Awaitable[bool]]) -> None:
        """Take the pending tag off, unless another run that `is_open` still needs it."""

        async def held_by_others() -> bool:
            holders = await asyncio.to_thread(self.store.holds.holders, self.run.dataset.urn)
            return any([await is_open(other) for other in holders if other != self.run.workflow_id])

        tag = tag_urn(self.settings.pending_tag)
        await asyncio.to_thread(
            self.store.holds.release, self.run.dataset.urn, self.run.workflow_id
        )
        if not await held_by_others():
            await self.ensure_on_assets("tag off", "globalTags", edits.remove_tag(tag))
        # A run that began just now saw the tag still on, and wrote nothing.
        if await held_by_others():
            await self.ensure_on_assets("tag back on", "globalTags", edits.add_tag(tag))
            if not await held_by_others():
                await self.ensure_on_assets("tag off again", "globalTags", edits.remove_tag(tag))
        for dead in await self._dead_holders(is_open):
            await asyncio.to_thread(self.store.holds.release, self.run.dataset.urn, dead)

    async def raise_incident(self, title: str, description: Prose) -> None:
        text, message = (
            to_markdown(description),
            f"Being repaired by the run {self.run.workflow_id}.",
        )
        edit = edits.raise_incident(title, text, await self.assets(), message, self.stamp)
        await self.ensure("raise", self.run.key.incident_urn, "incidentInfo", edit)

    async def settle_incident(self, ending: Ending, message: str) -> None:
        """Say in the run's incident how it ended, and resolve that if the code was repaired."""
        edit = edits.settle_incident(resolved=ending.repaired, message=message, when=self.stamp)
        await self.ensure("settle", self.run.key.incident_urn, "incidentInfo", edit)

    async def resolve_incidents(self, incidents: Iterable[str]) -> None:
        """Resolve the incidents of earlier runs whose repair this one has finished."""
        message = f"The run {self.run.id} finished the repair."
        edit = edits.settle_incident(resolved=True, message=message, when=self.stamp)
        for incident in sorted(set(incidents) - {self.run.key.incident_urn}):
            await self.ensure("finish", incident, "incidentInfo", edit)

    async def rewrite_document(
        self, title: str, story: Prose, assets: Sequence[str], custom: Mapping[str, str]
    ) -> None:
        """Publish the run's document, over that of an earlier execution of the same run."""
        started = {_STARTED: self.run.started_at.isoformat(timespec="microseconds")}
        text = to_markdown(story, limit=_LONGEST_TEXT)
        publish = edits.publish_document(title, text, assets, {**custom, **started}, self.stamp)
        await self.publish(edits.rewrite_document(publish, _OURS, _STARTED))

    async def publish(self, edit: AspectEdit) -> None:
        """Write the run's document, to be shown on its assets and not in the global list."""
        urn = document_urn(self.run.id)
        await self.ensure("unlist", urn, "documentSettings", edits.unlist_document())
        await self.ensure("publish", urn, "documentInfo", edit)

    @property
    def stamp(self) -> Json:
        return edits.stamp(self.run.updated_at, self.actor)

    async def assets(self) -> list[str]:
        """Return the siblings that exist. Writing to one that does not would create it."""
        urns = self.run.dataset.urns
        keys = await asyncio.gather(*(self.client.read(urn, "datasetKey") for urn in urns))
        return [urn for urn, key in zip(urns, keys, strict=True) if key]

    async def put_tag_on(self, transition: str, name: str, description: str) -> None:
        """Define a tag, and put it on each sibling."""
        tag = tag_urn(name)
        await self.ensure("define tag", tag, "tagProperties", edits.define_tag(name, description))
        await self.ensure_on_assets(transition, "globalTags", edits.add_tag(tag))

    async def ensure_on_assets(self, transition: str, aspect: str, edit: AspectEdit) -> None:
        for urn in await self.assets():
            await self.ensure(transition, urn, aspect, edit)

    async def ensure(self, transition: str, urn: str, aspect: str, edit: AspectEdit) -> None:
        """Apply an edit once. `transition` names the step, and is part of its ledger key."""
        key = digest_of([self.run.id, self.run.started_at, transition, urn])
        await ensure_aspect(self.client, self.store.ledger, key, urn, aspect, edit)


@dataclass(frozen=True)
class DecisionWriter:
    """Records a run's decision: an incident if it blocks, marks on the asset, and a document."""

    writer: CatalogWriter
    decision: Decision
    run_title: str

    @property
    def _title(self) -> str:
        return f"{self.run_title} ({self.decision.verdict.replace('_', ' ')})"

    async def raise_blocked_incident(self, description: Prose) -> None:
        """Raise a blocked change's incident, which all attempts at that change share."""
        writer, decision = self.writer, self.decision
        if decision.incident:
            edit = edits.raise_incident(
                f"Blocked: {self.run_title}",
                to_markdown(description),
                await writer.assets(),
                f"The run {decision.run_id} was blocked.",
                writer.stamp,
                stage="TRIAGE",
            )
            await writer.ensure("block", decision.incident, "incidentInfo", edit)

    async def resolve_blocked_incidents(self, earlier: Iterable[Decision]) -> None:
        """Resolve earlier attempts' incidents, at any schema version: a fix may make a new one."""
        writer = self.writer
        attempts = (each for each in earlier if each.run_id.startswith(writer.run.key.family))
        message = f"The run {self.decision.run_id} completed the change."
        edit = edits.settle_incident(resolved=True, message=message, when=writer.stamp)
        for incident in sorted({each.incident for each in attempts if each.incident}):
            await writer.ensure("unblock", incident, "incidentInfo", edit)

    async def mark_assets(self) -> None:
        """Put the decision's properties, and a link to its document, on each sibling."""
        writer, decision = self.writer, self.decision

        def with_this_one(present: list[properties.Scalar]) -> list[properties.Scalar]:
            is_named = decision.run_id in present
            return present if is_named else [*present, decision.run_id][-_NAMED_ON_THE_ASSET:]

        assets = await writer.assets()
        settings: dict[properties.Property, edits.PropertyValue] = {
            properties.DECISIONS: with_this_one,
            properties.LAST_VERDICT: decision.verdict.value,
            properties.LAST_RISK: decision.risk.level if decision.risk else None,
            properties.REVIEW_BY: decision.review_by.date().isoformat(),
        }
        await edits.ensure_properties(writer.ensure, "decided", assets, settings)
        # Without the web app's address, a path leads there from the asset's own page.
        url = page_url(writer.run.policy.datahub_ui or "", decision.urn)
        link = edits.add_link(url, f"Decision: {self._title}", writer.stamp)
        for urn in assets:
            await writer.ensure("link", urn, "institutionalMemory", link)

    async def publish(self, record: RunRecord, chain: Sequence[AuditEntry], story: Prose) -> None:
        """Publish the decision's document, with the run's record and audit chain."""
        writer, decision = self.writer, self.decision
        assets = dict.fromkeys(
            [*await writer.assets(), *(e.new_urn or e.urn for e in record.tables)]
        )
        edit = edits.publish_document(
            self._title,
            to_markdown(story, limit=_LONGEST_TEXT),
            [*assets, *decision.terms, properties.DECISIONS.urn],
            record.as_properties() | as_properties(decision, chain),
            writer.stamp,
        )
        await writer.publish(edit)
