"""Decides when an approval carries over to a later phase of a change, and says why not."""

from collections.abc import Iterator, Mapping

from tidegate.change.model import ChangeRun, StandingApproval, migration_of
from tidegate.config.policies import LEVELS
from tidegate.core.urns import short_name
from tidegate.core.wording import clipped, some_of
from tidegate.patching.model import PatchReport
from tidegate.runs.forecast import Forecast, ForecastSummary, RepoForecast
from tidegate.runs.plan import Plan, RunFinding
from tidegate.runs.planning import RepoAnalyses

EACH_PHASE = "Each phase needs its own approval (approval.each_phase)."
FORECAST_LOST = "The store has lost what its approvers were shown."
_MOST_NAMED = 8
_LONGEST_TEXT = 400


def forecast_of(run: ChangeRun, plan: Plan, analyses: RepoAnalyses) -> Forecast:
    """Say what the later phases will do, going by today's code and catalog."""
    migration = migration_of(run)
    later = {each.identity: analyses[each.latest.examination].later for each in run.proposals}
    return Forecast(
        level=migration.outlook.level,
        affected=plan.affected,
        owners=_owners(run, plan),
        repositories={name: each for name, each in later.items() if each},
        statements=migration.outlook.statements,
        lineage_complete=plan.impact.complete,
        without_usage=migration.usage_in_doubt,
    )


def summarize_forecast(run: ChangeRun, forecast: Forecast, address: str) -> ForecastSummary:
    """Cut a forecast down to the size that a workflow's state can carry."""
    files = {
        repo.repository: found.edited
        for repo in run.proposals
        if (found := forecast.repositories.get(repo.identity)) and found.edited
    }
    return ForecastSummary(
        address=address,
        phases=migration_of(run).later_phases,
        files=sum(map(len, files.values())),
        first_files={
            name: clipped(some_of(files[name], _MOST_NAMED), _LONGEST_TEXT)
            for name in list(files)[:_MOST_NAMED]
        },
        without_usage=forecast.without_usage,
    )


def standing_after(run: ChangeRun) -> StandingApproval | None:
    """The approval that may carry over from the phase in hand, once that is finished."""
    migration, plan = migration_of(run), run.plan
    if run.approval is None or run.carried_from or not migration.later_phases:
        return migration.standing
    if not (plan and plan.forecast):
        return None
    return StandingApproval(
        phase=migration.phase,
        plan_digest=plan.digest,
        approval=run.approval,
        approvals=run.approvals,
        forecast=plan.forecast,
    )


def may_carry(run: ChangeRun) -> bool:
    """Whether an earlier phase's approval is still in force, and this phase has none of its own."""
    standing = migration_of(run).standing
    return bool(standing and not standing.lapsed and (run.carried_from or not run.approval))


def why_not_carried(
    run: ChangeRun, forecast: Forecast, plan: Plan, reports: Mapping[str, PatchReport]
) -> str | None:
    """Say how a phase departs from the forecast, if it does. `reports` are by repository."""
    reasons = (
        *_of_the_approval(run, forecast),
        *_of_the_catalog(run, forecast, plan),
        *_of_the_code(run, forecast, plan, reports),
    )
    return clipped(reasons[0], _LONGEST_TEXT) if reasons else None


def with_approval_carried(run: ChangeRun) -> ChangeRun:
    """Let the standing approval count for the current plan."""
    standing = migration_of(run).standing
    assert standing, "`may_carry` comes first"
    return run.replace(
        approval=standing.approval,
        approvals=standing.approvals,
        still_needed=(),
        footing=run.footing and run.footing.replace(approved=True),
    )


def with_approval_lapsed(run: ChangeRun, reason: str) -> ChangeRun:
    """End the standing approval for good, so that the run asks again."""
    migration = migration_of(run)
    assert migration.standing, "`may_carry` comes first"
    if run.carried_from:
        run = run.replace(approval=None, approvals=())
    standing = migration.standing.replace(lapsed=reason)
    return run.replace(migration=migration.replace(standing=standing))


def _of_the_approval(run: ChangeRun, forecast: Forecast) -> Iterator[str]:
    migration = migration_of(run)
    assert migration.standing, "`may_carry` comes first"
    given = migration.standing.approval
    if given.action == "override":
        yield "It was an override, which holds for one plan only."
    if any(each.at > given.at for each in migration.overrides):
        yield "A block has been overridden since."
    if migration.without_usage and not forecast.without_usage:
        yield "Usage statistics do not show the old columns idle, and nobody has vouched for that."


def _of_the_catalog(run: ChangeRun, forecast: Forecast, plan: Plan) -> Iterator[str]:
    migration = migration_of(run)
    if run.footing and run.footing.changed:
        yield run.footing.changed
    if new := sorted(set(plan.affected) - set(forecast.affected)):
        yield f"The change now also affects {some_of([*map(short_name, new)], _MOST_NAMED)}."
    if LEVELS.index(migration.outlook.level) > LEVELS.index(forecast.level):
        yield f"The risk has risen from {forecast.level} to {migration.outlook.level}."
    for urn, owners in _owners(run, plan).items():
        if owners != forecast.owners.get(urn, owners):
            yield f"The owners of {short_name(urn)} have changed."
    if forecast.lineage_complete and not plan.impact.complete:
        yield "Lineage is now partial, so there may be other consumers."


def _of_the_code(
    run: ChangeRun, forecast: Forecast, plan: Plan, reports: Mapping[str, PatchReport]
) -> Iterator[str]:
    migration = migration_of(run)
    if migration.statements != forecast.statements.get(migration.phase, ""):
        yield "The statements to run are not those that were foreseen."
    foreseen = {
        each.repository: forecast.repositories.get(each.identity, RepoForecast())
        for each in run.proposals
    }
    # A repository is named before its files, since another's pull request stops at the name.
    for name, report in reports.items():
        known = foreseen[name]
        for file in report.patched:
            # A new migration's name cannot be known ahead; the relations that it defines can.
            if file.path not in known.edited and not (file.action == "create" and known.edited):
                yield f"An edit was not foreseen in {name}: {file.path}."
        for relation in sorted(set(report.affected_builds) - set(known.builds)):
            yield f"A reader was not foreseen in {name}: {relation}."
    for finding in plan.findings:
        if not _is_foreseen(finding, forecast, foreseen):
            yield f"A finding was not foreseen in {finding.place}."


def _is_foreseen(finding: RunFinding, forecast: Forecast, code: Mapping[str, RepoForecast]) -> bool:
    if finding.repository:
        return finding.path in code[finding.repository].for_people
    return finding.urn in forecast.affected if finding.urn else not forecast.lineage_complete


def _owners(run: ChangeRun, plan: Plan) -> dict[str, tuple[str, ...]]:
    affected = set(plan.affected)
    consumers = {e.urn: tuple(sorted(e.owners)) for e in plan.impact.consumers if e.urn in affected}
    return {run.dataset.urn: tuple(sorted(run.dataset.owners)), **consumers}
