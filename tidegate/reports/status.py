"""Where a run stands: for `show`, for Temporal's web UI, and as JSON for programs."""

from collections.abc import Sequence
from typing import Any

from tidegate.core.prose import Code, Line, Link, Prose, paragraph
from tidegate.core.wording import count, listed
from tidegate.reports import sections
from tidegate.reports.branches import branch_warning
from tidegate.reports.kinds import presenter_of
from tidegate.reports.names import person
from tidegate.reports.plain import plainly
from tidegate.reports.summary import summary_of
from tidegate.reports.summary.answers import worth_of
from tidegate.runs.approval_baseline import why_asking_again
from tidegate.runs.keys import document_urn
from tidegate.runs.messages import JudgedMessage
from tidegate.runs.plan import RunFinding
from tidegate.runs.state import Run, State

_DOING = {
    State.OBSERVING: "Reading the schema and lineage from DataHub.",
    State.PLANNING: "Searching the repositories and proving patches.",
    State.PUBLISHING: "Publishing the plan.",
    State.RECONCILING: "Checking what landed.",
    State.RECORDING: "Recording the outcome.",
}


def status_of(run: Run, all_findings: Sequence[RunFinding] | None = None) -> dict[str, Any]:
    """Give a run as programs read it. Fields are only ever added.

    Without `all_findings`, which are in the store, `findings` holds only the first ones.
    """
    plan, ending = run.plan, run.ending
    first_findings = plan.first_findings if plan else ()
    return {
        "run_id": run.id,
        "kind": run.key.kind,
        "attempt": run.attempt,
        "shadow": run.shadow,
        "state": run.state,
        "summary": headline(run),
        **summary_of(run).model_dump(),
        "waiting_for": run.waiting_for,
        "trouble": run.any_trouble,
        "faults": run.faults,
        "untidied": run.untidied,
        "chat_faults": run.chat_faults,
        "dataset": run.dataset.urn,
        "changes": run.changes,
        "choices": [choice for ambiguity in run.ambiguities for choice in ambiguity.choices],
        "plan_digest": plan and plan.digest,
        "consumers": plan and plan.consumers,
        "lineage_complete": plan and plan.lineage_complete,
        "open_findings": plan.open_findings if plan else 0,
        "findings": first_findings if all_findings is None else all_findings,
        "approval": run.approval and verdict_status(run.approval),
        "facts_changed": why_asking_again(run),
        "still_needed": run.still_needed,
        "verdicts": [
            verdict_status(each) | {"outcome": worth_of(run, each).outcome} for each in run.verdicts
        ],
        "waivers": run.waivers,
        "repositories": [
            {
                "name": each.repository,
                "commit": each.latest.commit,
                "files_to_patch": each.latest.files_to_patch,
                "files_for_people": each.latest.files_for_people,
            }
            for each in run.proposals
        ],
        "pull_requests": [
            {
                "repository": each.repository,
                "branch": each.branch,
                **pull.model_dump(),
                "landed": each.landed,
                "taken_over": each.taken_over,
                "warning": branch_warning(each),
            }
            for each, pull in run.pull_requests
        ],
        "ticket": run.ticket,
        "lost_tickets": run.lost_tickets,
        "receipts": [],
        "merged_without_approval": bool(ending and ending.merged_without_approval),
        "incident_urn": None,
        "document_urn": document_urn(run.id) if run.recorded else None,
        "temporal_url": run.temporal_url,
        "audit": run.chain,
        "requested_by": run.requested_by,
        "started_at": run.started_at,
        "updated_at": run.updated_at,
        "expires_at": None if run.state.is_end else run.expires_at,
        **presenter_of(run).status(),
    }


def verdict_status(verdict: JudgedMessage) -> dict[str, Any]:
    """Give a judged message as programs read it."""
    return {
        "action": verdict.action,
        "accepted": verdict.accepted,
        "refusal": verdict.refusal,
        "at": verdict.at,
        **verdict.message.model_dump(exclude={"id"}),
    }


def headline(run: Run) -> str:
    """Say in one line what the run is doing, or how it ended."""
    if run.state.is_end and run.ending:
        return run.ending.reason
    if run.trouble:
        return f"Cannot go on, and keeps trying: {run.trouble}"
    held_up = f" {run.faults[0]}" if run.faults else ""
    return _activity(run) + held_up


def _activity(run: Run) -> str:
    awaited = [*map(plainly, run.waiting_for)]
    if run.state == State.WAITING and awaited and (why := why_asking_again(run)):
        return f"Waiting for {listed(awaited)}. {sections.ASKING_AGAIN} {why}"
    return _DOING.get(run.state) or (f"Waiting for {listed(awaited)}." if awaited else "Finishing.")


def lost_tickets(run: Run) -> list[str]:
    """Say which of the run's tickets are gone."""
    return [f"{each.key} was deleted, or is hidden from tidegate." for each in run.lost_tickets]


def live_details(run: Run) -> Prose:
    """Describe the run for its page in Temporal's web UI."""
    return (
        paragraph(Code(run.state), f" {headline(run)}"),
        *sections.bullets(_facts(run)),
        *presenter_of(run).subject(),
        *sections.pull_requests(run),
        *sections.what_remains(run, run.plan.first_findings if run.plan else ()),
    )


def _facts(run: Run) -> list[Line]:
    _subject, *rest = presenter_of(run).rows()
    lines: list[Line] = [(f"{label}: {' '.join(said)}",) for label, said in rest if said]
    if run.plan:
        approver = run.approval and person(run, run.approval.message.principal)
        approved = f"approved by {approver}" if approver else "unapproved"
        consumers = count(run.plan.consumers, "downstream asset")
        lines.append(("Plan ", Code(run.plan.digest[:12]), f": {consumers}, {approved}"))
    if run.ticket:
        lines.append(("Ticket ", Link(run.ticket.key, run.ticket.url)))
    lines += [(f"{place} cannot be told: {why}",) for place, why in run.chat_faults.items()]
    lines += [(str(fault),) for fault in run.faults or run.untidied]
    if run.recorded:
        lines.append((sections.asset(run, document_urn(run.id), "The record in DataHub"),))
    return lines
