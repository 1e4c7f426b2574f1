"""The review page in real Chromium, against real Temporal and Gitea."""

from datetime import timedelta

import pytest

from tests.support.page import launch
from tests.support.world import BEFORE

MARKUP = "<script>alert(1)</script>"
PATIENCE_MS = 90_000


def tab_to(page, control):
    control.wait_for()
    for _ in range(80):
        if control.evaluate("element => element === document.activeElement"):
            return
        page.keyboard.press("Tab")
    pytest.fail(f"The keyboard does not reach {control}")


def sign_in(page, token):
    page.get_by_label("Personal token").press_sequentially(token)
    page.keyboard.press("Enter")


@pytest.mark.timeout(600)
def test_a_drift_is_approved_by_keyboard_and_a_change_is_started(world, service):
    from playwright.sync_api import sync_playwright

    repository = world.repository()
    world.datahub.dataset(world.datahub.unique(f"shop.marts.{MARKUP}"), upstreams=[world.urn])
    other = world.datahub.unique("shop.raw.payments")
    world.datahub.dataset(other, BEFORE | {MARKUP: "text"}, owners=[world.owner])
    run = world.drift()
    assert world.decide("waive", "all", "--reason", MARKUP)["accepted"]
    world.until(lambda run: run["state"] == "waiting" and not run["open_findings"])
    service.start()
    requests, complaints = [], []

    # Playwright runs an event loop in this thread, so the world's commands must wait for its end.
    with sync_playwright() as playwright:
        page = launch(playwright).new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda said: said.type == "error" and complaints.append(said.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))

        def card(name):
            return page.get_by_role("region", name=name)

        def press(control):
            tab_to(page, control)
            page.keyboard.press("Enter")

        page.goto(service.url)
        sign_in(page, service.token)
        press(card("Waiting for me").get_by_role("link", name=world.table))
        card("Edits").locator("ins", has_text="amount_eur as amount").wait_for()
        assert page.url == f"{service.url}/runs/{run['run_id']}"
        assert MARKUP in card("Lineage").locator(".map").text_content()
        press(page.get_by_role("button", name="List"))
        assert MARKUP in card("Lineage").get_by_role("listitem").inner_text()
        assert MARKUP in card("Answers").inner_text()
        assert page.locator("main script").count() == 0

        tab_to(page, page.get_by_label("Comment"))
        page.keyboard.type("Same rows.")
        press(page.get_by_role("button", name="Approve"))
        page.get_by_text("Your approval counted.").wait_for()
        world.gitea.merge(repository, run["pull_requests"][0]["number"])
        page.locator(".title").get_by_text("completed").wait_for()
        card("Audit chain").get_by_text("intact").wait_for()

        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360

        page.get_by_role("link", name="Start a run").click()
        page.get_by_label("Dataset").fill(other)
        page.keyboard.press("Tab")
        page.get_by_label("Column", exact=True).select_option(MARKUP)
        page.get_by_label("New name").fill("remark")
        page.keyboard.press("Enter")
        page.get_by_role("heading", name=f"{MARKUP} renamed to remark").wait_for()
        card("Risk").wait_for()
        card("Your decision").get_by_text("You asked for this change.").wait_for()
        assert not page.get_by_role("button", name="Approve").is_visible()

    assert not complaints  # a violation of the CSP would be among them
    assert all(url.startswith(f"{service.url}/") for url in requests)
    ended = world.show()
    assert ended["state"].startswith("completed")
    assert (ended["approval"]["comment"], ended["approval"]["claimed"]) == ("Same rows.", False)


@pytest.mark.slow
def test_a_link_signs_in_with_a_code_and_never_with_a_token(world, service):
    from playwright.sync_api import sync_playwright

    service.start()
    tokens = service.store.tokens
    code = tokens.new_code(tokens.by_secret(service.token), timedelta(minutes=5))
    with sync_playwright() as playwright:
        page = launch(playwright).new_page()
        page.goto(f"{service.url}/sign-in#code={service.token}")
        page.get_by_text("That link was used, or has expired.").wait_for()
        page.goto(f"{service.url}/sign-in#code={code}")
        page.get_by_role("heading", name="Runs").wait_for()
