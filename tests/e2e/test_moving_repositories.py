"""Repositories that are rewritten, protected, renamed or deleted while a run waits."""

import subprocess

import pytest

from tests.support.world import eventually
from tidegate.clients.http import basic_authorization

slow = pytest.mark.slow
CLEAN = {"other.sql": "select 1\n"}


@pytest.fixture(autouse=True)
def impatient(world):
    world.config["timing"]["settle"] = "1s"
    del world.config["jira"]


def git(world, repository, *commands):
    """Runs the commands in a fresh clone, as the person. Returns the last one's output."""
    login = basic_authorization(world.gitea.human_token, "x-oauth-basic")
    settings = [f"http.extraHeader=Authorization: {login}", "user.name=A", "user.email=a@b.example"]
    program = ["git", *(each for setting in settings for each in ("-c", setting))]
    folder = world.folder / f"clone-{len(list(world.folder.iterdir()))}"
    folder.mkdir()
    for command in (f"clone {world.gitea.url}/{repository}.git .", *commands):
        done = subprocess.run([*program, *command.split()], cwd=folder, capture_output=True)
        assert done.returncode == 0, done.stderr
    return done.stdout.decode()


def drop_from_history(world, repository, path):
    git(world, repository, f"rm {path}", "commit --amend --no-edit", "push --force origin main")


def files_of(world, repository, branch, base="main"):
    """What the pull request's diff shows."""
    return git(world, repository, f"diff --name-only origin/{base}...origin/{branch}").split()


def protect(world, repository, *, pushes=True):
    path = f"/repos/{repository}/branch_protections"
    world.gitea.call("DELETE", f"{path}/tidegate-*", also=(404,))
    world.gitea.call("POST", path, json={"rule_name": "tidegate-*", "enable_push": pushes})


def edit(world, repository, **settings):
    world.gitea.call("PATCH", f"/repos/{repository}", json=settings)


def restart(world):
    world.stop_worker()
    world.start_worker()


def states(run):
    return [pull["state"] for pull in run["pull_requests"]]


def until_pulls(world, *wanted):
    return world.until(lambda run: states(run) == list(wanted) and run["state"] == "waiting")


def until_trouble(world, words):
    return world.until(lambda run: any(words in fault["why"] for fault in run["faults"]))


def finish(world, repository, number, base="main"):
    assert world.decide("approve")["accepted"]
    world.gitea.merge(repository, number)
    run = world.ended()
    assert (run["state"], world.incidents()) == ("completed", ["RESOLVED"])
    assert world.fixed in world.gitea.read(repository, "report.sql", base).decode()
    return run


def test_a_rewritten_renamed_and_moved_repository_keeps_its_pull_request(world):
    old = world.repository({"report.sql": world.report, "secret.txt": "x"}, branch="main")
    first = world.drift()
    branch = first["pull_requests"][0]["branch"]

    drop_from_history(world, old, "secret.txt")
    eventually(lambda: not world.gitea.read(old, "secret.txt", world.gitea.branches(old)[branch]))
    world.gitea.call("PATCH", f"/repos/{old}/branches/main", json={"name": "trunk"})
    edit(world, old, name=f"{old.partition('/')[2]}-new")
    new = f"{old}-new"
    world.gitea.commit(new, {"report.sql": f"-- daily\n{world.report}"}, branch="trunk")
    eventually(
        lambda: b"daily" in world.gitea.read(new, "report.sql", world.gitea.branches(new)[branch])
    )

    run = finish(world, new, 1, "trunk")
    assert (run["plan_digest"], states(run)) == (first["plan_digest"], ["merged"])
    assert world.gitea.read(new, "secret.txt", "trunk") is None


def test_a_deleted_repository_holds_only_itself_until_it_is_taken_out(world):
    repository, idle = world.repository(), world.repository(CLEAN)
    world.drift()
    world.gitea.call("DELETE", f"/repos/{idle}")
    until_trouble(world, "take it out of [[repositories]]")
    world.decide("approve")
    world.gitea.merge(repository, 1)
    world.until(lambda run: run["waiting_for"] == [f"{idle} to be readable"])
    assert world.incidents() == ["ACTIVE"]

    world.config["repositories"].pop()
    restart(world)

    run = world.ended()
    assert run["state"] == "completed"
    assert f"Taken out of the configuration, and so not checked: {idle}." in run["summary"]


@slow
def test_a_reverted_merge_is_offered_once_more_and_then_left_to_people(world):
    repository = world.repository()
    world.drift()
    world.gitea.merge(repository, 1)
    git(world, repository, "reset --hard HEAD^", "push --force origin main")
    until_pulls(world, "merged", "open")

    world.gitea.merge(repository, 2)
    world.gitea.commit(repository, {"report.sql": world.report})
    run = world.until(lambda run: run["findings"])
    assert "undone more than once" in run["findings"][0]["reason"]

    world.gitea.commit(repository, {"report.sql": world.fixed})
    world.decide("approve")
    run = world.ended()
    assert (run["state"], states(run)) == ("completed", ["merged", "merged"])
    assert world.tidegate("audit", "verify", world.run_id).code == 0


@slow
def test_a_declined_follow_up_leaves_the_incident_open(world):
    repository = world.repository()
    world.drift()
    world.gitea.merge(repository, 1)
    world.gitea.commit(repository, {"report.sql": world.report})
    until_pulls(world, "merged", "open")
    world.gitea.close(repository, 2)
    assert (world.ended()["state"], world.incidents()) == ("completed_with_issues", ["ACTIVE"])


@slow
def test_a_protected_branch_gets_commits_and_is_replaced_only_when_it_must_be(world):
    repository = world.repository({"report.sql": world.report, "twin.sql": world.report})
    protect(world, repository)
    branch = world.drift()["pull_requests"][0]["branch"]
    before = world.gitea.branches(repository)[branch]

    world.gitea.commit(repository, {"twin.sql": "select 1\n", "secret.txt": "x"})
    eventually(lambda: world.gitea.branches(repository)[branch] != before)
    assert files_of(world, repository, branch) == ["report.sql"]

    protect(world, repository, pushes=False)
    drop_from_history(world, repository, "secret.txt")
    until_trouble(world, "push to the branches tidegate-*")
    protect(world, repository)
    second = until_pulls(world, "closed", "open")["pull_requests"][1]
    assert files_of(world, repository, second["branch"]) == ["report.sql"]

    run = finish(world, repository, second["number"])
    assert [each["task"] for each in run["untidied"]] == [f"delete the branch {branch}"]
    assert not git(world, repository, "log --oneline main -- secret.txt")


@slow
def test_a_new_name_and_another_branch_keep_the_pull_request_and_its_approval(world):
    old = world.repository()
    digest = world.drift()["plan_digest"]
    world.decide("approve")
    world.gitea.commit(old, {"notes.md": "x"}, new_branch="develop")
    edit(world, old, name=f"{old.partition('/')[2]}-new")
    new = f"{old}-new"
    world.config["repositories"][0] |= {"name": new, "branch": "develop"}
    restart(world)

    eventually(lambda: world.gitea.pull_requests(new)[0]["base"]["ref"] == "develop")
    world.gitea.merge(new, 1)
    run = world.ended()
    assert (run["state"], run["plan_digest"]) == ("completed", digest)
    assert "Taken out" not in run["summary"]


@slow
def test_a_repository_that_is_added_or_unreadable_at_first_is_taken_up(world):
    first, late = world.repository(), world.repository(branch="develop")
    world.drift(in_trouble=True)
    run = until_pulls(world, "open")
    assert f"{late} to be readable" in run["waiting_for"]

    del world.config["repositories"][1]["branch"]
    added = world.repository()
    restart(world)

    until_pulls(world, "open", "open", "open")
    world.gitea.merge(first, 1)
    world.gitea.merge(late, 1)
    assert finish(world, added, 1)["untidied"] == []


@slow
def test_nothing_is_called_clear_while_a_repository_has_never_been_read(world):
    world.repository(CLEAN)
    world.gitea.call("DELETE", f"/repos/{(gone := world.repository())}")
    assert world.drift(in_trouble=True)["state"] == "planning"
    assert not world.tagged
    world.config["repositories"].pop()
    restart(world)
    assert f"not checked: {gone}" in world.ended()["summary"]


@slow
def test_an_archived_repository_goes_on_once_it_is_unarchived(world):
    repository, idle = world.repository(), world.repository(CLEAN)
    world.drift()
    edit(world, idle, archived=True)
    edit(world, repository, archived=True)
    assert [each["part"] for each in until_trouble(world, "Unarchive")["faults"]] == [repository]
    edit(world, repository, archived=False)
    finish(world, repository, 1)


@slow
def test_a_deleted_pull_request_is_opened_again_once(world):
    repository = world.repository()
    world.drift()
    world.gitea.call("DELETE", f"/repos/{repository}/issues/1")
    until_pulls(world, "closed", "open")
    world.gitea.call("DELETE", f"/repos/{repository}/issues/2")
    assert world.ended()["state"] == "rejected"
    assert list(world.gitea.branches(repository)) == ["main"]


@slow
def test_deleting_our_branch_declines_the_pull_request(world):
    repository = world.repository()
    branch = world.drift()["pull_requests"][0]["branch"]
    world.gitea.call("DELETE", f"/repos/{repository}/branches/{branch}")
    assert (world.ended()["state"], world.incidents()) == ("rejected", ["ACTIVE"])


@slow
def test_a_merge_into_another_branch_does_not_repair_the_base(world):
    repository = world.repository()
    world.drift()
    world.gitea.commit(repository, {"notes.md": "x"}, new_branch="release")
    world.gitea.call("PATCH", f"/repos/{repository}/pulls/1", json={"base": "release"})
    eventually(lambda: "pointed it at release" in world.tidegate("show", world.run_id).stdout)
    world.gitea.merge(repository, 1)
    until_pulls(world, "merged", "open")
    finish(world, repository, 2)


@slow
def test_a_repository_made_again_under_its_name_gets_a_new_pull_request(world):
    repository = world.repository()
    world.drift()
    world.stop_worker()
    world.gitea.call("DELETE", f"/repos/{repository}")
    world.gitea.create_repository({"report.sql": world.report}, repository.partition("/")[2])
    world.gitea.commit(repository, CLEAN, new_branch="theirs")
    theirs = {"head": "theirs", "base": "main", "title": "Theirs"}
    world.gitea.call("POST", f"/repos/{repository}/pulls", json=theirs)
    world.start_worker()

    until_pulls(world, "closed", "open")
    finish(world, repository, 2)
    assert world.gitea.pull_requests(repository, "open")[0]["title"] == "Theirs"


@slow
def test_a_withdrawn_pull_request_is_followed_by_another_if_the_base_breaks_again(world):
    repository, other = world.repository(), world.repository()
    world.drift()
    world.gitea.commit(repository, {"report.sql": world.fixed})
    world.until(lambda run: sorted(states(run)) == ["closed", "open"])
    world.gitea.commit(repository, {"report.sql": world.report})
    world.until(lambda run: sorted(states(run)) == ["closed", "open", "open"])
    world.gitea.merge(other, 1)
    finish(world, repository, 2)
