"""Writes a change to DataHub: labels on new columns, a notice on old ones, and readiness."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import UTC, datetime

from tidegate.catalog.labels import SchemaFields, field_urn
from tidegate.catalog.properties import Property
from tidegate.change.evidence.model import Obligation, ObligationState, ObligationStatus, Readiness
from tidegate.change.model import EvidenceView
from tidegate.clients.datahub.snapshot import OUR_ASSERTIONS, read_fields, read_labels
from tidegate.clients.datahub.writing import edits
from tidegate.clients.datahub.writing.edits import ensure_properties
from tidegate.clients.datahub.writing.once import Json
from tidegate.clients.datahub.writing.writer import CatalogWriter
from tidegate.core.batches import chunks, gather
from tidegate.core.prose import Code, Line, paragraph
from tidegate.core.value import digest_of

_SIGNATURE = "Announced by the tidegate run "
READINESS = Property("readiness", "Readiness", "Whether the latest change has all its evidence.")
READINESS_RUN = Property("readinessRun", "Readiness run", "The run that readiness refers to.")
MET = Property("obligationsMet", "Obligations met", "Those with valid evidence.", type="number")
TOTAL = Property("obligations", "Obligations", "What the latest change must prove.", type="number")
_RESULTS: dict[ObligationState, str] = {
    "met": "SUCCESS",
    "failed": "FAILURE",
    "voided": "INIT",
    "missing": "INIT",
}
_AT_ONCE = 6


class ColumnWriter:
    """Labels and deprecates columns, in each sibling that has them and under its own path."""

    def __init__(self, writer: CatalogWriter) -> None:
        self._writer = writer

    async def carry_labels(self, old: str, new: str, lost: Sequence[str] = ()) -> None:
        """Copy labels to the new column. Each sibling gets those of all, as one may lag behind.

        `lost` are those that the old column had before it went.
        """
        siblings = await self._siblings()
        found = await read_labels(self._writer.client, siblings, [old])
        wanted = [*((each.column, each.urn) for each in found), *((old, urn) for urn in lost)]
        present = await read_labels(self._writer.client, siblings, [new])
        held = {(label.holder, label.column, label.urn) for label in present}
        for sibling in siblings:
            missing = defaultdict(list)
            for column, urn in dict.fromkeys(wanted):
                name = new + column.removeprefix(old)
                if (path := sibling.path_of(name)) and (sibling.urn, name, urn) not in held:
                    missing[path].append(urn)
            if sibling.path_of(new):
                edit = edits.add_field_labels(missing, self._writer.stamp)
                await self._writer.ensure(
                    f"label {new}", sibling.urn, "editableSchemaMetadata", edit
                )

    async def carry_description(self, old: str, new: str, lost: str = "") -> None:
        """Copy what people wrote of the old column. `lost` serves if the new has no description."""
        siblings = await self._siblings()
        written = next(filter(None, (e.description(old, edited=True) for e in siblings)), "")
        is_bare = not any(each.description(new, edited=False) for each in siblings)
        text = written or (lost if is_bare else "")
        for sibling in siblings:
            if text and (path := sibling.path_of(new)):
                edit = edits.describe_field(path, text)
                await self._writer.ensure(
                    f"describe {new}", sibling.urn, "editableSchemaMetadata", edit
                )

    async def deprecate(self, old: str, *, successor: str | None, until: datetime) -> None:
        """Mark a column as to be removed, and name its successor."""
        advice: Line = ("Use ", Code(successor), " instead. ") if successor else ()
        due = f"This column is to be removed after {until.astimezone(UTC).date()}. "
        note = paragraph(due, *advice, _SIGNATURE, Code(self._writer.run.id), ".")
        notice = edits.deprecation(note, self._writer.actor, until)
        for sibling in await self._siblings():
            if path := sibling.path_of(old):
                new_path = successor and sibling.path_of(successor)
                link = {"replacement": field_urn(sibling.urn, new_path)} if new_path else {}
                await self._writer.ensure(
                    f"deprecate until {notice['decommissionTime']}",
                    field_urn(sibling.urn, path),
                    "deprecation",
                    edits.deprecate(notice | link, self._is_from_any_run),
                )

    async def undo_deprecation(self, old: str) -> None:
        """Remove the deprecation of a column, if this run made it."""
        edit = edits.undo_deprecation(self._is_from_this_run)
        for sibling in await self._siblings():
            path = sibling.path_of(old) or old
            await self._writer.ensure(
                "undo deprecation", field_urn(sibling.urn, path), "deprecation", edit
            )

    async def _siblings(self) -> list[SchemaFields]:
        return await read_fields(self._writer.client, self._writer.run.dataset)

    def _is_from_any_run(self, notice: Json) -> bool:
        """The actor alone would not tell: it may be an account that others use too."""
        return notice["actor"] == self._writer.actor and _SIGNATURE in notice["note"]

    def _is_from_this_run(self, notice: Json) -> bool:
        return self._is_from_any_run(notice) and f"`{self._writer.run.id}`" in notice["note"]


class ReadinessWriter:
    """Records obligations as assertions on the table, as consumers may be off the allow-list."""

    def __init__(self, writer: CatalogWriter, run: EvidenceView) -> None:
        self._writer = writer
        self._run = run

    async def record(
        self,
        readiness: Readiness,
        statuses: Sequence[ObligationStatus],
        before: Sequence[ObligationStatus],
    ) -> None:
        """Write the readiness, and a result for each status that differs from `before`."""
        told = {each.obligation.id: _result(each) for each in before}
        news = [each for each in statuses if told.get(each.obligation.id) != _result(each)]
        siblings = await read_fields(self._writer.client, self._run.dataset)
        table = next((each for each in siblings if each.urn == self._run.dataset.urn), None)
        for some in chunks(news, _AT_ONCE):
            await gather(
                self._assert(each, table.path_of(each.obligation.field) if table else None)
                for each in some
            )
        await ensure_properties(
            self._writer.ensure,
            f"readiness {self._run.chain.length}",
            await self._writer.assets(),
            {
                READINESS: "ready" if readiness.ready else "not_ready",
                READINESS_RUN: self._run.id,
                MET: readiness.met,
                TOTAL: readiness.total,
            },
        )

    async def _assert(self, status: ObligationStatus, path: str | None) -> None:
        run, obligation = self._run, status.obligation
        urn, dataset = assertion_urn(run.id, obligation), run.dataset.urn
        field = {"field": field_urn(dataset, path)} if path else {}
        info = {
            "type": "CUSTOM",
            "description": f"{obligation.name} still works when {obligation.field} changes.",
            "customAssertion": {"type": "tidegate obligation", "entity": dataset, **field},
            "customProperties": {"run": run.id, "consumer": obligation.asset},
        }
        await self._writer.ensure("define", urn, "assertionInfo", edits.create(info))
        # A terminated run's id is used again once Temporal has forgotten it.
        await self._writer.ensure("show", urn, "status", edits.set_removed(False))
        # A point takes no precondition. One with the same time and id replaces its earlier self.
        key = digest_of([run.id, run.started_at, "result", run.chain.length, urn])
        if await asyncio.to_thread(self._writer.store.ledger.get, key):
            return
        point = {
            "timestampMillis": self._writer.stamp["time"],
            "messageId": key,
            "runId": run.id,
            "assertionUrn": urn,
            "asserteeUrn": dataset,
            "status": "COMPLETE",
            "result": _result(status),
        }
        await self._writer.client.add_point(urn, "assertionRunEvent", point)
        await asyncio.to_thread(self._writer.store.ledger.finish, key)


async def withdraw_assertions(
    writer: CatalogWriter,
    obligations: Iterable[Obligation],
    is_open: Callable[[str], Awaitable[bool]],
    *,
    abandoned: bool,
) -> None:
    """Soft-delete the assertions that would count against the table's health for ever.

    Those are all of this run's if it is `abandoned`, and the failing ones of any run that has
    ended. `obligations` are this run's latest, which the graph index may not have yet.
    """
    client, run = writer.client, writer.run
    urns = {edge.source async for edge in client.relationships(["Asserts"], run.dataset.urns)}
    urns |= {assertion_urn(run.id, each) for each in obligations}
    ours = sorted(urn for urn in urns if urn.startswith(OUR_ASSERTIONS))
    found = await client.read_values(ours, "assertionInfo", "status", "assertionRunEvent")
    for urn, aspects in found.items():
        if not aspects["assertionInfo"] or aspects["status"].get("removed"):
            continue
        run_id = urn.removeprefix(OUR_ASSERTIONS).rpartition("-")[0]
        fails = aspects["assertionRunEvent"].get("result", {}).get("type") == "FAILURE"
        if (abandoned or fails) if run_id == run.id else (fails and not await is_open(run_id)):
            await writer.ensure("withdraw", urn, "status", edits.set_removed(True))


def assertion_urn(run_id: str, obligation: Obligation) -> str:
    """The URN of the assertion that stands for an obligation."""
    return f"{OUR_ASSERTIONS}{run_id}-{digest_of(obligation.id)[:12]}"


def _result(status: ObligationStatus) -> Json:
    facts: dict[str, str] = {"status": status.status}
    if result := status.result:
        facts |= result.model_dump(
            include={"test", "schema_hash", "revision", "environment", "ci_run", "submitted_by"}
        )
        facts |= {"artifact_sha256": result.artifact.sha256, "claimed": ", ".join(result.claimed)}
    return {"type": _RESULTS[status.status], "nativeResults": facts}
