"""The text that a run publishes: its commits, pull requests, ticket and DataHub incident."""

import textwrap
from collections.abc import Sequence

from tidegate.core.changes import guesses_among
from tidegate.core.markdown import without_references
from tidegate.core.prose import Code, Heading, Listing, Prose, paragraph
from tidegate.core.steps import steps_prose
from tidegate.core.wording import clipped, in_utc, listed, one_line
from tidegate.reports import sections
from tidegate.reports.choices import offer_prose
from tidegate.reports.kinds import presenter_of
from tidegate.reports.notes import notes_line
from tidegate.reports.one_repository import OneRepository
from tidegate.runs.plan import Plan
from tidegate.runs.repo_change import RepoAnalysis
from tidegate.runs.state import Ending, Run, RunHeader

_FOR_PEOPLE = "What needs a person"


def pull_request_title(run: Run) -> str:
    """Write the title of the run's pull request."""
    return clipped(without_references(one_line(presenter_of(run).pull_request_text().title)), 200)


def commit_message(run: Run, trailers: Sequence[str] = ()) -> str:
    """Write the message of the run's commit."""
    aim = textwrap.fill(presenter_of(run).pull_request_text().aim, 72)
    ending = "\n".join([*trailers, f"Tidegate-Run: {run.id}"])
    return f"{pull_request_title(run)}\n\n{aim}\n\n{ending}\n"


def pull_request_body(run: Run, plan: Plan, repository: str, offered: RepoAnalysis) -> Prose:
    """Write the description of the run's pull request in one repository."""
    presenter = presenter_of(run)
    text = presenter.pull_request_text()
    here = OneRepository.of(run, repository)
    has_more_elsewhere = bool(plan.findings)
    plan = here.plan(plan)
    is_guess = bool(guesses_among(run.changes))
    notes = []
    if offered.checks:
        passed = listed([check.name for check in offered.checks if check.outcome == "passed"])
        notes.append(paragraph(f"The package passed its checks: {passed}."))
    if offered.verification:
        notes.append(
            paragraph("This repository's ", Code("verify"), " command passed on the edits.")
        )
    if any(file.learned for file in offered.report.patched):
        notes.append(
            paragraph("Revert a learned edit on this branch, and it is not offered again.")
        )
    if offered.report.notes:
        notes.append(paragraph(notes_line(offered.report.notes)))
    next_steps = [
        f"Merging: {text.merging} tidegate never merges by itself.",
        f"Closing: {text.closing}",
        "Committing to this branch: tidegate stops updating it. Until then it redoes "
        "the edits when the base branch changes under them.",
    ]
    return (
        *here.prose(presenter.subject()),
        Heading("What was edited, and how it was checked"),
        paragraph(text.aim),
        *sections.bullets(
            [
                sections.edited_file(file, repository, is_guess=is_guess)
                for file in offered.report.patched
            ]
        ),
        *notes,
        *(
            _for_people(run, plan, repository)
            or (Heading(_FOR_PEOPLE), paragraph(_only_the_review(run, has_more_elsewhere)))
        ),
        *sections.section("What happens next", [(each,) for each in next_steps]),
        *sections.how_to_approve(run, plan),
        *here.prose(presenter.details(plan)),
        *sections.downstream(run, plan),
        *(Listing(text, folded_as=name) for name, text in offered.documents.items()),
        *sections.footer(run),
    )


def _for_people(run: Run, plan: Plan, repository: str | None = None) -> Prose:
    """The open findings, and then the steps."""
    findings = sections.needs_a_person(run, plan.findings)
    steps = steps_prose(presenter_of(run).steps(repository))
    return (*(findings or (Heading(_FOR_PEOPLE),)), *steps) if steps else findings


def _only_the_review(run: Run, has_more_elsewhere: bool) -> str:
    approval = "" if run.approval else ", and the plan's approval"
    rest = " The ticket has what is left in other repositories." if has_more_elsewhere else ""
    return f"This review{approval}. Once merged, deploy it as usual.{rest}"


def ticket_description(run: Run, plan: Plan) -> Prose:
    """Write the description of the run's ticket."""
    presenter = presenter_of(run)
    return (
        *presenter.subject(),
        *sections.pull_requests(run),
        *(sections.how_to_approve(run, plan) if run.approval or run.awaits_approval else ()),
        *presenter.details(plan),
        *_for_people(run, plan),
        *offer_prose(run, plan),
        *sections.downstream(run, plan),
        *sections.footer(run.replace(ticket=None)),
    )


def incident_description(run: Run) -> Prose:
    """Write the description of the incident that the run raises in DataHub."""
    return (*presenter_of(run).subject(), *sections.pull_requests(run), *sections.footer(run))


def incident_outcome(run: Run, ending: Ending) -> str:
    """Say in that incident how the run ended."""
    return _outcome(run, ending) + ("" if ending.repaired else " The breakage remains.")


def reminder(run: Run) -> Prose:
    """Write the reminder as a comment."""
    return (paragraph(reminder_text(run)),)


def pull_request_reminder(run: Run, repository: str) -> Prose:
    """Write the reminder as a comment in one repository, naming no other."""
    here = OneRepository.of(run, repository)
    return (paragraph(_reminder(run, [*dict.fromkeys(map(here.text, run.waiting_for))])),)


def pull_request_closure(run: RunHeader, repository: str, reason: str) -> Prose:
    """Write the comment that says why a pull request was closed, naming no other repository."""
    return (paragraph(f"Closed by tidegate. {OneRepository.of(run, repository).text(reason)}"),)


def reminder_text(run: Run) -> str:
    """Say what the run waits for, and when it expires."""
    return _reminder(run, run.waiting_for)


def _reminder(run: Run, waiting_for: Sequence[str]) -> str:
    awaited = listed(waiting_for)
    return f"Reminder: this run waits for {awaited}. It expires on {in_utc(run.expires_at)}."


def ticket_outcome(run: Run, ending: Ending, plan: Plan | None) -> Prose:
    """Write the ticket's last comment: how the run ended, and what remains if that is known."""
    remains = sections.what_remains(run, plan.findings) if plan else ()
    return (paragraph(_outcome(run, ending)), *remains)


def _outcome(run: Run, ending: Ending) -> str:
    return f"The run {run.id} ended {ending.state}. {ending.reason}"
