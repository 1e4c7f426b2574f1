"""Tells whether the repair of a drift run that is done still stands."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from temporalio import activity

from activities.bases import find_base
from activities.resources import Activities
from activities.runtime import opens_repositories
from tidegate.core.errors import DataLost
from tidegate.core.place import Place
from tidegate.core.value import Value
from tidegate.drift.datahub import SchemaReader
from tidegate.drift.places.datahub import resolve_followed
from tidegate.drift.relapse import is_broken_anew, is_unfinished
from tidegate.drift.rules import DriftRun, SchemaView
from tidegate.kinds import RunRequest
from tidegate.patching.model import PatchReport, PatchRequest
from tidegate.patching.past_schemas import PastSchema
from tidegate.runs.plan import LineageSnapshot
from tidegate.runs.repo_change import RepoAnalysis, RepoAnalysisSummary
from tidegate.runs.state import Run


class Recheck(Value):
    """A request for a drift run, and the runs that have already dealt with it."""

    request: RunRequest
    done: tuple[str, ...]


class RecheckActivities(Activities):
    """Looks at code that was repaired. It writes nothing."""

    @activity.defn(name="is_broken_again")
    @opens_repositories
    async def is_broken_again(self, recheck: Recheck) -> bool:
        """Whether today's schema breaks a base branch in a way that no done run has left it.

        Also true if the last run is unfinished, unless it lacks only what DataHub has yet to show.
        """
        resources = self._resources
        reader = SchemaReader(resources.catalog, resources.store)
        run = recheck.request.new_run(datetime.now(UTC))
        run = run.replace(dataset=await resolve_followed(resources.catalog, SchemaView.of(run)))
        reading, _, past = await reader.read(SchemaView.of(run))
        done = next(reversed(await reader.saved_runs(recheck.done)), None)
        place = reading.place
        is_early = reading.progress.unshown or (place and place.unshown)
        if done and is_unfinished(done) and not is_early:
            return True
        with suppress(DataLost):
            return await self._is_any_broken(run, past, place, done)
        return await self._is_any_broken(run, past, place, None)

    async def _is_any_broken(
        self, run: Run, past: Sequence[PastSchema], place: Place | None, done: DriftRun | None
    ) -> bool:
        resources = self._resources
        survey = await resources.get(done.survey, LineageSnapshot) if done and done.survey else None
        request = PatchRequest(
            table=run.dataset.table,
            other_names=run.dataset.other_names,
            changes=(),
            schemas=survey.schemas if survey else {},
        )
        is_same = survey is not None and [e.changes for e in survey.past[:1]] == [past[0].changes]
        for repository in resources.settings.repositories:
            asked = request.replace(dialect=repository.dialect)
            if await self._is_broken(
                repository.name, asked, past, place, done, same_changes=is_same
            ):
                return True
        return False

    async def _is_broken(
        self,
        name: str,
        request: PatchRequest,
        past: Sequence[PastSchema],
        place: Place | None,
        done: DriftRun | None,
        *,
        same_changes: bool,
    ) -> bool:
        resources = self._resources
        repos = [each for each in done.all_repo_changes if each.repository == name] if done else []
        left = await self._files([each.latest for each in repos[-1:]])
        merged = await self._files([e.offered for e in repos if e.offered and e.is_merged])
        base = await find_base(resources, name, await resources.forge(name).facts(), None)
        is_same_place = (place and place.terms) == (done and done.place and done.place.terms)
        offered = merged if same_changes and is_same_place else None
        now = await asyncio.to_thread(
            resources.analyzer(name).repair,
            base.commit,
            request,
            (),
            offered=offered,
            verify=False,
            past=past,
            place=place,
        )
        mended = await SchemaReader(resources.catalog, resources.store).mended(repos)
        return is_broken_anew(
            now.report, left, merged if done else None, past, is_away=bool(place), mended=mended
        )

    async def _files(self, analyses: Sequence[RepoAnalysisSummary]) -> PatchReport:
        found = [await self._resources.get(each.examination, RepoAnalysis) for each in analyses]
        return PatchReport(files=tuple(file for each in found for file in each.report.files))
