"""What a branch holds beside our edits, read from a real repository on disk."""

import os
import subprocess
from datetime import UTC, datetime

import pytest

from tidegate.clients.git.contents import LARGEST_DIFF, read_contents
from tidegate.clients.git.repository import GitRepository
from tidegate.patching.model import FilePatch

OLD, NEW = "select old\nfrom t\n", "select new\nfrom t\n"
OFFERED = [
    FilePatch(path=path, status="patched", original=OLD.encode(), patched=NEW.encode())
    for path in ("a.sql", "b.sql", "c.sql")
]
slow = pytest.mark.slow


class Origin:
    """A repository with our commit on the branch `ours`, which is checked out."""

    def __init__(self, tmp_path):
        self.folder = tmp_path / "origin"
        self.folder.mkdir()
        self.run("init", "-b", "main")
        self.base = self.commit("Start", {file.path: OLD for file in OFFERED})
        self.git = GitRepository(self.folder.as_uri(), lambda: None, tmp_path / "cache")
        files = {file.path: file.patched for file in OFFERED}
        self.git.push("ours", self.git.commit(self.base, files, "Repair", datetime.now(UTC)), None)
        self.run("switch", "ours")

    def run(self, *words):
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "-c", "user.name=Ana Lyst", "-c", "user.email=ana@example.com", *words]
        done = subprocess.run(command, cwd=self.folder, env=env, check=True, capture_output=True)
        return done.stdout.decode().strip()

    def commit(self, subject, files):
        for path, text in files.items():
            (self.folder / path).write_text(text)
        self.run("add", ".")
        self.run("commit", "--allow-empty", "-m", subject)
        return self.run("rev-parse", "HEAD")

    def read(self, head, merge=None):
        bases = (self.run("rev-parse", "main"), self.base)
        return read_contents(self.git, head, merge, bases, OFFERED)


@pytest.fixture
def origin(tmp_path):
    return Origin(tmp_path)


@pytest.mark.parametrize(
    "way",
    ["open", *(pytest.param(e, marks=slow) for e in ("merge", "squash", "rebase", "forward"))],
)
def test_peoples_changes_are_told_from_ours_however_they_land(origin, way):
    origin.commit("Drop test rows", {"a.sql": f"{NEW}where real\n"})
    head = origin.commit("Add a note", {"caf\u00e9 [1]*.md": "hello\n", "c.sql": OLD})
    origin.run("switch", "main")
    if way != "forward":
        origin.commit("Unrelated", {"other.sql": "select 1\n"})
    commands = {
        "merge": ("merge", "--no-ff", "ours"),
        "squash": ("merge", "--squash", "ours"),
        "rebase": ("cherry-pick", "main..ours"),
        "forward": ("merge", "--ff-only", "ours"),
    }
    if way != "open":
        origin.run(*commands[way])
    if way == "squash":
        origin.commit("Repair (#1)", {})

    read = origin.read(head, None if way == "open" else origin.run("rev-parse", "main"))

    said = [(each.author, each.subject) for each in read.commits]
    assert said == [("Ana Lyst", "Drop test rows"), ("Ana Lyst", "Add a note")]
    assert [file.path for file in read.files] == ["a.sql", "caf\u00e9 [1]*.md"]
    assert "-select old\n+select new\n from t\n+where real\n" in read.files[0].diff
    assert (read.intact, read.missing) == (("b.sql",), ("c.sql",))


@slow
def test_merging_a_long_base_into_the_branch_changes_nothing_of_ours(origin):
    origin.run("switch", "main")
    for number in range(60):
        origin.commit("Unrelated", {"other.sql": f"select {number}\n"})
    assert len(origin.read(origin.run("rev-parse", "ours")).intact) == 3
    origin.run("switch", "ours")
    origin.run("merge", "main")
    read = origin.read(origin.run("rev-parse", "ours"))
    assert (len(read.commits), read.files, read.missing) == (1, (), ())


@slow
def test_an_amended_commit_is_a_persons_and_a_huge_diff_is_not_kept(origin):
    (origin.folder / "a.sql").write_text("x\n" * LARGEST_DIFF)
    origin.run("commit", "-a", "--amend", "--no-edit")
    read = origin.read(origin.run("rev-parse", "ours"))
    assert [each.author for each in read.commits] == ["Ana Lyst"]
    assert [(file.path, file.diff) for file in read.files] == [("a.sql", "")]
