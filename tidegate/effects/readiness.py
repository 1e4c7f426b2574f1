"""What DataHub is told of a change's evidence: an assertion per obligation, and readiness."""

import asyncio
from collections.abc import Sequence

from tidegate.clients.datahub.labels import read_fields
from tidegate.effects import edits
from tidegate.effects.aspects import Json
from tidegate.effects.properties import ensure_properties
from tidegate.effects.writer import CatalogWriter
from tidegate.impact.batches import chunks, gather
from tidegate.impact.labels import field_urn
from tidegate.model.base import digest_of
from tidegate.model.evidence import Obligation, Readiness, Standing, Status
from tidegate.model.properties import Property
from tidegate.store.ledger import Ledger

READINESS = Property("readiness", "Readiness", "Whether the latest change has all its evidence.")
READINESS_RUN = Property("readinessRun", "Readiness run", "The run that readiness refers to.")
MET = Property("obligationsMet", "Obligations met", "Those with valid evidence.", type="number")
TOTAL = Property("obligations", "Obligations", "What the latest change must prove.", type="number")

_RESULTS: dict[Status, str] = {
    "met": "SUCCESS",
    "failed": "FAILURE",
    "voided": "INIT",
    "missing": "INIT",
}
_AT_ONCE = 6


def assertion_urn(run_id: str, obligation: Obligation) -> str:
    return f"urn:li:assertion:tidegate-{run_id}-{digest_of(obligation.id)[:12]}"


class ReadinessWriter:
    """Assertions are on the changing table: its consumers may be off the allow-list."""

    def __init__(self, writer: CatalogWriter, ledger: Ledger) -> None:
        self._writer = writer
        self._ledger = ledger
        self._run = writer.run

    async def record(
        self, readiness: Readiness, standings: Sequence[Standing], before: Sequence[Standing]
    ) -> None:
        """`before` is what was last recorded. Only what differs from it gets a new result."""
        told = {each.obligation.id: _result(each) for each in before}
        news = [each for each in standings if told.get(each.obligation.id) != _result(each)]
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

    async def _assert(self, standing: Standing, path: str | None) -> None:
        run, obligation = self._run, standing.obligation
        urn, dataset = assertion_urn(run.id, obligation), run.dataset.urn
        field = {"field": field_urn(dataset, path)} if path else {}
        info = {
            "type": "CUSTOM",
            "description": f"{obligation.name} still works when {obligation.field} changes.",
            "customAssertion": {"type": "tidegate obligation", "entity": dataset, **field},
            "customProperties": {"run": run.id, "consumer": obligation.asset},
        }
        await self._writer.ensure("define", urn, "assertionInfo", edits.create(info))
        # A point takes no precondition. One with the same time and id replaces its earlier self.
        key = digest_of([run.id, run.started_at, "result", run.chain.length, urn])
        if await asyncio.to_thread(self._ledger.get, key):
            return
        point = {
            "timestampMillis": self._writer.stamp["time"],
            "messageId": key,
            "runId": run.id,
            "assertionUrn": urn,
            "asserteeUrn": dataset,
            "status": "COMPLETE",
            "result": _result(standing),
        }
        await self._writer.client.add_point(urn, "assertionRunEvent", point)
        await asyncio.to_thread(self._ledger.finish, key)


def _result(standing: Standing) -> Json:
    facts: dict[str, str] = {"status": standing.status}
    if result := standing.result:
        facts |= result.model_dump(
            include={"test", "schema_hash", "revision", "environment", "ci_run", "submitted_by"}
        )
        facts |= {"artifact_sha256": result.artifact.sha256, "claimed": ", ".join(result.claimed)}
    return {"type": _RESULTS[standing.status], "nativeResults": facts}
