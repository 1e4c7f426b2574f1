"""The ticket, the incident, and the short messages that follow them."""

from tidegate.core.prose import Prose, paragraph
from tidegate.core.wording import in_utc, listed
from tidegate.reports import sections
from tidegate.reports.kinds import presenter_of
from tidegate.runs.plan import Plan
from tidegate.runs.state import Ending, Run


def ticket_description(run: Run, plan: Plan) -> Prose:
    voice = presenter_of(run)
    return (
        *voice.subject(),
        *sections.pull_requests(run),
        *(sections.how_to_approve(run, plan) if run.approval or run.awaits_approval else ()),
        *voice.particulars(plan),
        *sections.needs_a_person(run, plan.findings),
        *sections.downstream(run, plan),
        *sections.footer(run.replace(ticket=None)),
    )


def incident_description(run: Run) -> Prose:
    return (*presenter_of(run).subject(), *sections.pull_requests(run), *sections.footer(run))


def incident_outcome(run: Run, ending: Ending) -> str:
    return _outcome(run, ending) + ("" if ending.repaired else " The breakage remains.")


def _outcome(run: Run, ending: Ending) -> str:
    return f"The run {run.id} ended {ending.state}. {ending.reason}"


def reminder(run: Run) -> Prose:
    return (paragraph(reminder_text(run)),)


def reminder_text(run: Run) -> str:
    awaited = listed(run.waiting_for)
    return f"Reminder: this run waits for {awaited}. It expires on {in_utc(run.expires_at)}."


def ticket_outcome(run: Run, ending: Ending, plan: Plan) -> Prose:
    return (paragraph(_outcome(run, ending)), *sections.what_remains(run, plan.findings))
