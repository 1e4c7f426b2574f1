"""The work of the scheduled sweep and scan."""

from collections import Counter
from collections.abc import Callable
from datetime import datetime
from typing import Protocol

import structlog
from temporalio import activity
from temporalio.client import Client

from activities.resources import Activities, Resources
from activities.runtime import opens_repositories
from tidegate.core.errors import SetupError
from tidegate.finops.model import Saving, ScanSummary
from tidegate.finops.service import scan
from tidegate.runs.triggers import Backlog

_CANDIDATES_REPORTED = 100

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
        """Keep a trigger for each change that the feed missed."""
        await self._sweeper().look()

    @activity.defn(name="act_on_cues")
    async def start_due_runs(self) -> Backlog:
        """Start a run for each trigger that is due."""
        return await self._sweeper().act()

    @activity.defn(name="scan_for_unused")
    @opens_repositories
    async def scan_for_unused(self, now: datetime) -> ScanSummary:
        """Judge the usage of every table in scope, and report the candidates for retirement."""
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
