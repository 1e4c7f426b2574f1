"""What is shown of a pull request to which people have committed."""

from types import SimpleNamespace

import pytest

from starter.client.edits import load_edits
from starter.service.page.edits_view import edits_view
from tests.unit.runs.test_follow_ups import OPEN, PULL, merged
from tidegate.patching.model import GENERATED, FilePatch, PatchReport
from tidegate.reports.branches import branch_warning
from tidegate.runs.branch import BranchContents, BranchSummary, Commit, OtherFile
from tidegate.runs.repo_change import PollResult, RepoAnalysis

EDIT = FilePatch(
    path="a.sql", status="patched", assurance="proved", original=b"a\n", patched=b"b\n"
)
FILES = (
    EDIT.replace(path="0.md", assurance="checked", method=GENERATED),
    EDIT,
    EDIT.replace(path="b.sql"),
)
READ = BranchContents(
    commits=(Commit(id="theirs", author="Ana", subject="Drop test rows"),),
    files=(OtherFile(path="b.sql", diff="@@ -1 +1,2 @@\n-a\n+b\n+where real\n"),),
    intact=("0.md", "a.sql"),
)


def polled(head, read=None, repo=OPEN):
    summary = read and BranchSummary.of(read, head, "address")
    return repo.with_poll(PollResult(base_commit="base", branch_head=head, contents=summary))


def shown(repo):
    blobs = SimpleNamespace(get=lambda *_: READ)
    store = SimpleNamespace(existing=lambda: SimpleNamespace(blobs=blobs))
    run = SimpleNamespace(proposals=(repo,), pull_requests=[(repo, repo.pull_request)])
    details = SimpleNamespace(analyses={"a/b": RepoAnalysis(report=PatchReport(files=FILES))})
    view = edits_view(load_edits(store, run, details))
    return [(file["path"], file["assurance"]) for file in view["files"]]


def test_real_edits_come_before_generated_files():
    assert shown(OPEN) == [("a.sql", "proved"), ("b.sql", "proved"), ("0.md", "checked")]


def test_a_file_that_a_person_changed_comes_first_and_is_not_proved():
    repo = polled("theirs", READ)
    assert shown(repo) == [("b.sql", None), ("a.sql", "proved"), ("0.md", "checked")]
    assert branch_warning(repo).startswith("Ana committed to a/b#1. The changes to 1 file are not")


@pytest.mark.parametrize(
    "repo",
    [
        polled("theirs"),
        polled("later", repo=polled("theirs", READ)),
        OPEN.replace(taken_over=True),
        merged(head="between two polls"),
        merged(landed="edited"),
    ],
)
def test_nothing_is_proved_of_a_branch_that_has_not_been_read(repo):
    assert {assurance for _, assurance in shown(repo)} == {None}
    assert "do not take it as proved" in branch_warning(repo)


@pytest.mark.parametrize(
    "repo",
    [
        merged(),
        OPEN.replace(pull_request=PULL.replace(head="our push before the last")),
        polled("theirs", READ.replace(files=())),
    ],
)
def test_there_is_no_warning_where_the_code_is_just_ours(repo):
    assert branch_warning(repo) is None
