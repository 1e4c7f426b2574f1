"""What a retirement writes on a table in DataHub: first a notice, then the deprecation."""

import re
from datetime import datetime

from tidegate.clients.datahub import DataHubClient
from tidegate.effects import edits
from tidegate.effects.aspects import Json
from tidegate.effects.writer import CatalogWriter
from tidegate.model.catalog import Dataset
from tidegate.model.keys import document_urn
from tidegate.model.prose import Code, Line, Link, paragraph
from tidegate.model.retirements import Deprecations
from tidegate.model.urns import page_url, tag_urn
from tidegate.wording import in_utc

_SIGNATURE = "Retired by the tidegate run "
_SIGNED = re.compile(rf"{_SIGNATURE}`([a-z0-9-]+)`")
_TAG_DESCRIPTION = "Nobody seems to use this table, and it is about to be retired."


def retiring_run(deprecation: Json, actor: str) -> str | None:
    """None for somebody else's. The actor alone would not tell: others may use that account."""
    signed = _SIGNED.search(deprecation.get("note", ""))
    return signed[1] if signed and deprecation.get("actor") == actor else None


async def read_deprecations(client: DataHubClient, dataset: Dataset, actor: str) -> Deprecations:
    found = await client.read_many(dict.fromkeys(dataset.urns, ("datasetKey", "deprecation")))
    ours, theirs, unmarked = {}, {}, []
    for urn in filter(found.get, dataset.urns):
        aspect = found[urn].get("deprecation")
        if not (aspect and aspect.value["deprecated"]):
            unmarked.append(urn)
        elif run_id := retiring_run(aspect.value, actor):
            ours[urn] = run_id
        else:
            theirs[urn] = aspect.value["actor"]
    return Deprecations(ours=ours, theirs=theirs, unmarked=tuple(unmarked))


class RetirementWriter:
    def __init__(self, writer: CatalogWriter, tag: str) -> None:
        self._writer = writer
        self._run = writer.run
        self._tag = tag
        self._objection = f"To object: tidegate reject {writer.run.id} --reason WHY"

    async def give_notice(self, until: datetime) -> None:
        run, writer = self._run, self._writer
        await writer.put_tag_on("notice tag on", self._tag, _TAG_DESCRIPTION)
        record = page_url(run.policy.datahub_ui or "", document_urn(run.id))
        url = run.ticket.url if run.ticket else run.temporal_url or record
        notice = f"Unused: to be retired after {in_utc(until)}. {self._objection}"
        link = edits.add_link(url, notice, writer.stamp)
        await writer.ensure_on_assets("notice", "institutionalMemory", link)

    async def take_notice_down(self) -> None:
        ensure = self._writer.ensure_on_assets
        await ensure("notice tag off", "globalTags", edits.remove_tag(tag_urn(self._tag)))
        await ensure("notice down", "institutionalMemory", self._without_notice)

    async def deprecate(self, drop_after: datetime) -> None:
        """A deprecation that is there already stays, whoever made it."""
        ticket = self._run.ticket
        where: Line = ("See ", Link(ticket.key, ticket.url), ". ") if ticket else ()
        due = f"This table is unused, and may be dropped after {drop_after:%Y-%m-%d}. "
        note = paragraph(due, *where, _SIGNATURE, Code(self._run.id), ".")
        deprecation = edits.deprecation(note, self._writer.actor, drop_after)
        edit = edits.deprecate(deprecation, lambda _: False)
        await self._writer.ensure_on_assets("retire", "deprecation", edit)

    async def undo_deprecation(self) -> None:
        actor = self._writer.actor
        edit = edits.undo_deprecation(lambda each: retiring_run(each, actor) == self._run.id)
        await self._writer.ensure_on_assets("undo retirement", "deprecation", edit)

    def _without_notice(self, memory: Json | None) -> Json | None:
        links = (memory or {}).get("elements", [])
        others = [link for link in links if not link["description"].endswith(self._objection)]
        return None if others == links else {**(memory or {}), "elements": others}
