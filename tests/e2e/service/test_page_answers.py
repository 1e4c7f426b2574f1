"""The page's buttons while colleagues, plans and sessions change under the reader."""

import pytest

from starter.service.page.forms import forms_of
from tests.support.page import READER
from tests.unit.starter.test_forms import NOW, drift
from tidegate.catalog.lineage import Impact
from tidegate.core.changes import Rename
from tidegate.runs.approval import judge_message
from tidegate.runs.messages import Authorization, Message
from tidegate.runs.plan import Plan, RunFinding
from tidegate.runs.planning import summarize_plan

pytestmark = pytest.mark.slow

ACCEPTED = {"result": "accepted", "refusal": None}


def planned(tab, digest="a" * 64):
    run = drift(changes=(Rename(column="amount", new_name="eur"),))
    impact = Impact(dataset=run.dataset.urn)
    plan = Plan(digest=digest, impact=impact, affected=(), covered=(), findings=())
    return run.replace(plan=summarize_plan(run.dataset, (), plan, tab.store.blobs.put(plan)))


def approved(run, by):
    message = Message(principal=by, plan_digest=run.plan.digest)
    return judge_message(run, "approve", message, Authorization(), NOW)[0]


def actions(run, **fields):
    finding = RunFinding.model_construct(id="f1", place="a.sql:1", reason="Unclear.")
    plan = Plan.model_construct(
        digest=run.plan.digest, impact=Impact(dataset=run.dataset.urn), findings=(finding,)
    )
    forms = forms_of(run, plan, None, ())
    return {"forms": forms, "barred": {}, "approvers": "ada", "awaits_approval": True, **fields}


def test_buttons_keep_their_places_and_rejecting_an_approved_plan_asks_first(tab):
    run = planned(tab)
    page = tab.show(run)
    tab.answers["POST */reject"] = ACCEPTED
    page.get_by_label("Comment").fill("Looks right.")
    before = [tab.button(name).bounding_box()["x"] for name in ("Approve", "Reject")]

    tab.update(approved(run, "urn:li:corpuser:ada"))
    page.get_by_text("is approved.").wait_for()

    assert [tab.button(name).bounding_box()["x"] for name in ("Approve", "Reject")] == before
    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    page.get_by_role("dialog").wait_for()
    page.keyboard.press("Enter")
    page.get_by_role("dialog").wait_for(state="detached")
    assert tab.sent == []
    tab.button("Reject").click()
    tab.button("Reject the plan").click()
    page.get_by_text("Your rejection counted.").wait_for()
    assert tab.sent[0][1] == {"plan_digest": run.plan.digest, "comment": "Looks right."}


def test_a_queued_approval_survives_a_reload_and_a_void_one_no_longer_counts(tab):
    run = planned(tab)
    page = tab.show(run)
    tab.answers["POST */approve"] = {"result": "queued"}
    tab.button("Approve").click()
    page.get_by_text("Your approval is queued.").wait_for()

    page.reload()
    page.get_by_text("Your approval is queued.").wait_for()
    tab.update(run := approved(run, READER))
    page.get_by_text("Your approval counted.").wait_for()
    assert not page.get_by_text("is queued").count()

    tab.update(planned(tab, "b" * 64).replace(verdicts=run.verdicts))
    page.get_by_text("The plan changed while this page was open.").wait_for()
    assert not page.get_by_text("Your approval counted.").count()


def test_signing_in_again_loses_no_draft_and_sends_the_new_token(tab):
    run, tokens = planned(tab), []
    page = tab.show(run)
    tab.answers["POST */approve"] = lambda it: tokens.append(it.headers["x-csrf-token"]) or ACCEPTED
    page.get_by_label("Comment").fill("Half a thought")
    page.reload()
    page.get_by_label("Comment").wait_for()

    tab.answers["GET *"] = (401, {"error": "Sign in."})
    tab.button("Approve").click()
    page.get_by_role("link", name="Sign in again in a new tab").wait_for()
    del tab.answers["GET *"]
    tab.answers["GET /api/session"] = {"user": READER, "name": "dev", "csrf_token": "new"}
    with page.expect_response("**/approve"):
        tab.button("Approve").click()

    assert (tokens, tab.sent[0][1]["comment"]) == (["new"], "Half a thought")
    assert not page.get_by_role("link", name="Sign in again in a new tab").count()


def test_a_form_keeps_its_draft_and_asks_first_when_the_plan_changes_under_it(tab):
    run, later = planned(tab), planned(tab, "b" * 64)
    page = tab.show(run, actions=actions(run))
    tab.answers["POST */waive"] = ACCEPTED
    page.locator("summary", has_text="Waive a finding").click()
    page.get_by_role("combobox", name="Finding").select_option(index=1)
    page.get_by_label("Why does it need no fix?").fill("Unused.")

    tab.update(later, actions=actions(later))
    page.get_by_text("The plan changed while this page was open.").wait_for()
    tab.button("Waive a finding").click()
    page.get_by_role("dialog").get_by_role("button", name="Waive a finding").click()

    page.get_by_text("Your waiver counted.").wait_for()
    assert tab.sent[0][1] == {"plan_digest": "b" * 64, "finding": "f1", "reason": "Unused."}


def test_everything_is_offered_while_datahub_cannot_say_who_may(tab):
    run = planned(tab)
    page = tab.show(run, actions=actions(run, approvers=None))

    page.get_by_text("DataHub cannot say just now who may approve.").wait_for()
    assert tab.button("Approve").is_enabled()
