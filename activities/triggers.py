"""What runs on a schedule, and whether a drift run still has a cause."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Protocol

import structlog
from temporalio import activity
from temporalio.client import Client

from activities.marks import opens_repositories
from activities.resources import Resources
from tidegate.core.errors import SetupError
from tidegate.drift.detection import is_reverted
from tidegate.finops.model import Saving, ScanSummary
from tidegate.finops.service import scan
from tidegate.runs.plan import PlanSummary
from tidegate.runs.planning import summarise
from tidegate.runs.state import Run
from tidegate.runs.triggers import Backlog

_CANDIDATES_REPORTED = 100

log = structlog.get_logger()


class Sweeper(Protocol):
    """Starting runs is the starter's business, so the `worker` command passes one in."""

    async def look(self) -> None: ...

    async def act(self) -> Backlog: ...


NewSweeper = Callable[[Client, Resources], Sweeper]


class TriggerActivities:
    def __init__(self, resources: Resources, new_sweeper: NewSweeper | None) -> None:
        self._resources = resources
        self._new_sweeper = new_sweeper

    @activity.defn
    async def is_cause_reverted(self, run: Run) -> bool:
        return is_reverted(run, await self._resources.catalog.schema_versions(run.dataset))

    @activity.defn
    async def drop_findings(self, run: Run) -> PlanSummary:
        plan = (await self._resources.plan(run)).replace(findings=())
        return summarise(run, plan, await self._resources.put(plan))

    @activity.defn
    async def look_for_missed(self) -> None:
        await self._sweeper().look()

    @activity.defn
    async def act_on_cues(self) -> Backlog:
        return await self._sweeper().act()

    @activity.defn
    @opens_repositories
    async def scan_for_unused(self, now: datetime) -> ScanSummary:
        found = await scan(self._resources.settings, self._resources.http, now=now)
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
