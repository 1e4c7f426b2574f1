"""The lineage card and an incident's receipts, in a browser."""

import pytest

from tests.support.lineage import OWNER, drift_run, incident_run, long_impact
from tests.support.page import browser, tab  # noqa: F401
from tidegate.runs.planning import compose_plan, summarize_plan

pytestmark = pytest.mark.slow


def show(tab, run, impact, people):  # noqa: F811
    plan = compose_plan(run, impact, {}, None).replace(people=people)
    tab.show(run.replace(plan=summarize_plan(run.dataset, (), plan, tab.store.blobs.put(plan))))
    return tab.card("Lineage")


def test_the_first_map_has_the_dashboard_and_fits_at_any_width(tab):  # noqa: F811
    card = show(tab, drift_run(), long_impact(), {})
    assert "It does not mean safe" in card.inner_text()
    assert "Sales" in card.locator(".map .leads").inner_text()
    for width in (1600, 1280, 700, 320):
        tab.page.set_viewport_size({"width": width, "height": 800})
        tab.page.evaluate("new Promise((r) => requestAnimationFrame(() => setTimeout(r)))")
        assert card.locator(".map").evaluate("(map) => map.scrollWidth <= map.clientWidth")


def test_search_finds_types_platforms_and_owners_names(tab):  # noqa: F811
    card = show(tab, drift_run(), long_impact(), {OWNER: "Ann Lee"})
    tab.button("List").click()
    for query in ("dashboards", "power bi", "powerbi", "ann sales"):
        card.get_by_role("searchbox").fill(query)
        assert "Sales Power BI dashboard" in card.get_by_role("listitem").inner_text()


def test_no_failed_or_unknown_receipt_is_folded_away(tab):  # noqa: F811
    tab.show(incident_run(*["succeeded"] * 8, *["failed"] * 6, "outcome_unknown"))
    text = tab.card("Undo requests").inner_text()
    assert (text.count("not undone"), text.count("unknown whether undone")) == (6, 1)
