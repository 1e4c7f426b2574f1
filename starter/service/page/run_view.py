"""All that the page shows of a run, from one state of it, so that the digest fits the diff."""

from typing import Any

import structlog

from starter.client.edits import load_edits
from starter.client.runs import RunDetails, load_details, load_evidence_report
from starter.service.page.edits_view import edits_view
from tidegate.catalog.assets import by_asset
from tidegate.catalog.impact.model import ValidationCheck
from tidegate.catalog.lineage import Consumer
from tidegate.core.errors import TidegateError
from tidegate.core.urns import page_url, short_name
from tidegate.finops.model import FinOpsRun
from tidegate.incident.model import IncidentRun
from tidegate.reports.branches import branch_warnings
from tidegate.reports.choices import offers
from tidegate.reports.kinds import presenter_of
from tidegate.reports.status import headline
from tidegate.reports.summary import summary_of
from tidegate.runs.approval import is_void
from tidegate.runs.audit import first_fault
from tidegate.runs.keys import document_urn
from tidegate.runs.messages import JudgedMessage
from tidegate.runs.outline import RunOutline
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run
from tidegate.store import Store

Json = dict[str, Any]


_STORE_UNAVAILABLE = (
    "The plan cannot be read from the store just now, so it cannot be answered here."
)
_WORST_FIRST = ("breaks", "needs a person", "unknown", "code found", "not judged", "unaffected")
_SHARPEST_FIRST = ("column", "endpoint", "dataset")
_MOST_DOUBTS = 20
_UNJUDGED = ("not judged", "")


def view_of(store: Store, run: Run, reader: str) -> Json:
    """From one state, so that the digest fits the diff. If the store fails, a note says so."""
    view = _from_state(run, reader)
    if isinstance(run, RunOutline):
        return view | {"notes": [_STORE_UNAVAILABLE]}
    try:
        view["audit"] = _audit(store, run)
        if evidence_report := load_evidence_report(store, run):
            view["obligations"] = sorted(
                evidence_report.standings, key=lambda each: each.status == "met"
            )
        if details := load_details(store, run):
            view |= _from_plan(run, details) | edits_view(load_edits(store, run, details))
    except TidegateError as error:
        structlog.get_logger().warning("plan_unreadable", run_id=run.id, reason=str(error))
        view["notes"] = [*view["notes"], _STORE_UNAVAILABLE]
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
        **summary_of(run).model_dump(),
        "trouble": bool(run.trouble),
        "requested_by": run.requested_by and short_name(run.requested_by),
        "started_at": run.started_at,
        "expires_at": run.expires_at,
        "approved": run.approval is not None,
        "still_needed": run.still_needed,
        "rows": _rows(run),
        "links": _links(run),
        "branch_warnings": branch_warnings(run),
        "decisions": [_decision(run, verdict, reader) for verdict in run.verdicts],
        "receipts": [{**e.model_dump(), "target": short_name(e.target_urn)} for e in receipts],
        **dict.fromkeys(("digest", "lineage", "assessment", "audit")),
        **dict.fromkeys(("findings", "offers", "files", "branches", "checks", "obligations"), ()),
        "notes": [str(fault) for fault in run.faults or run.untidied],
    }


def _rows(run: Run) -> list[Json]:
    choices = [choice for each in run.ambiguities[:_MOST_DOUBTS] for choice in each.choices]
    sql = presenter_of(run).sql()
    return [
        {"label": label, "lines": lines, "is_sql": lines == sql.splitlines()}
        for label, lines in (*presenter_of(run).rows(), ("Choices", choices))
        if lines and label != "Receipts"  # they have a card of their own
    ]


def _from_plan(run: Run, details: RunDetails) -> Json:
    plan, assessment = details.plan, details.plan.assessment
    return {
        "digest": plan.digest,
        "lineage": _lineage(run, plan),
        "offers": offers(run, plan),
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
        "checks": sorted(_checks(run, details), key=lambda each: each.outcome == "passed"),
    }


def _checks(run: Run, details: RunDetails) -> list[ValidationCheck]:
    checks = list(details.plan.assessment.validation if details.plan.assessment else ())
    for repository, analysis in details.analyses.items():
        checks += [each.replace(name=f"{repository}: {each.name}") for each in analysis.checks]
        if verified := analysis.verification:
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
        for each, pull in run.pull_requests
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


def _lineage(run: Run, plan: Plan) -> Json:
    """A plan's consumers as the map draws them: siblings as one asset, each with its verdict."""
    root, ui = run.dataset.urn, run.policy.datahub_ui
    groups = by_asset(plan.impact.consumers, run.dataset.urns)
    asset_of = {each.urn: asset for asset, group in groups.items() for each in group}
    asset_of |= dict.fromkeys(run.dataset.urns, root)
    verdicts = _verdicts(plan)

    def describe(asset: str, group: list[Consumer]) -> Json:
        sharpest = min(group, key=lambda each: _SHARPEST_FIRST.index(each.precision))
        judged = [verdicts[each.urn] for each in group if each.urn in verdicts]
        verdict, why = min(judged, key=lambda said: _WORST_FIRST.index(said[0]), default=_UNJUDGED)
        return {
            "urn": asset,
            "name": group[0].name,
            "platform": group[0].platform or group[0].entity_type,
            "url": ui and page_url(ui, asset),
            "route": list(dict.fromkeys([root, *(asset_of.get(u, u) for u in sharpest.route)])),
            "precision": sharpest.precision,
            "columns": sharpest.columns,
            "owners": sorted({short_name(owner) for each in group for owner in each.owners}),
            "verdict": verdict,
            "why": why,
        }

    assets = [describe(asset, group) for asset, group in groups.items()]
    assets.sort(key=lambda e: (_WORST_FIRST.index(e["verdict"]), len(e["route"]), e["name"]))
    names = {urn: short_name(urn) for each in assets for urn in each["route"]}
    names |= {each["urn"]: each["name"] for each in assets} | {root: run.dataset.table}
    return {"root": root, "names": names, "assets": assets, "gaps": plan.impact.gaps}


def _verdicts(plan: Plan) -> dict[str, tuple[str, str]]:
    """Only a change is assessed. Other runs know where they found code, and where they did not."""
    if plan.assessment:
        return {each.urn: (each.verdict, each.why) for each in plan.assessment.consumers}
    found = dict.fromkeys(plan.covered, ("code found", "Its code is in a configured repository."))
    return found | {each.urn: ("needs a person", each.reason) for each in plan.findings if each.urn}
