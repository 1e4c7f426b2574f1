"""A run of each kind, from start to end, with only the page in real Chromium and the forge."""

import re
import sys
from contextlib import contextmanager

import pytest

from tests.e2e.test_evidence import SUITE, junit, views
from tests.e2e.test_finops import dbt_repository, idle  # noqa: F401
from tests.e2e.test_incident import shop  # noqa: F401
from tests.support.page import launch
from tests.support.world import BEFORE, RENAMED, dbt_shop, eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]


class Person:
    """Somebody with a browser of their own."""

    def __init__(self, browser, service, user):
        self.service, self.user = service, user
        self.page = browser.new_context().new_page()
        self.page.context.set_default_timeout(60_000)
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.sign_in(self.page)

    def sign_in(self, page, user=None):
        page.goto(f"{self.service.url}/sign-in")
        page.get_by_label("Personal token").fill(self.service.token_for(user or self.user))
        page.keyboard.press("Enter")
        page.wait_for_url(f"{self.service.url}/")

    def start(self, kind, button, fields=()):
        self.page.goto(f"{self.service.url}/new?kind={kind}")
        fill(self.page, {"Dataset": self.service.world.urn, **dict(fields)})
        self.button(button).click()
        self.page.wait_for_url("**/runs/*")

    def join(self, other):
        self.page.goto(other.page.url)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def sees(self, text):
        self.page.get_by_text(text).first.wait_for()

    def reaches(self, state):
        self.page.locator(".title .badge").get_by_text(state, exact=True).wait_for()

    def approve(self):
        self.button("Approve").click()
        self.page.locator("#decision").get_by_text("counted").first.wait_for()

    def do(self, label, fields=(), *, confirming=False):
        form = self.page.locator("details.form", has=self.page.get_by_text(label, exact=True))
        form.locator("summary").click()
        fill(form, dict(fields))
        form.locator("button").click()
        if confirming:
            self.page.get_by_role("dialog").get_by_role("button", name=label).click()

    def offers(self):
        return self.page.locator("details.form > summary").all_inner_texts()


def fill(within, fields):
    for label, value in fields.items():
        control = within.get_by_label(re.compile(f"^{re.escape(label)}( \\(optional\\))?$"))
        if not isinstance(value, str):
            control.set_input_files(value)
        elif control.evaluate("control => control.tagName") == "SELECT":
            option = control.locator("option", has_text=value).first
            control.select_option(option.get_attribute("value"))
        else:
            control.fill(value)


@contextmanager
def people(world, service, *users):
    """Playwright runs an event loop in this thread, so the world's commands cannot be used here."""
    from playwright.sync_api import sync_playwright

    world.start_worker()
    service.start()
    with sync_playwright() as playwright:
        browser = launch(playwright)
        found = [Person(browser, service, user) for user in users]
        try:
            yield found
        finally:
            print(*(each.page.locator("main").inner_text() for each in found), sep="\n=====\n")
    assert not any(each.errors for each in found)


def merge(world, repository, number=1):
    eventually(lambda: len(world.pull_states(repository)) >= number)
    world.gitea.merge(repository, number)


def test_a_drift_in_doubt_is_settled_waived_and_approved(world, service):
    repository = world.repository()
    world.datahub.chart(world.name, [world.urn])
    columns = {"id": "integer", "customer": "text", "placed_on": "date"}
    world.ingest(columns | {"amount_eur": "numeric", "amount_usd": "numeric"})

    with people(world, service, world.owner, "stranger") as (owner, stranger):
        stranger.start("drift", "Start the repair")
        stranger.reaches("blocked")
        stranger.do("Say what was renamed", {"What became of amount?": "renamed to amount_eur"})
        stranger.sees("This is not yours to approve.")
        assert not stranger.button("Approve").is_visible()
        assert not stranger.button("Reject").is_visible()
        assert "Waive a finding" not in stranger.offers()

        owner.join(stranger)
        owner.button("Waive a finding…").click()
        owner.page.keyboard.type("The chart reads another column.")
        owner.button("Waive a finding").click()
        owner.sees("Your waiver counted.")
        owner.page.get_by_label("Comment").fill("Same rows.")
        other_tab = owner.page.context.new_page()
        owner.sign_in(other_tab, "stranger")
        owner.button("Approve").click()
        owner.page.locator("#decision").get_by_text("Somebody else has signed in").wait_for()
        owner.sign_in(other_tab)
        owner.approve()
        merge(world, repository)
        owner.reaches("completed")
        assert "Same rows." in owner.page.get_by_role("region", name="Answers").inner_text()


def test_a_drift_is_cancelled_and_tried_again_and_its_dropped_column_is_filled(world, service):
    repository = world.repository()
    world.ingest({name: kind for name, kind in BEFORE.items() if name != "amount"})

    with people(world, service, world.owner) as (owner,):
        owner.start("drift", "Start the repair")
        owner.reaches("waiting")
        owner.do("Cancel the run", confirming=True)
        owner.reaches("cancelled")
        owner.do("Try again")
        owner.page.wait_for_url("**/runs/*-2")
        owner.page.get_by_label("SQL value for amount").fill("7")
        owner.page.keyboard.press("Enter")
        owner.button("I have read the new plan").click()
        owner.sees("cast(7 as numeric)")
        owner.approve()
        merge(world, repository)
        owner.reaches("completed")


def test_a_table_that_is_gone_is_said_to_have_moved(world, service):
    repository = world.repository()
    for suffix in ("a", "b"):
        world.datahub.dataset(f"{world.table}_{suffix}", BEFORE, owners=[world.owner])
    world.datahub.put(world.urn, status={"removed": True})

    with people(world, service, "dev") as (dev,):
        dev.start("drift", "Start the repair")
        dev.reaches("waiting")
        dev.do("Say where it moved", {"The table's new name": f"{world.table}_b"})
        dev.button("I have read the new plan").click()
        dev.page.locator("ins", has_text=f"{world.name}_b").first.wait_for()
        dev.approve()
        merge(world, repository)
        dev.reaches("completed")


def test_a_blocked_change_is_overridden_tested_attested_and_made(world, service):
    first, second = views(world, 2)
    keeper = world.user(world.datahub.unique("keeper"))
    world.datahub.dashboard(world.datahub.unique("board"), datasets=[world.urn], owners=[keeper])
    command = {"run": [sys.executable, "suite.py"], "reports": ["*.xml"]}
    world.config["risk"] = {"require_validation": True}
    world.config["evidence"] = {"from_level": "low", "commands": {"suite": command}}
    files = {"suite.py": SUITE, "consumers.txt": first}
    repository = world.repository(dbt_shop(world.name) | files)
    rename = {"Column": "amount", "New name": "amount_eur", "Strategy": "Direct: one"}

    with people(world, service, "asker", "dev", keeper) as (asker, dev, owner):
        asker.start("change", "Start the change", rename)
        asker.reaches("blocked")
        asker.sees("You asked for this change. Those who may:")
        assert "Override the block" not in asker.offers()
        dev.join(asker)
        dev.do("Override the block", {"Why should it go ahead?": "Checked by hand."})
        dev.page.wait_for_url("**/runs/*-2")
        dev.reaches("waiting")
        dev.page.reload()
        dev.do("Approve and run the tests", {"Test command": "suite"})
        dev.sees("1 of 3")
        assert "Confirm that it still works" not in dev.offers()

        asker.join(dev)
        report = {"Report files": junit(world, second), "The tested commit": repository}
        run = {"Where the tests ran": "ci", "The test run's id or address": "17"}
        asker.do("Upload test results", report | run)
        asker.sees("Your upload counted.")
        owner.join(dev)
        checked = {"What you checked": "board", "How did you check it?": "Opened it."}
        owner.do("Confirm that it still works", checked)
        owner.sees("Your confirmation counted.")
        merge(world, repository)
        world.ingest(RENAMED)
        world.datahub.dataset(f"{world.table}_mart", RENAMED)
        dev.reaches("completed")


def test_a_table_is_retired(idle, service):  # noqa: F811
    repository, _ = dbt_repository(idle)

    with people(idle, service, "asker", idle.owner) as (asker, owner):
        asker.start("finops", "Start the retirement")
        owner.join(asker)
        owner.approve()
        merge(idle, repository)
        asker.reaches("completed")
    assert idle.datahub.aspect(idle.urn, "deprecation")["deprecated"]


def test_an_incident_is_approved_gets_its_receipt_and_is_replayed(world, service, shop):  # noqa: F811
    job = shop.job("late", receipt_token_env="ERP_RECEIPTS")
    world.monkeypatch.setenv("ERP_RECEIPTS", "token-of-the-erp")
    world.config["incidents"] = {"receipt_wait": "1h"}
    shop.orders.defer = True
    receipt = {"Request": "undo", "Outcome": "It was undone", "The receipt's id": "late-1"}

    with people(world, service, "reporter", "dev") as (reporter, dev):
        reporter.start("incident", "Report the incident", {"Incident id": "INC-7"})
        dev.join(reporter)
        dev.approve()
        reporter.do("Record a receipt", receipt | {"Receipt token": "mistyped"})
        reporter.sees("Your receipt did not count.")
        assert "mistyped" not in reporter.page.evaluate("JSON.stringify(localStorage)")
        reporter.page.reload()
        reporter.do("Record a receipt", {"Receipt token": "token-of-the-erp"})
        reporter.reaches("completed")
        reporter.sees("Replay the incident: Those who may: dev.")

        dev.reaches("completed")
        with dev.page.expect_navigation():
            dev.do("Replay the incident", confirming=True)
        dev.reaches("completed")
        world.run_id = dev.page.url.rpartition("/")[2]
    assert (shop.sent, world.events().count("started")) == ([job], 2)
