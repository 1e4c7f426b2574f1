"""Leaves a run's decision in DataHub: an incident if blocked, marks on the asset, a document."""

from collections.abc import Iterable, Sequence

from tidegate.catalog.properties import DECISIONS, LAST_RISK, LAST_VERDICT, REVIEW_BY, Scalar
from tidegate.clients.datahub.writing import edits
from tidegate.clients.datahub.writing.properties import ensure_properties
from tidegate.clients.datahub.writing.writer import LONGEST_STORY, CatalogWriter
from tidegate.core.markdown import to_markdown
from tidegate.core.prose import Prose
from tidegate.core.urns import page_url
from tidegate.runs.audit import AuditEntry
from tidegate.runs.decisions.documents import as_properties
from tidegate.runs.decisions.done_mark import RunRecord
from tidegate.runs.decisions.model import Decision

_NAMED_ON_THE_ASSET = 20


class DecisionWriter:
    def __init__(self, writer: CatalogWriter, decision: Decision, run_title: str) -> None:
        self._writer = writer
        self._decision = decision
        self._run_title = run_title
        self._title = f"{run_title} ({decision.verdict.replace('_', ' ')})"

    async def raise_block(self, description: Prose) -> None:
        """Attempts at one change share the incident."""
        writer, decision = self._writer, self._decision
        if decision.incident:
            edit = edits.raise_incident(
                f"Blocked: {self._run_title}",
                to_markdown(description),
                await writer.assets(),
                f"The run {decision.run_id} was blocked.",
                writer.stamp,
                stage="TRIAGE",
            )
            await writer.ensure("block", decision.incident, "incidentInfo", edit)

    async def resolve_blocks(self, earlier: Iterable[Decision]) -> None:
        """Also those of attempts at another schema version: mending a block may make one."""
        writer = self._writer
        attempts = (each for each in earlier if each.run_id.startswith(writer.run.key.family))
        message = f"The run {self._decision.run_id} completed the change."
        edit = edits.settle_incident(resolved=True, message=message, when=writer.stamp)
        for incident in sorted({each.incident for each in attempts if each.incident}):
            await writer.ensure("unblock", incident, "incidentInfo", edit)

    async def mark_assets(self) -> None:
        writer, decision = self._writer, self._decision

        def with_this_one(present: list[Scalar]) -> list[Scalar]:
            is_named = decision.run_id in present
            return present if is_named else [*present, decision.run_id][-_NAMED_ON_THE_ASSET:]

        assets = await writer.assets()
        await ensure_properties(
            writer.ensure,
            "decided",
            assets,
            {
                DECISIONS: with_this_one,
                LAST_VERDICT: decision.verdict.value,
                LAST_RISK: decision.risk.level if decision.risk else None,
                REVIEW_BY: decision.review_by.date().isoformat(),
            },
        )
        # Without the web app's address, a path leads there from the asset's own page.
        url = page_url(writer.run.policy.datahub_ui or "", decision.urn)
        link = edits.add_link(url, f"Decision: {self._title}", writer.stamp)
        for urn in assets:
            await writer.ensure("link", urn, "institutionalMemory", link)

    async def publish(self, record: RunRecord, chain: Sequence[AuditEntry], story: Prose) -> None:
        writer, decision = self._writer, self._decision
        edit = edits.publish_document(
            self._title,
            to_markdown(story, limit=LONGEST_STORY),
            [*await writer.assets(), *decision.terms, DECISIONS.urn],
            record.as_properties() | as_properties(decision, chain),
            writer.stamp,
        )
        await writer.ensure("publish", decision.urn, "documentInfo", edit)
