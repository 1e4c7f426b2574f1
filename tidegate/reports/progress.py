"""Where a run stands, for `show` and Temporal's web UI."""

from tidegate.core.prose import Code, Line, Link, Prose, paragraph
from tidegate.core.wording import count, listed
from tidegate.reports import sections
from tidegate.reports.kinds import presenter_of
from tidegate.runs.approval_baseline import why_asking_again
from tidegate.runs.keys import document_urn
from tidegate.runs.state import Run, State

_DOING = {
    State.OBSERVING: "Reading the schema and lineage from DataHub.",
    State.PLANNING: "Searching the repositories and proving patches.",
    State.PUBLISHING: "Publishing the plan.",
    State.RECONCILING: "Checking what landed.",
    State.RECORDING: "Recording the outcome.",
}


def headline(run: Run) -> str:
    if run.state.is_end and run.ending:
        return run.ending.reason
    if run.trouble:
        return f"Cannot go on, and keeps trying: {run.trouble}"
    awaited = run.waiting_for
    if run.state == State.WAITING and awaited and (why := why_asking_again(run)):
        return f"Waiting for {listed(awaited)}. {sections.ASKING_AGAIN} {why}"
    return _DOING.get(run.state) or (f"Waiting for {listed(awaited)}." if awaited else "Finishing.")


def live_details(run: Run) -> Prose:
    return (
        paragraph(Code(run.state), f" {headline(run)}"),
        *sections.bullets(_facts(run)),
        *presenter_of(run).subject(),
        *sections.pull_requests(run),
        *sections.what_remains(run, run.plan.first_findings if run.plan else ()),
    )


def _facts(run: Run) -> list[Line]:
    _subject, *standing = presenter_of(run).rows()
    lines: list[Line] = [(f"{label}: {' '.join(said)}",) for label, said in standing if said]
    if run.plan:
        approved = f"approved by {run.approval.message.principal}" if run.approval else "unapproved"
        consumers = count(run.plan.consumers, "downstream asset")
        lines.append(("Plan ", Code(run.plan.digest[:12]), f": {consumers}, {approved}"))
    if run.ticket:
        lines.append(("Ticket ", Link(run.ticket.key, run.ticket.url)))
    lines += [(f"{place} cannot be told: {why}",) for place, why in run.chat_faults.items()]
    if run.recorded:
        lines.append((sections.asset(run, document_urn(run.id), "The record in DataHub"),))
    return lines
