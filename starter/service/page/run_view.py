"""All that the page shows of a run, from one state of it, so that the digest fits the diff."""

from typing import Any

import structlog

from starter.client.details import Details, load_details, load_dossier
from starter.service.page.lineage_view import lineage_view
from tidegate.catalog.impact.model import ValidationCheck
from tidegate.core.errors import TidegateError
from tidegate.core.urns import page_url, short_name
from tidegate.finops.run import FinOpsRun
from tidegate.incident.run import IncidentRun
from tidegate.patching.diff import unified_diff
from tidegate.reports.kinds import presenter_of
from tidegate.reports.progress import headline
from tidegate.runs.approval import is_void
from tidegate.runs.audit import first_fault
from tidegate.runs.keys import document_urn
from tidegate.runs.messages import JudgedMessage
from tidegate.runs.state import Run
from tidegate.store import Store

Json = dict[str, Any]

_STORE_IS_AWAY = "The plan cannot be read from the store just now, so it cannot be answered here."


def view_of(store: Store, run: Run, reader: str) -> Json:
    view = _from_state(run, reader)
    try:
        view["audit"] = _audit(store, run)
        if dossier := load_dossier(store, run):
            view["obligations"] = sorted(dossier.standings, key=lambda each: each.status == "met")
        if details := load_details(store, run):
            view |= _from_plan(run, details)
    except TidegateError as error:
        structlog.get_logger().warning("plan_unreadable", run_id=run.id, reason=str(error))
        view["notes"] = [_STORE_IS_AWAY]
    return view


def _from_state(run: Run, reader: str) -> Json:
    receipts = run.response.receipts if isinstance(run, IncidentRun) else ()
    return {
        "id": run.id,
        "kind": run.key.kind,
        "title": run.title,
        "state": run.state,
        "ended": run.state.is_end,
        "shadow": run.shadow,
        "summary": headline(run),
        "trouble": bool(run.trouble),
        "requested_by": run.requested_by and short_name(run.requested_by),
        "started_at": run.started_at,
        "expires_at": run.expires_at,
        "approved": run.approval is not None,
        "still_needed": run.still_needed,
        "rows": _rows(run),
        "links": _links(run),
        "decisions": [_decision(run, verdict, reader) for verdict in run.verdicts],
        "receipts": [{**e.model_dump(), "target": short_name(e.target_urn)} for e in receipts],
        **dict.fromkeys(("digest", "lineage", "assessment", "audit")),
        **dict.fromkeys(("findings", "files", "checks", "obligations", "notes"), ()),
    }


def _rows(run: Run) -> list[Json]:
    choices = [choice for each in run.ambiguities for choice in each.choices]
    sql = presenter_of(run).sql()
    return [
        {"label": label, "lines": lines, "is_sql": lines == sql.splitlines()}
        for label, lines in (*presenter_of(run).rows(), ("Choices", choices))
        if lines and label != "Receipts"  # they have a card of their own
    ]


def _from_plan(run: Run, details: Details) -> Json:
    plan, assessment = details.plan, details.plan.assessment
    return {
        "digest": plan.digest,
        "lineage": lineage_view(run, plan),
        "assessment": assessment
        and {
            "risk": assessment.risk,
            "concerns": assessment.concerns,
            "approvers": presenter_of(run).required_approvers(plan),
        },
        "findings": [
            {"id": each.id, "place": short_name(each.place), "reason": each.reason}
            for each in plan.findings
        ],
        "files": [
            {
                "repository": repository,
                "diff": unified_diff(file),
                **file.model_dump(include={"path", "assurance", "method"}),
            }
            for repository, examination in details.examinations.items()
            for file in examination.report.patched
        ],
        "checks": sorted(_checks(run, details), key=lambda each: each.outcome == "passed"),
    }


def _checks(run: Run, details: Details) -> list[ValidationCheck]:
    checks = list(details.plan.assessment.validation if details.plan.assessment else ())
    for repository, examination in details.examinations.items():
        checks += [each.replace(name=f"{repository}: {each.name}") for each in examination.checks]
        if verified := examination.verification:
            outcome = "passed" if verified.passed else "failed"
            name = f"{repository}: verify"
            checks.append(ValidationCheck(name=name, outcome=outcome, detail=verified.summary))
    return [*checks, *(presenter_of(run).evidence() if isinstance(run, FinOpsRun) else ())]


def _audit(store: Store, run: Run) -> Json | None:
    chain = store.journal.export(run.id)
    return {"entries": chain.entries, "fault": first_fault(chain, {})} if chain else None


def _decision(run: Run, verdict: JudgedMessage, reader: str) -> Json:
    outcome = "void" if is_void(run, verdict) else "counted"
    return {
        "action": verdict.action,
        "by": short_name(verdict.message.principal) or "nobody",
        "mine": verdict.message.principal == reader,
        "at": verdict.at,
        "comment": verdict.message.comment,
        "outcome": outcome if verdict.accepted else "refused",
        "refusal": verdict.refusal,
    }


def _links(run: Run) -> list[Json]:
    links: list[Json] = [
        {"label": f"{each.repository} #{pull.number}", "url": pull.url, "state": pull.state}
        for each in run.all_proposals
        if (pull := each.pull_request)
    ]
    if run.ticket:
        links.append({"label": f"Ticket {run.ticket.key}", "url": run.ticket.url})
    if ui := run.policy.datahub_ui:
        links.append({"label": "Dataset in DataHub", "url": page_url(ui, run.dataset.urn)})
        if run.recorded:
            links.append({"label": "Record in DataHub", "url": page_url(ui, document_urn(run.id))})
    if run.temporal_url:
        links.append({"label": "Workflow in Temporal", "url": run.temporal_url})
    return links
