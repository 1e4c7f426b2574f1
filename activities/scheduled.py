"""The work of the scheduled sweep, scan and review."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Protocol

import structlog
from temporalio import activity
from temporalio.client import Client

from activities.resources import Activities, Resources
from activities.runtime import opens_repositories
from tidegate.clients.datahub.decisions import all_decision_urns
from tidegate.clients.datahub.review import DOCUMENTS_AT_ONCE, DecisionReviewer
from tidegate.core.batches import chunks
from tidegate.core.errors import SetupError
from tidegate.core.value import Value
from tidegate.finops.model import Saving, ScanSummary
from tidegate.finops.service import scan
from tidegate.finops.watching import warn_of_uses
from tidegate.runs.decisions.model import ReviewOutcome
from tidegate.runs.triggers import Backlog

_CANDIDATES_REPORTED = 100
BATCHES_PER_PAGE = 50

log = structlog.get_logger()


class Sweeper(Protocol):
    """Finds missed changes and starts runs. The `worker` command passes in the starter's own."""

    async def look(self) -> None:
        """Keep a trigger for each change that the feed missed."""

    async def act(self) -> Backlog:
        """Start a run for each trigger that is due."""


NewSweeper = Callable[[Client, Resources], Sweeper]


class TriggerActivities(Activities):
    """What the sweep and the scan do."""

    def __init__(self, resources: Resources, new_sweeper: NewSweeper | None) -> None:
        super().__init__(resources)
        self._new_sweeper = new_sweeper

    @activity.defn(name="look_for_missed")
    async def find_missed_changes(self) -> None:
        await self._sweeper().look()

    @activity.defn(name="act_on_cues")
    async def start_due_runs(self) -> Backlog:
        return await self._sweeper().act()

    @activity.defn(name="scan_for_unused")
    @opens_repositories
    async def scan_for_unused(self, now: datetime) -> ScanSummary:
        """Judge the usage of every table in scope, and report the candidates for retirement."""
        resources = self._resources
        found = await scan(resources.settings, resources.http, now=now, store=resources.store)
        for warning in found.warnings:
            log.warning("scan_without_store", detail=warning)
        summary = ScanSummary(
            counts=Counter(each.verdict for each in found.judgements),
            currency=found.currency,
            candidates=tuple(
                Saving(urn=each.dataset.urn, monthly_cost=each.monthly_cost)
                for each in found.candidates[:_CANDIDATES_REPORTED]
            ),
        )
        log.info("scan_finished", **summary.model_dump())
        return summary

    def _sweeper(self) -> Sweeper:
        if self._new_sweeper is None:
            raise SetupError("This worker cannot sweep.", "Start it with `tidegate worker`.")
        return self._new_sweeper(activity.client(), self._resources)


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
        urns = sorted(
            {urn async for urn in all_decision_urns(self._resources.datahub) if urn > after}
        )
        batches = [tuple(each) for each in chunks(urns, DOCUMENTS_AT_ONCE)]
        return DecisionPage(
            batches=tuple(batches[:BATCHES_PER_PAGE]), is_last=len(batches) <= BATCHES_PER_PAGE
        )

    @activity.defn(name="review_decisions")
    async def review_decisions(self, batch: ReviewBatch) -> list[ReviewOutcome]:
        """Warn of retired tables that are used again, and mark the decisions that are stale."""
        await warn_of_uses(self._resources.settings, self._resources.http, batch.urns, batch.now)
        reviewer = DecisionReviewer(self._resources.datahub, self._resources.settings, batch.now)
        reviews = await reviewer.review(batch.urns)
        for review in reviews:
            if review.outcome not in ("holds", "already_stale"):
                log.info("decision_reviewed", **review.model_dump(exclude_none=True))
        return [review.outcome for review in reviews]
