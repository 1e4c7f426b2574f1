"""The ticket, the incident, and the short messages that follow them."""

from tidegate.model.plans import Plan
from tidegate.model.prose import Prose, paragraph
from tidegate.model.runs import Ending, Run
from tidegate.reports import sections
from tidegate.runs.ends import waiting_for
from tidegate.wording import listed


def ticket_summary(run: Run) -> str:
    return f"Schema drift in {run.title}"


def ticket_description(run: Run, plan: Plan) -> Prose:
    has_pull_request = any(each.pull_request for each in run.proposals)
    return (
        *sections.what_changed(run),
        *sections.pull_requests(run),
        *(sections.how_to_approve(run, plan) if has_pull_request else ()),
        *sections.needs_a_person(run, plan.findings),
        *sections.downstream(run, plan),
        *sections.footer(run.replace(ticket=None)),
    )


def incident_description(run: Run) -> Prose:
    return (*sections.what_changed(run), *sections.pull_requests(run), *sections.footer(run))


def incident_outcome(run: Run, ending: Ending) -> str:
    remains = "" if ending.repaired else " The breakage remains."
    return f"The run {run.id} ended {ending.state}. {ending.reason}{remains}"


def reminder(run: Run) -> Prose:
    expiry = f"{run.expires_at:%Y-%m-%d %H:%M} UTC"
    awaited = listed(waiting_for(run))
    return (paragraph(f"Reminder: this run waits for {awaited}. It expires on {expiry}."),)


def ticket_outcome(run: Run, ending: Ending, plan: Plan) -> Prose:
    return (paragraph(incident_outcome(run, ending)), *sections.what_remains(run, plan.findings))
