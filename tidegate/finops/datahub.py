"""Reads tables and their lineage from DataHub, and writes notices and deprecations there."""

import re
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from pydantic import ValidationError

from tidegate.catalog.lineage import Direction, Relationship
from tidegate.catalog.model import Aspect, Dataset
from tidegate.catalog.walk import Budget, walk
from tidegate.clients.datahub import DataHubClient
from tidegate.clients.datahub.snapshot import read_names
from tidegate.clients.datahub.writing import edits
from tidegate.clients.datahub.writing.once import AspectEdit, Json
from tidegate.clients.datahub.writing.writer import CatalogWriter
from tidegate.core.markdown import to_markdown
from tidegate.core.prose import Code, Line, Link, paragraph
from tidegate.core.urns import entity_type, page_url, short_name, tag_urn
from tidegate.core.wording import in_utc
from tidegate.finops.model import Deprecations, RetirementView
from tidegate.finops.rules import decision_as_it_stands
from tidegate.finops.table_graph import TRAIT_ASPECTS, TableGraph, Traits, is_hold, twins_of
from tidegate.runs.decisions.documents import STALE
from tidegate.runs.decisions.model import Decisions, Staleness
from tidegate.runs.keys import document_urn

_SIGNATURE = "Retired by the tidegate run "
_SIGNED = re.compile(rf"{_SIGNATURE}`([a-z0-9-]+)`")
_OBJECTION = "To object: tidegate reject {} --reason WHY"
_RESTORED = "tidegate.restored"
_HOW_TO_DROP = re.compile(r"^### The data\n.*?(?=^### |\Z)", re.MULTILINE | re.DOTALL)
_TAG_DESCRIPTION = "Nobody seems to use this table, and it is about to be retired."


class _TraitReader:
    """Notes traits from the walk's own requests for assets."""

    def __init__(self, client: DataHubClient) -> None:
        self._client = client
        self.traits: dict[str, Traits] = {}

    def relationships(
        self, types: Sequence[str], urns: Sequence[str], *, outgoing: bool = False
    ) -> AsyncIterator[Relationship]:
        return self._client.relationships(types, urns, outgoing=outgoing)

    def having(self, kind: str, field: str, *values: str) -> AsyncIterator[str]:
        return self._client.having(kind, field, *values)

    async def read(self, urn: str, aspect: str, version: int | None = None) -> Aspect | None:
        return await self._client.read(urn, aspect, version)

    async def read_many(self, wanted: Mapping[str, Sequence[str]]) -> dict[str, dict[str, Aspect]]:
        # The walk also reads schemas on their own, which say nothing of traits.
        assets = {urn for urn, names in wanted.items() if f"{entity_type(urn)}Key" in names}
        datasets = {urn for urn in assets if entity_type(urn) == "dataset"}
        found = await self._client.read_many(
            {**wanted, **{urn: [*wanted[urn], *TRAIT_ASPECTS] for urn in datasets}}
        )
        self.traits |= {urn: Traits.from_aspects(found[urn]) for urn in assets & found.keys()}
        return found


class RetirementWriter:
    """Writes a retirement's notice and deprecation to DataHub, and takes them back."""

    def __init__(self, writer: CatalogWriter, run: RetirementView, tag: str) -> None:
        self._writer = writer
        self._run = run
        self._tag = tag

    async def give_notice(self, until: datetime) -> None:
        """Tag the table, and link to where its owners can object."""
        run, writer = self._run, self._writer
        await writer.put_tag_on("notice tag on", self._tag, _TAG_DESCRIPTION)
        record = page_url(run.policy.datahub_ui or "", document_urn(run.id))
        url = run.ticket.url if run.ticket else run.temporal_url or record
        notice = f"Unused: to be retired after {in_utc(until)}. {_OBJECTION.format(run.id)}"
        link = edits.add_link(url, notice, writer.stamp)
        if run.attempt > 1:
            earlier = partial(self._without_notices, last_attempt=run.attempt - 1)
            await writer.ensure_on_assets("earlier notice down", "institutionalMemory", earlier)
        await writer.ensure_on_assets("notice", "institutionalMemory", link)

    async def take_notice_down(self) -> None:
        """Remove the notice, also that of an earlier attempt which could not do so itself."""
        ensure = self._writer.ensure_on_assets
        await ensure("notice tag off", "globalTags", edits.remove_tag(tag_urn(self._tag)))
        ours = partial(self._without_notices, last_attempt=self._run.attempt)
        await ensure("notice down", "institutionalMemory", ours)

    async def deprecate(self, drop_after: datetime) -> None:
        """Deprecate the table. A deprecation that is there already stays, whoever made it."""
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

    def _without_notices(self, memory: Json | None, *, last_attempt: int) -> Json | None:
        ids = (self._run.key.run_id(attempt) for attempt in range(1, last_attempt + 1))
        objections = tuple(map(_OBJECTION.format, ids))
        links = (memory or {}).get("elements", [])
        others = [link for link in links if not link["description"].endswith(objections)]
        return None if others == links else {**(memory or {}), "elements": others}


async def read_table_graph(
    client: DataHubClient, urns: Iterable[str], budget: Budget
) -> TableGraph:
    """Read the tables, with their siblings and everything downstream of them."""
    reader = _TraitReader(client)
    roots = set(urns)
    while True:
        graph = await walk(reader, sorted(roots), Direction.DOWNSTREAM, budget)
        # The walk follows only the siblings that an asset names itself.
        datasets = [urn for urn in graph.assets if entity_type(urn) == "dataset"]
        missed = {edge.source async for edge in client.relationships(["SiblingOf"], datasets)}
        missed.update(twin for urn in datasets for twin in twins_of(graph.assets[urn]))
        if graph.gaps or missed <= graph.assets.keys():
            # With many roots, a column edge may be all that ties two of the assets together.
            for urn, parents in graph.shortcuts.items():
                graph.parents[urn] |= parents
            return TableGraph(graph, reader.traits)
        roots |= missed


async def read_holds(
    client: DataHubClient, graph: TableGraph, hold_tags: Sequence[str]
) -> dict[str, str]:
    """The names of the holds among the tables' labels, by URN, which may be a random id."""
    labels = (urn for table in graph.tables.values() for urn in table.traits.labels)
    return {
        urn: name
        for urn, name in (await read_names(client, labels)).items()
        if urn in hold_tags or is_hold([name, short_name(urn)], hold_tags)
    }


def retiring_run(deprecation: Json, actor: str) -> str | None:
    """The run that signed a deprecation, if any. The actor alone may be a shared account."""
    signed = _SIGNED.search(deprecation.get("note", ""))
    return signed[1] if signed and deprecation.get("actor") == actor else None


async def read_deprecations(client: DataHubClient, dataset: Dataset, actor: str) -> Deprecations:
    """Read who has deprecated each of the table's siblings."""
    return (await read_all_deprecations(client, [dataset], actor))[dataset.urn]


async def read_all_deprecations(
    client: DataHubClient, datasets: Sequence[Dataset], actor: str
) -> dict[str, Deprecations]:
    """Read the deprecations of several tables at once, by each table's URN."""
    urns = (urn for dataset in datasets for urn in dataset.urns)
    found = await client.read_many(dict.fromkeys(urns, ("datasetKey", "deprecation")))
    return {dataset.urn: _deprecations_in(found, dataset, actor) for dataset in datasets}


async def with_restorations(
    client: DataHubClient, dataset: Dataset, decisions: Decisions, actor: str
) -> Decisions:
    """Return a table's decisions, with each retirement that has been undone saying so."""
    if not any(each.kind == "finops" for each in decisions.found):
        return decisions
    present, now = await read_deprecations(client, dataset, actor), datetime.now(UTC)
    found = (decision_as_it_stands(each, present, now) for each in decisions.found)
    return decisions.replace(found=tuple(found))


def mark_restored(staleness: Staleness, when: Json) -> AspectEdit:
    """Say in a retirement's document that it is undone, though it may be stale already."""

    def edit(current: Json | None) -> Json | None:
        if current is None or _RESTORED in current.get("customProperties", {}):
            return None
        marked = edits.mark_stale(staleness, when)(current) or current
        properties, mark = marked["customProperties"], staleness
        with suppress(ValidationError):
            first = Staleness.model_validate_json(properties[STALE])
            mark = first.replace(reasons=tuple(dict.fromkeys(staleness.reasons + first.reasons)))
        lead = to_markdown((paragraph("Do not drop the table: ", *staleness.reasons),))
        text = _HOW_TO_DROP.sub("", marked["contents"]["text"])
        marks = {STALE: mark.model_dump_json(), _RESTORED: staleness.at.isoformat()}
        return {
            **marked,
            "contents": {**marked["contents"], "text": f"{lead}\n\n{text}"},
            "customProperties": properties | marks,
            "lastModified": when,
        }

    return edit


def _deprecations_in(
    found: Mapping[str, Mapping[str, Aspect]], dataset: Dataset, actor: str
) -> Deprecations:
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
