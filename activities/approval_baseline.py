"""Checks that what DataHub said when a plan was approved still holds."""

import asyncio

from temporalio import activity

from activities.resources import Resources
from tidegate.catalog.fingerprints.comparing import describe_differences
from tidegate.catalog.fingerprints.model import CatalogFingerprint, FactName
from tidegate.change.run import ChangeRun
from tidegate.clients.datahub.snapshot import read_fingerprint
from tidegate.core.changes import Rename
from tidegate.core.value import Value
from tidegate.kinds import AnyRun
from tidegate.runs.approval_baseline import Successors, next_baseline, surprises, watched_columns
from tidegate.runs.state import Run


class BaselineCheck(Value):
    """How the catalog differs from the baseline, if it does."""

    facts: str
    """The address of the fingerprint to compare with next time."""
    changed: tuple[FactName, ...] = ()
    how: str | None = None


class BaselineActivities:
    """Compares DataHub with a run's approval baseline."""

    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    @activity.defn(name="look_at_facts")
    async def compare_with_baseline(self, run: AnyRun) -> BaselineCheck:
        """Read the catalog again, and name the differences that the plan does not predict."""
        resources, moves = self._resources, await self._successors(run)
        now = await read_fingerprint(
            resources.datahub,
            resources.settings.datahub,
            run.dataset.urn,
            watched_columns(moves),
            bounded=False,
        )
        if run.footing is None:
            return BaselineCheck(facts=await resources.put(now))
        before = await resources.get(run.footing.facts, CatalogFingerprint)
        found = await asyncio.to_thread(surprises, run, moves, before, now)
        return BaselineCheck(
            facts=await resources.put(next_baseline(before, now, surprised=bool(found))),
            changed=tuple(dict.fromkeys(each.fact for each in found)),
            how=describe_differences(found) if found else None,
        )

    async def _successors(self, run: Run) -> Successors:
        names = {each.column: each.new_name for each in run.changes if isinstance(each, Rename)}
        if isinstance(run, ChangeRun):
            names = await self._resources.successors(run)
        return {change.column: names.get(change.column) for change in run.changes}
