"""Looking whether the facts under a waiting run still hold."""

import asyncio

from temporalio import activity

from activities.resources import Resources
from tidegate.catalog.fingerprints.comparing import sentence
from tidegate.catalog.fingerprints.model import CatalogFingerprint, FactName
from tidegate.clients.datahub.fingerprint import read_fingerprint
from tidegate.core.changes import Rename
from tidegate.core.value import Value
from tidegate.runs.approval_baseline import Successors, next_baseline, surprises, watched_columns
from tidegate.runs.state import Run


class Look(Value):
    facts: str
    """The address of those to compare with next time."""
    changed: tuple[FactName, ...] = ()
    how: str | None = None


class FootingActivities:
    def __init__(self, resources: Resources) -> None:
        self._resources = resources

    @activity.defn
    async def look_at_facts(self, run: Run) -> Look:
        resources, moves = self._resources, await self._successors(run)
        now = await read_fingerprint(
            resources.datahub,
            resources.settings.datahub,
            run.dataset.urn,
            watched_columns(moves),
            bounded=False,
        )
        if run.footing is None:
            return Look(facts=await resources.put(now))
        before = await resources.get(run.footing.facts, CatalogFingerprint)
        found = await asyncio.to_thread(surprises, run, moves, before, now)
        return Look(
            facts=await resources.put(next_baseline(before, now, surprised=bool(found))),
            changed=tuple(dict.fromkeys(each.fact for each in found)),
            how=sentence(found) if found else None,
        )

    async def _successors(self, run: Run) -> Successors:
        names = {each.column: each.new_name for each in run.changes if isinstance(each, Rename)}
        if run.migration:
            names = await self._resources.successors(run)
        return {change.column: names.get(change.column) for change in run.changes}
