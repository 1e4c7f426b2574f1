"""A plan's consumers as the page draws them: siblings as one asset, each with its verdict."""

from typing import Any

from tidegate.catalog.assets import by_asset
from tidegate.catalog.lineage import Consumer
from tidegate.catalog.naming import asset_kind, leads, prominence, type_name
from tidegate.core.urns import page_url, short_name
from tidegate.drift.burst import BurstRun
from tidegate.incident.model import IncidentRun
from tidegate.reports.names import people
from tidegate.reports.summary.consumers import settled_consumers
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run

Json = dict[str, Any]

_WORST_FIRST = (
    *("breaks", "needs a person", "unknown", "exposed", "waived", "migrated or waived"),
    *("code found", "not judged", "migrated", "unaffected"),
)
_SHARPEST_FIRST = ("column", "endpoint", "dataset")
_INDIRECT = "It reads the table only through other assets, so its own code was not checked."
_UNCHECKED = "It reads the table, and its code was not checked."


def lineage_view(run: Run, plan: Plan) -> Json:
    """Describe all that is downstream: dashboards and ML first, and then the worst."""
    ui = run.policy.datahub_ui
    tables = [each.dataset for each in (run, *(run.tables if isinstance(run, BurstRun) else ()))]
    groups = by_asset(plan.impact.consumers, run.dataset.urns)
    asset_of = {
        u: key for key, group in groups.items() for e in group for u in (e.urn, *e.siblings)
    }
    asset_of |= {urn: table.urn for table in tables for urn in table.urns}
    verdicts = _verdicts(run, plan)

    def describe(asset: str, group: list[Consumer]) -> Json:
        sharpest = min(group, key=lambda e: (_SHARPEST_FIRST.index(e.precision), len(e.route)))
        judged = [verdicts[each.urn] for each in group if each.urn in verdicts]
        unjudged = ("not judged", _UNCHECKED if any(e.direct for e in group) else _INDIRECT)
        verdict, why = min(judged, key=lambda said: _WORST_FIRST.index(said[0]), default=unjudged)
        owners = {owner for each in group for owner in each.owners}
        return {
            "urn": asset,
            "name": group[0].name,
            "platform": group[0].platform or group[0].entity_type,
            "type": type_name(asset),
            "kind": asset_kind(asset),
            "also_in": sorted({asset_kind(urn) for each in group for urn in each.siblings}),
            "leads": leads(asset) and verdict != "unaffected",
            "url": ui and page_url(ui, asset),
            "route": list(dict.fromkeys(asset_of.get(urn, urn) for urn in sharpest.route)),
            "precision": sharpest.precision,
            "columns": sharpest.columns,
            "owners": people(run, owners, plan),
            "owner_ids": sorted(map(short_name, owners)),
            "verdict": verdict,
            "why": why,
        }

    assets = sorted((describe(asset, group) for asset, group in groups.items()), key=_rank)
    names = {urn: short_name(urn) for each in assets for urn in each["route"]}
    names |= {each["urn"]: each["name"] for each in assets} | {e.urn: e.table for e in tables}
    return {
        "root": run.dataset.urn,
        "names": names,
        "kinds": {urn: asset_kind(urn) for urn in names},
        "by_column": bool(plan.impact.columns) or isinstance(run, BurstRun),
        "assets": assets,
        "gaps": plan.impact.gaps,
    }


def _rank(asset: Json) -> tuple[object, ...]:
    worst, by_type = _WORST_FIRST.index(asset["verdict"]), prominence(asset["urn"])
    sharpest = _SHARPEST_FIRST.index(asset["precision"])
    return not asset["leads"], worst, sharpest, by_type, len(asset["route"]), asset["name"]


def _verdicts(run: Run, plan: Plan) -> dict[str, tuple[str, str]]:
    """Only a change is assessed. Other runs know where they found code, and where they did not."""
    if isinstance(run, IncidentRun):
        exposed = ("exposed", "It may have read the bad data.")
        return {each.urn: exposed for each in plan.impact.consumers}
    if plan.assessment:
        assessed = {each.urn: (each.verdict, each.why) for each in plan.assessment.consumers}
        return assessed | settled_consumers(run, plan)
    found = dict.fromkeys(plan.covered, ("code found", "Its code is in a configured repository."))
    return found | {each.urn: ("needs a person", each.reason) for each in plan.findings if each.urn}
