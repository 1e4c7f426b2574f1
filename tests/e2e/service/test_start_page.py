"""The forms that start runs, in a browser with no servers."""

import pytest
from playwright.sync_api import expect

from tests.support.page import browser, tab  # noqa: F401

pytestmark = pytest.mark.slow

COLUMNS = {"columns": [{"name": "id", "type": "int"}, {"name": "email", "type": "text"}]}
IGNORED = {"run_id": None, "started": False, "summary": "Nothing to do."}


@pytest.fixture
def form(tab):  # noqa: F811
    tab.answers |= {"GET /page/datasets": [], "GET /page/columns": COLUMNS, "POST *": IGNORED}
    tab.open("/new").get_by_label("Dataset").wait_for()
    return tab


def name_dataset(form, name):
    form.page.get_by_label("Dataset").fill(name)
    form.page.keyboard.press("Tab")


def column(form):
    return form.page.get_by_label("Column", exact=True)


def submitted(form, button):
    form.button(button).click()
    form.page.get_by_text("Nothing to do.").wait_for()
    [request] = form.sent
    return request


def test_a_change_is_of_the_column_that_was_picked_and_no_other(form):
    name_dataset(form, "orders")
    form.page.get_by_label("New name").fill("mail")
    expect(column(form)).to_contain_text("email")
    form.button("Start the change").click()
    assert (column(form).input_value(), form.sent) == ("", [])

    column(form).select_option("email")
    form.button("Add another change").click()
    form.page.get_by_label("Change", exact=True).last.select_option("move")
    form.page.get_by_label("New table name").fill("sales")
    form.page.get_by_label("Strategy").select_option("direct")
    form.page.get_by_label("Reason").fill("Shorter.")
    stated = {"rename": ["email:mail"], "move": "sales", "strategy": "direct", "reason": "Shorter."}
    assert submitted(form, "Start the change") == (
        "/api/runs/change",
        {"dataset": "orders", **stated},
    )


def test_the_columns_come_after_a_corrected_typo_and_a_failed_look_up(form):
    name_dataset(form, "orders")
    expect(column(form)).to_contain_text("email")
    form.page.get_by_label("Dataset").press_sequentially("x")
    form.page.keyboard.press("Backspace")  # the same text again, so the browser sees no change
    expect(column(form)).to_contain_text("email")

    form.answers["GET /page/columns"] = (503, {"error": "Not now."})
    name_dataset(form, "customers")
    form.page.get_by_text("Not now.").wait_for()
    form.answers["GET /page/columns"] = COLUMNS
    form.button("Try again").click()
    expect(column(form)).to_contain_text("email")
    expect(form.page.get_by_text("Not now.")).to_have_count(0)


def test_a_late_answer_for_another_dataset_is_dropped(form):
    form.answers["GET /page/columns"] = lambda asked: None if "slow" in asked.url else COLUMNS
    name_dataset(form, "slow")
    name_dataset(form, "orders")
    column(form).select_option("email")
    with form.page.expect_request_finished(lambda request: "columns?dataset=slow" in request.url):
        form.held[0].fulfill(json={"columns": [{"name": "other", "type": "int"}]})
    form.page.get_by_label("New name").fill("mail")
    assert submitted(form, "Start the change")[1]["rename"] == ["email:mail"]


def test_a_drift_may_name_a_column_that_is_gone(form):
    form.button("Repair a drift").click()
    name_dataset(form, "orders")
    form.page.get_by_label("What happened").select_option("drop")
    column(form).fill("gone")
    body = {"dataset": "orders", "drop": ["gone"]}
    assert submitted(form, "Start the repair") == ("/api/runs/drift", body)


def test_an_incident_has_an_id_and_a_window(form):
    form.button("Report an incident").click()
    name_dataset(form, "orders")
    form.page.get_by_label("Incident id").fill("INC-7")
    form.page.get_by_label("Data bad since").fill("2026-03-15T12:00")
    path, body = submitted(form, "Report the incident")
    assert (path, body["incident_id"], body["until"]) == ("/api/runs/incident", "INC-7", None)
    assert body["since"].startswith("2026-03-1")


def test_a_retirement_keeps_the_dataset_and_leads_to_its_run(form):
    form.answers["POST *"] = {"run_id": "r", "started": True, "summary": "Started the run r."}
    name_dataset(form, "orders")
    form.button("Retire a table").click()
    form.button("Start the retirement").click()
    form.page.wait_for_url("**/runs/r")
    assert form.sent == [("/api/runs/finops", {"dataset": "orders"})]
