"""Where a run stands, and what its answers are worth, in a browser."""

import pytest

from tests.support.lineage import OWNER, drift_run, long_impact
from tests.support.page import READER, browser, tab  # noqa: F401
from tests.unit.reports.test_summary import approved, ended, replanned
from tidegate.runs.endings import CANCELLED
from tidegate.runs.plan import RunFinding
from tidegate.runs.planning import compose_plan, summarize_plan

pytestmark = pytest.mark.slow


def planned(tab, findings=()):  # noqa: F811
    run = drift_run()
    plan = compose_plan(run, long_impact(), {}, None).replace(people={OWNER: "Ann Lee"})
    plan = plan.replace(findings=findings)
    return run.replace(plan=summarize_plan(run.dataset, (), plan, tab.store.blobs.put(plan)))


def test_every_finding_has_a_step_and_the_first_few_are_in_sight(tab):  # noqa: F811
    findings = [
        RunFinding(id=f"f-{n}", reason="<b>Why</b>", repository="a/b", path="m.sql", line=n)
        for n in range(1, 26)
    ]
    tab.show(planned(tab, tuple(findings)))
    card = tab.card("Where it stands")
    assert "25 places must be fixed or checked by hand." in card.inner_text()
    assert card.inner_text().count("<b>Why</b>") == 3
    card.get_by_text("22 more like these").click()
    assert "Fix m.sql, line 25" in card.inner_text()


def test_a_repeated_approval_counts_and_a_void_one_does_not(tab):  # noqa: F811
    run = approved(planned(tab), READER, READER, still_needed=("Bob",))
    tab.show(run)
    assert "void" not in tab.card("Answers").inner_text()
    counted = tab.page.get_by_text("Your approval counted.")
    counted.wait_for()
    tab.update(replanned(run, "f" * 16))
    counted.wait_for(state="detached")
    assert tab.card("Answers").inner_text().count("The plan has changed.") == 2


def test_an_ended_run_asks_for_no_decision_and_does_not_repeat_its_title(tab):  # noqa: F811
    page = tab.show(ended(planned(tab), CANCELLED))
    assert "your decision" not in page.locator("main").inner_text().lower()
    assert tab.card("Summary").count() == 0
