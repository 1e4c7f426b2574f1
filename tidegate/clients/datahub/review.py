"""Holds decisions against today's facts, and marks those that are stale. It needs no store."""

from collections.abc import Sequence
from datetime import datetime

import structlog

from tidegate.catalog.fingerprints.comparing import compare
from tidegate.catalog.fingerprints.model import CatalogFingerprint, FactComparison
from tidegate.catalog.siblings import as_dataset
from tidegate.clients.datahub import DataHubClient
from tidegate.clients.datahub.decisions import read_decisions_at
from tidegate.clients.datahub.names import read_tables
from tidegate.clients.datahub.snapshot import read_fingerprint
from tidegate.clients.datahub.writing import edits
from tidegate.config import Settings
from tidegate.core.errors import Conflict, OutcomeUnknown, TidegateError, Unavailable
from tidegate.runs.allowlist import may_write
from tidegate.runs.decisions.model import Decision, Review, ReviewOutcome, Staleness

DOCUMENTS_AT_ONCE = 20
_WRITE_ROUNDS = 5

log = structlog.get_logger()


class Reviewer:
    """For one batch: decisions on the same columns share one reading of the facts."""

    def __init__(self, client: DataHubClient, settings: Settings, now: datetime) -> None:
        self._client = client
        self._settings = settings
        self._now = now
        self._facts: dict[tuple[str, tuple[str, ...]], CatalogFingerprint] = {}

    async def review(self, urns: Sequence[str]) -> list[Review]:
        """Raises only if the documents cannot be read at all."""
        decisions = await read_decisions_at(self._client, urns)
        reviews = [
            Review(document_urn=each.urn, outcome="unknown", reasons=(each.reason,))
            for each in decisions.unreadable
        ]
        for decision in decisions.found:
            try:
                reviews.append(await self._review(decision))
            except TidegateError as error:
                reviews.append(_told(decision, "failed", [str(error)]))
            except Exception as error:
                # Anybody may edit a document, and no content of one may keep the rest waiting.
                log.exception("review_failed", document=decision.urn)
                reviews.append(_told(decision, "failed", [f"It cannot be compared: {error!r}."]))
        return reviews

    async def _review(self, decision: Decision) -> Review:
        if decision.stale:
            return _told(decision, "already_stale", decision.stale.reasons)
        compared = await self._compare(decision.facts)
        reasons = [each.text for each in compared if each.outcome == "changed"]
        if self._now >= decision.review_by:
            reasons.append(f"Its review date, {decision.review_by:%Y-%m-%d}, has come.")
        if not reasons:
            doubts = [each.text for each in compared if each.outcome == "unknown"]
            return _told(decision, "unknown" if doubts else "holds", doubts)
        if refusal := await self._refusal(decision.dataset):
            return _told(decision, "not_marked", reasons).replace(remark=refusal)
        ours = Staleness(at=self._now, reasons=tuple(reasons))
        mark = await self._mark(decision.urn, ours)
        return _told(decision, "marked" if mark == ours else "already_stale", mark.reasons)

    async def _compare(self, then: CatalogFingerprint) -> tuple[FactComparison, ...]:
        subject = then.dataset, then.columns
        if subject not in self._facts:
            self._facts[subject] = await read_fingerprint(
                self._client, self._settings.datahub, *subject
            )
        return compare(then, self._facts[subject])

    async def _refusal(self, urn: str) -> str | None:
        if self._settings.shadow:
            return 'The mode is "shadow".'
        tables = map(as_dataset, await read_tables(self._client, [urn]))
        if not any(may_write(table, self._settings.datahub.write_allowlist) for table in tables):
            return "The dataset is not in datahub.write_allowlist."
        return None

    async def _mark(self, urn: str, staleness: Staleness) -> Staleness:
        """The mark that stands: the first, whoever made it. The document is its own ledger."""
        edit = edits.mark_stale(staleness, edits.stamp(self._now, self._settings.datahub.actor))
        for _ in range(_WRITE_ROUNDS):
            current = await self._client.read(urn, "documentInfo")
            if current is None or (marked := edit(current.value)) is None:
                break
            try:
                await self._client.write(urn, "documentInfo", marked, if_version=current.version)
            except (Conflict, OutcomeUnknown):
                continue
            return staleness
        for decision in (await read_decisions_at(self._client, [urn])).found:
            if decision.stale:
                return decision.stale
        raise Unavailable(f"{urn} is stale, but the mark did not land.", "Review it again.")


def _told(decision: Decision, outcome: ReviewOutcome, reasons: Sequence[str]) -> Review:
    return Review(
        document_urn=decision.urn,
        outcome=outcome,
        run_id=decision.run_id,
        dataset=decision.dataset,
        reasons=tuple(reasons),
    )
