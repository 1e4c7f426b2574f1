"""The ticket, the incident, and the short messages that follow them."""

import textwrap

from tidegate.core.markdown import without_references
from tidegate.core.prose import Bullets, Code, Heading, Prose, paragraph
from tidegate.core.wording import clipped, in_utc, listed, one_line
from tidegate.reports import sections
from tidegate.reports.kinds import presenter_of
from tidegate.runs.plan import Plan
from tidegate.runs.repo_change import RepoAnalysis
from tidegate.runs.state import Ending, Run


def title(run: Run) -> str:
    return clipped(without_references(one_line(presenter_of(run).pitch().title)), 200)


def commit_message(run: Run) -> str:
    aim = textwrap.fill(presenter_of(run).pitch().aim, 72)
    return f"{title(run)}\n\n{aim}\n\nTidegate-Run: {run.id}\n"


def body(run: Run, plan: Plan, repository: str, offered: RepoAnalysis) -> Prose:
    voice = presenter_of(run)
    pitch = voice.pitch()
    findings = [each for each in plan.findings if each.repository in (repository, None)]
    verified: Prose = ()
    if offered.verification:
        verified = (
            paragraph("This repository's ", Code("verify"), " command passed on the edits."),
        )
    checked: Prose = ()
    if offered.checks:
        passed = listed([check.name for check in offered.checks if check.outcome == "passed"])
        checked = (paragraph(f"The package passed its checks: {passed}."),)
    learned: Prose = ()
    if any(file.learned for file in offered.report.patched):
        learned = (paragraph("Revert a learned edit on this branch, and it is not offered again."),)
    return (
        *voice.subject(),
        Heading("What was edited, and how it was checked"),
        paragraph(pitch.aim),
        *sections.bullets([sections.edited_file(file) for file in offered.report.patched]),
        *checked,
        *verified,
        *learned,
        *(
            sections.needs_a_person(run, findings)
            or (Heading("What needs a person"), paragraph("Nothing but this review."))
        ),
        Heading("What happens next"),
        Bullets(
            (
                (f"Merging: {pitch.merging} tidegate never merges by itself.",),
                (f"Closing: {pitch.closing}",),
                (
                    "Committing to this branch: tidegate stops updating it. Until then it redoes "
                    "the edits when the base branch changes under them.",
                ),
            )
        ),
        *sections.how_to_approve(run, plan),
        *voice.particulars(plan),
        *sections.downstream(run, plan),
        *sections.footer(run),
    )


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


def reminder(run: Run) -> Prose:
    return (paragraph(reminder_text(run)),)


def reminder_text(run: Run) -> str:
    awaited = listed(run.waiting_for)
    return f"Reminder: this run waits for {awaited}. It expires on {in_utc(run.expires_at)}."


def ticket_outcome(run: Run, ending: Ending, plan: Plan) -> Prose:
    return (paragraph(_outcome(run, ending)), *sections.what_remains(run, plan.findings))


def _outcome(run: Run, ending: Ending) -> str:
    return f"The run {run.id} ended {ending.state}. {ending.reason}"
