"""What chat says about a run, as plain text and links."""

from dataclasses import dataclass

from tidegate.catalog.siblings import by_asset
from tidegate.core.prose import Link
from tidegate.core.urns import short_name
from tidegate.core.wording import clipped, count, listed, some_of
from tidegate.reports.kinds import presenter_of
from tidegate.reports.progress import headline
from tidegate.reports.sections import pull_request_state
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run

# With these, a message stays inside what both Slack and Teams take, whatever the names hold.
_MOST_FACTS = 8
_MOST_LINKS = 6
_MOST_NAMED = 5
_LONGEST_FACT = 400
_LONGEST_STATUS = 800
_LONGEST_TITLE = 150


@dataclass(frozen=True)
class Brief:
    title: str
    status: str
    facts: tuple[tuple[str, str], ...]
    links: tuple[Link, ...]
    review_url: str | None
    footer: str


def brief_of(run: Run, plan: Plan | None, review_url: str | None) -> Brief:
    voice = presenter_of(run)
    subject, *standing = [(label, "\n".join(said)) for label, said in voice.rows()]
    approvers = listed([short_name(each.message.principal) for each in run.approvals])
    rows = [subject, *(_reach(run, plan) if plan else ()), ("Approved by", approvers), *standing]
    facts = [(label, clipped(said, _LONGEST_FACT)) for label, said in dict(rows).items() if said]
    state = run.state.replace("_", " ").capitalize()
    status = f"{state}. {headline(run)}" if run.state.is_end else headline(run)
    return Brief(
        title=clipped(voice.heading(), _LONGEST_TITLE),
        status=clipped(status, _LONGEST_STATUS),
        facts=tuple(facts[:_MOST_FACTS]),
        links=_links(run),
        review_url=review_url,
        footer=f"Run {run.id}" + (f", plan {run.plan.digest[:12]}" if run.plan else ""),
    )


def _reach(run: Run, plan: Plan) -> list[tuple[str, str]]:
    assets = by_asset(plan.impact.consumers, run.dataset.urns).values()
    nearest_first = sorted((each[0] for each in assets), key=lambda each: len(each.route))
    owners = {short_name(owner) for each in plan.impact.consumers for owner in each.owners}
    affected = count(len(assets), "downstream asset")
    if not plan.impact.complete:
        affected = f"At least {affected} (the lineage is partial)"
    if assets:
        affected += f": {_some([each.name for each in nearest_first])}"
    return [("Risk", _risk(run, plan)), ("Affected", affected), ("Owners", _some(sorted(owners)))]


def _risk(run: Run, plan: Plan) -> str:
    if plan.assessment:
        return f"{plan.assessment.risk.level}, {plan.assessment.risk.score} of 100"
    return presenter_of(run).unscored_risk(plan)


def _some(names: list[str]) -> str:
    return some_of([clipped(name, 60) for name in names], _MOST_NAMED)


def _links(run: Run) -> tuple[Link, ...]:
    pulls = [
        Link(f"{each.label} ({pull_request_state(each)})", pull.url)
        for each in run.all_proposals
        if (pull := each.pull_request)
    ]
    ticket = [Link(run.ticket.key, run.ticket.url)] if run.ticket else []
    return (*pulls[-_MOST_LINKS:], *ticket)
