"""A run as programs read it. Fields are only ever added."""

from collections.abc import Sequence
from typing import Any

from tidegate.reports.kinds import presenter_of
from tidegate.reports.progress import headline
from tidegate.runs.approval_baseline import why_asking_again
from tidegate.runs.keys import document_urn
from tidegate.runs.messages import JudgedMessage
from tidegate.runs.plan import RunFinding
from tidegate.runs.state import Run


def status_of(run: Run, all_findings: Sequence[RunFinding] | None = None) -> dict[str, Any]:
    """Without `all_findings`, which are in the store, `findings` holds only the first ones."""
    plan, ending = run.plan, run.ending
    first_findings = plan.first_findings if plan else ()
    return {
        "run_id": run.id,
        "kind": run.key.kind,
        "attempt": run.attempt,
        "shadow": run.shadow,
        "state": run.state,
        "summary": headline(run),
        "waiting_for": run.waiting_for,
        "trouble": run.trouble,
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
        "verdicts": [verdict_status(verdict) for verdict in run.verdicts],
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
                **each.pull_request.model_dump(),
                "landed": each.landed,
                "taken_over": each.taken_over,
            }
            for each in run.all_proposals
            if each.pull_request
        ],
        "ticket": run.ticket,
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
    return {
        "action": verdict.action,
        "accepted": verdict.accepted,
        "refusal": verdict.refusal,
        "at": verdict.at,
        **verdict.message.model_dump(exclude={"id"}),
    }
