"""A person commits to our pull request on real Gitea, and the page and `show` say so."""

import pytest

from tests.support.page import Tab, launch

pytestmark = pytest.mark.slow


def view_of(world):
    from starter.service.page import run_view

    client = world._directory
    run = world._loop.run(client.get(world.run_id))
    return run, run_view.view_of(client.store, run, "urn:li:corpuser:dev")


@pytest.mark.parametrize("style", ["merge", "squash", "rebase"])
def test_a_persons_filter_is_shown_and_not_proved_before_and_after_the_merge(world, style):
    from playwright.sync_api import expect, sync_playwright

    repository = world.repository({"report.sql": world.report, "same.sql": world.report})
    [pull] = world.drift()["pull_requests"]
    row_filter = "  and customer not in (select customer from raw.test_accounts where is_active)"
    files = {"report.sql": f"{world.fixed}{row_filter}\n"}
    world.gitea.commit(repository, files, branch=pull["branch"])
    world.until(lambda run: "1 file" in (run["pull_requests"][0]["warning"] or ""))
    seen = [view_of(world)]
    assert "Read the edits before you approve" in world.tidegate("show", world.run_id).stdout

    world.decide("approve")
    world.gitea.commit(repository, {"README.md": "The base moves on.\n"})
    world.gitea.merge(repository, pull["number"], style, delete_branch=True)
    world.until(lambda run: not run["expires_at"])
    seen.append(view_of(world))
    printed = world.tidegate("show", world.run_id, "--diff")
    assert f"+{row_filter}" in printed.stdout
    assert "before it was merged" in printed.stderr

    for _, view in seen:
        marks = [(file["path"], file["assurance"]) for file in view["files"]]
        assert marks == [("report.sql", None), ("same.sql", "proved")]
    with sync_playwright() as playwright:
        tab = Tab(launch(playwright).new_page(), world._directory.store)
        for run, _ in seen:
            page = tab.show(run)
            expect(tab.card("Edits")).to_contain_text(row_filter)
            expect(page.get_by_label("Commits by people").locator("li")).to_have_count(1)
            expect(page.locator("aside")).to_contain_text("are not proved or checked")
            page.set_viewport_size({"width": 390, "height": 800})
            assert page.locator(".diff").first.evaluate("e => e.scrollWidth <= e.clientWidth")
