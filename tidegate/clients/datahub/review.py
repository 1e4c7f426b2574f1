"""Compares decisions with today's facts, and marks those that are stale. It needs no store."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import structlog

from tidegate.catalog.assets import as_dataset
from tidegate.catalog.fingerprints.computing import compare
from tidegate.catalog.fingerprints.model import CatalogFingerprint
from tidegate.catalog.model import may_write
from tidegate.clients.datahub import DataHubClient
from tidegate.clients.datahub.decisions import read_decisions_at
from tidegate.clients.datahub.reader import read_tables
from tidegate.clients.datahub.snapshot import read_fingerprint
from tidegate.clients.datahub.writing import edits
from tidegate.clients.datahub.writing.once import edit_aspect
from tidegate.config import Settings
from tidegate.core.errors import Conflict, OutcomeUnknown, TidegateError, Unavailable
from tidegate.runs.decisions.model import Decision, Review, ReviewOutcome, Staleness

DOCUMENTS_AT_ONCE = 20
_WRITE_ROUNDS = 5

log = structlog.get_logger()


class DecisionReviewer:
    """Reviews one batch of decisions. Those on the same columns share one reading of the facts."""

    def __init__(self, client: DataHubClient, settings: Settings, now: datetime) -> None:
        self._client = client
        self._settings = settings
        self._now = now
        self._facts: dict[tuple[str, tuple[str, ...]], CatalogFingerprint] = {}

    async def review(self, urns: Sequence[str]) -> list[Review]:
        """Review the decisions in these documents. Raises only if those cannot be read at all."""
        decisions = await read_decisions_at(self._client, urns)
        reviews = [
            Review(document_urn=each.urn, outcome="unknown", reasons=(each.reason,))
            for each in decisions.unreadable
        ]
        for decision in decisions.found:
            try:
                reviews.append(await self._review(decision))
            except TidegateError as error:
                reviews.append(_review_of(decision, "failed", [str(error)]))
            except Exception as error:
                # Anybody may edit a document, and no content of one may keep the rest waiting.
                log.exception("review_failed", document=decision.urn)
                reviews.append(
                    _review_of(decision, "failed", [f"It cannot be compared: {error!r}."])
                )
        return reviews

    async def _review(self, decision: Decision) -> Review:
        if decision.stale:
            return _review_of(decision, "already_stale", decision.stale.reasons)
        subject = decision.facts.dataset, decision.facts.columns
        if subject not in self._facts:
            datahub = self._settings.datahub
            self._facts[subject] = await read_fingerprint(self._client, datahub, *subject)
        compared = compare(decision.facts, self._facts[subject])
        reasons = [each.text for each in compared if each.outcome == "changed"]
        if self._now >= decision.review_by:
            reasons.append(f"Its review date, {decision.review_by:%Y-%m-%d}, has come.")
        if not reasons:
            doubts = [each.text for each in compared if each.outcome == "unknown"]
            return _review_of(decision, "unknown" if doubts else "holds", doubts)
        if refusal := await self._why_not_markable(decision.dataset):
            return _review_of(decision, "not_marked", reasons).replace(remark=refusal)
        ours = Staleness(at=self._now, reasons=tuple(reasons))
        mark = await self._mark(decision.urn, ours)
        return _review_of(decision, "marked" if mark == ours else "already_stale", mark.reasons)

    async def _why_not_markable(self, urn: str) -> str | None:
        if self._settings.shadow:
            return 'The mode is "shadow".'
        tables = map(as_dataset, await read_tables(self._client, [urn]))
        if not any(may_write(table, self._settings.datahub.write_allowlist) for table in tables):
            return "The dataset is not in datahub.write_allowlist."
        return None

    async def _mark(self, urn: str, staleness: Staleness) -> Staleness:
        """Mark it stale, and return the first mark, whoever made it. That needs no ledger."""
        edit = edits.mark_stale(staleness, edits.stamp(self._now, self._settings.datahub.actor))
        for _ in range(_WRITE_ROUNDS):
            with suppress(Conflict, OutcomeUnknown):
                if await edit_aspect(self._client, urn, "documentInfo", edit):
                    return staleness
                break
        for decision in (await read_decisions_at(self._client, [urn])).found:
            if decision.stale:
                return decision.stale
        raise Unavailable(f"{urn} is stale, but the mark did not land.", "Review it again.")


def _review_of(decision: Decision, outcome: ReviewOutcome, reasons: Sequence[str]) -> Review:
    return Review(
        document_urn=decision.urn,
        outcome=outcome,
        run_id=decision.run_id,
        dataset=decision.dataset,
        reasons=tuple(reasons),
    )
