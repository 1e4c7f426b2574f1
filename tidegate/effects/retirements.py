"""What a retirement writes on a table in DataHub: first a notice, then the deprecation."""

import re
from datetime import datetime

from tidegate.clients.datahub import DataHubClient
from tidegate.effects import edits
from tidegate.effects.aspects import AspectEdit, Json
from tidegate.effects.writer import CatalogWriter
from tidegate.markdown import to_markdown
from tidegate.model.catalog import Dataset
from tidegate.model.keys import document_urn
from tidegate.model.prose import Code, Line, Link, paragraph
from tidegate.model.retirements import Deprecations
from tidegate.model.urns import page_url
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
        self._actor = writer.stamp["actor"]
        self._tag_name, self._tag = tag, f"urn:li:tag:{tag}"
        self._objection = f"To object: tidegate reject {writer.run.id} --reason WHY"

    async def give_notice(self, until: datetime) -> None:
        run, writer = self._run, self._writer
        definition = {"name": self._tag_name, "description": _TAG_DESCRIPTION}
        await writer.ensure("define tag", self._tag, "tagProperties", edits.create(definition))
        await self._edit("notice tag on", "globalTags", edits.add_tag(self._tag))
        record = page_url(run.policy.datahub_ui or "", document_urn(run.id))
        url = run.ticket.url if run.ticket else run.temporal_url or record
        notice = f"Unused: to be retired after {in_utc(until)}. {self._objection}"
        await self._edit("notice", "institutionalMemory", edits.add_link(url, notice, writer.stamp))

    async def take_notice_down(self) -> None:
        await self._edit("notice tag off", "globalTags", edits.remove_tag(self._tag))
        await self._edit("notice down", "institutionalMemory", self._without_notice)

    async def deprecate(self, drop_after: datetime) -> None:
        """A deprecation that is there already stays, whoever made it."""
        ticket = self._run.ticket
        where: Line = ("See ", Link(ticket.key, ticket.url), ". ") if ticket else ()
        due = f"This table is unused, and may be dropped after {drop_after:%Y-%m-%d}. "
        note = paragraph(due, *where, _SIGNATURE, Code(self._run.id), ".")
        deprecation = {
            "deprecated": True,
            "note": to_markdown((note,)).strip(),
            "actor": self._actor,
            "decommissionTime": int(drop_after.timestamp() * 1000),
        }
        await self._edit("retire", "deprecation", edits.deprecate(deprecation, lambda _: False))

    async def undo_deprecation(self) -> None:
        edit = edits.undo_deprecation(lambda each: retiring_run(each, self._actor) == self._run.id)
        await self._edit("undo retirement", "deprecation", edit)

    def _without_notice(self, memory: Json | None) -> Json | None:
        links = (memory or {}).get("elements", [])
        others = [link for link in links if not link["description"].endswith(self._objection)]
        return None if others == links else {**(memory or {}), "elements": others}

    async def _edit(self, transition: str, aspect: str, edit: AspectEdit) -> None:
        for urn in await self._writer.assets():
            await self._writer.ensure(transition, urn, aspect, edit)
