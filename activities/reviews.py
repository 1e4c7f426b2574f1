"""Reviews the decisions that DataHub holds."""

from datetime import datetime

import structlog
from temporalio import activity

from activities.resources import Activities
from tidegate.clients.datahub.decisions import all_documents
from tidegate.clients.datahub.review import DOCUMENTS_AT_ONCE, Reviewer
from tidegate.core.batches import chunks
from tidegate.core.value import Value
from tidegate.runs.decisions.model import ReviewOutcome

BATCHES_PER_PAGE = 50

log = structlog.get_logger()


class DecisionPage(Value):
    """The URNs of some decisions, in batches."""

    batches: tuple[tuple[str, ...], ...]
    is_last: bool


class ReviewBatch(Value):
    """The decisions that one activity reviews."""

    urns: tuple[str, ...]
    now: datetime
    """From history, so that every attempt writes the same mark."""


class ReviewActivities(Activities):
    """What the scheduled review does."""

    @activity.defn(name="list_decisions")
    async def list_decisions(self, after: str) -> DecisionPage:
        """List the next decisions after that URN. DataHub's own cursors expire within minutes."""
        urns = sorted({urn async for urn in all_documents(self._resources.datahub) if urn > after})
        batches = [tuple(each) for each in chunks(urns, DOCUMENTS_AT_ONCE)]
        return DecisionPage(
            batches=tuple(batches[:BATCHES_PER_PAGE]), is_last=len(batches) <= BATCHES_PER_PAGE
        )

    @activity.defn(name="review_decisions")
    async def review_decisions(self, batch: ReviewBatch) -> list[ReviewOutcome]:
        """Mark each decision in the batch whose facts have changed, or whose date has come."""
        reviewer = Reviewer(self._resources.datahub, self._resources.settings, batch.now)
        reviews = await reviewer.review(batch.urns)
        for review in reviews:
            if review.outcome not in ("holds", "already_stale"):
                log.info("decision_reviewed", **review.model_dump(exclude_none=True))
        return [review.outcome for review in reviews]
