"""A plan's consumers as the map draws them: siblings as one asset, each with its verdict."""

from typing import Any

from tidegate.catalog.lineage import Consumer
from tidegate.catalog.siblings import by_asset
from tidegate.core.urns import page_url, short_name
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run

_WORST_FIRST = ("breaks", "needs a person", "unknown", "code found", "not judged", "unaffected")
_SHARPEST_FIRST = ("column", "endpoint", "dataset")
_UNJUDGED = ("not judged", "")


def lineage_view(run: Run, plan: Plan) -> dict[str, Any]:
    root, ui = run.dataset.urn, run.policy.datahub_ui
    groups = by_asset(plan.impact.consumers, run.dataset.urns)
    asset_of = {each.urn: asset for asset, group in groups.items() for each in group}
    asset_of |= dict.fromkeys(run.dataset.urns, root)
    verdicts = _verdicts(plan)

    def describe(asset: str, group: list[Consumer]) -> dict[str, Any]:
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
