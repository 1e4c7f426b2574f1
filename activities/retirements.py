"""Checks that a table is unused, and marks its retirement in DataHub."""

from datetime import UTC, datetime

from temporalio import activity

from activities.resources import Activities
from activities.runtime import opens_repositories
from tidegate.finops.datahub import RetirementWriter, read_deprecations
from tidegate.finops.disabling import drop_statement
from tidegate.finops.model import Retirement, RetirementView, retirement_of
from tidegate.finops.rules import is_retired, with_assessment
from tidegate.finops.service import assess_table
from tidegate.finops.verdicts import without_deprecation_by


class RetirementActivities(Activities):
    """What only a finops run does."""

    @activity.defn(name="ask_gate")
    @opens_repositories
    async def check_usage(self, run: RetirementView) -> Retirement:
        """Judge from fresh reads whether the table may be retired."""
        resources, settings = self._resources, self._resources.settings
        dataset = await resources.catalog.resolve(run.dataset.urn, as_key=True)
        # Ending on a repository that has moved would throw the notice and the approval away.
        has_given_notice = bool(run.retirement and run.retirement.notice_ends)
        judgement = await assess_table(
            settings,
            resources.http,
            dataset,
            now=datetime.now(UTC),
            must_search_all=has_given_notice,
            store=resources.store,
        )
        statement = drop_statement(
            dataset, is_view=judgement.is_view, is_sharded=judgement.is_sharded
        )
        retirement = with_assessment(run.retirement, judgement, statement)
        return retirement.replace(currency=settings.finops.currency)

    @activity.defn(name="give_notice")
    async def give_notice(self, run: RetirementView) -> None:
        """Tag the table in DataHub, and link to where its owners can object."""
        until = retirement_of(run).notice_ends
        assert until, "the date is fixed in history first"
        await self._writer(run).give_notice(until)

    @activity.defn(name="deprecate_if_unused")
    @opens_repositories
    async def deprecate_if_unused(self, run: RetirementView) -> Retirement:
        """Check the usage once more, and deprecate the table if it is still unused.

        It is one activity, so that a retry after a long outage does not write on an old answer.
        """
        resources, writer = self._resources, self._writer(run)
        retirement = await self.check_usage(run)
        actor = resources.settings.datahub.actor
        # A deprecation of ours that the last look did not see is an earlier attempt's.
        if retirement_of(run).judgement.deprecated_by != actor:
            judgement = without_deprecation_by(actor, retirement.judgement)
            retirement = retirement.replace(judgement=judgement)
        if not retirement.judgement.may_retire:
            return retirement
        assert retirement.drop_after, "the date is fixed in history first"
        await writer.deprecate(retirement.drop_after)
        return retirement.replace(
            deprecations=await read_deprecations(resources.datahub, run.dataset, actor)
        )

    @activity.defn(name="take_notice_down")
    async def take_notice_down(self, run: RetirementView) -> None:
        """Remove the notice, and any deprecation by a run that was stopped at the last moment."""
        writer = self._writer(run)
        if retirement_of(run).drop_after and not is_retired(run):
            await writer.undo_deprecation()
        await writer.take_notice_down()

    def _writer(self, run: RetirementView) -> RetirementWriter:
        resources = self._resources
        return RetirementWriter(resources.writer(run), run, resources.settings.finops.notice_tag)
