import os
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tidegate.clients import request_counts
from tidegate.clients.forges import forge_for
from tidegate.clients.git.repository import GitRepository
from tidegate.config.settings import RepositorySettings
from tidegate.core.errors import BadInput, Refused, SetupError, Unavailable

MAIN = b"003d" + b"1" * 40 + b" refs/heads/main\n"
WHEN = datetime(2026, 1, 1, tzinfo=UTC)
FILES = {
    ".gitattributes": b"* text eol=crlf ident export-subst\nhidden.sql export-ignore\n",
    "hidden.sql": b"select '$Id$ $Format:%H$'\n",
    "models/caf\u00e9 [1]*.sql": b"\xff\xfes\x00\r\n",
    "empty": b"",
}


@pytest.fixture
def repository(gitea):
    return gitea.create_repository(FILES)


@pytest.fixture
def connect(gitea, tmp_path, monkeypatch):
    monkeypatch.setenv("GITEA_TOKEN", gitea.token)

    def connect(name, cache="cache"):
        forge = forge_for(RepositorySettings(name=name, url=gitea.url), http=None)
        return GitRepository(forge.clone_url, forge.git_authorization, tmp_path / cache)

    return connect


@pytest.fixture
def local(tmp_path):
    """A repository on disk, for what Gitea's API cannot commit: modes, links and submodules."""
    folder = tmp_path / "origin"
    folder.mkdir()
    (folder / "run.sh").write_text("true")
    (folder / "run.sh").chmod(0o755)
    links = {"inside": "run.sh", "here": ".", "up": "here/..", "absolute": str(tmp_path)}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
    for command in (
        "init -b main",
        "add .",
        f"update-index --add --cacheinfo 160000,{'1' * 40},vendored",
        "-c user.name=analyst -c user.email=analyst@example.com commit -m Start",
    ):
        subprocess.run(["git", *command.split()], cwd=folder, env=env, check=True)
    return GitRepository(folder.as_uri(), lambda: None, tmp_path / "cache")


def test_files_come_out_as_stored_and_the_token_stays_off_the_disk(
    gitea, repository, connect, tmp_path
):
    git = connect(repository)
    base = git.head("main")
    files = {**FILES, "new.sql": b"mixed\r\nendings\n"}
    commit = git.commit(base, files, "Edit", WHEN)
    with git.checkout(commit) as folder:
        paths = [path for path in folder.rglob("*") if path.is_file()]
        assert {str(path.relative_to(folder)): path.read_bytes() for path in paths} == files
    assert not folder.exists()
    assert {path: git.read(commit, path) for path in files} == files
    for absent in ("absent", "models", "models/", "*.sql", "../x", ""):
        assert git.read(commit, absent) is None

    assert git.push("fix", commit, None)
    assert gitea.read(repository, "new.sql", "fix") == files["new.sql"]
    cached = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert gitea.token.encode() not in cached
    assert b"Authorization" not in cached


def test_only_the_branches_asked_for_are_read(gitea, repository, connect, monkeypatch):
    gitea.commit(repository, {"a.sql": "2"}, new_branch="caf\u00e9/2")
    outcomes = []
    monkeypatch.setattr(request_counts, "listeners", [lambda _, outcome: outcomes.append(outcome)])
    git = connect(repository)
    assert git.heads("main", "caf\u00e9/2") == gitea.branches(repository)
    assert git.heads("mai", "2", "gone") == {}
    monkeypatch.setenv("GITEA_TOKEN", "expired")
    with pytest.raises(SetupError, match="valid token"):
        git.heads("main")
    assert outcomes == ["ok", "ok", "needs_fix"]


def test_a_branch_moves_only_from_where_we_left_it(gitea, repository, connect):
    git, other_worker = connect(repository), connect(repository, "other")
    base = git.head("main")
    first = git.commit(base, {"a.sql": b"1"}, "Edit", WHEN)
    assert git.head("tg/fix") is None
    assert git.push("tg/fix", first, None)
    assert other_worker.push("tg/fix", first, None)
    assert other_worker.read(first, "a.sql") == b"1"

    moved = gitea.commit(repository, {"empty": None})
    redone = git.commit(moved, {"a.sql": b"2"}, "Edit", WHEN)
    assert not git.push("tg/fix", redone, None)
    assert git.push("tg/fix", redone, first)

    theirs = gitea.commit(repository, {"a.sql": "3"}, branch="tg/fix")
    assert not git.push("tg/fix", first, redone)
    assert not git.delete_branch("tg/fix", redone)
    assert git.head("tg/fix") == theirs
    assert git.delete_branch("tg/fix", theirs)
    assert git.delete_branch("tg/fix", theirs)
    assert not git.push("tg/fix", first, theirs)
    assert gitea.branches(repository) == {"main": moved}


def test_a_commit_that_arrives_just_before_our_push_survives(gitea, repository, connect):
    git = connect(repository)
    ours = git.commit(git.head("main"), {"a.sql": b"1"}, "Edit", WHEN)
    theirs, head = [], git.head

    def head_then_a_person_pushes(branch):
        seen = head(branch)
        if not theirs:
            theirs.append(gitea.commit(repository, {"b.sql": "2"}, new_branch=branch))
        return seen

    git.head = head_then_a_person_pushes
    assert not git.push("fix", ours, None)
    assert [head("fix")] == theirs


def test_workers_share_a_cold_cache_and_make_the_same_commit(gitea, repository, connect):
    base = gitea.branches(repository)["main"]
    gitea.commit(repository, {"later.sql": "1"})

    def commit(cache):
        return connect(repository, cache).commit(base, {"a.sql": b"1"}, "Edit", WHEN)

    with ThreadPoolExecutor() as pool:
        assert len(set(pool.map(commit, ["shared"] * 4 + ["own"]))) == 1


def test_remote_failures_say_what_to_do(gitea, repository, connect, monkeypatch):
    git = connect(repository)
    commit = git.commit(git.head("main"), {"a.sql": b"1"}, "Edit", WHEN)
    with pytest.raises(Refused, match="in the way"):
        git.push("main/fix", commit, None)
    gitea.call("POST", f"/repos/{repository}/branch_protections", json={"rule_name": "locked"})
    with pytest.raises(SetupError, match="Let the account push"):
        git.push("locked", commit, None)
    with pytest.raises(Refused, match="rewritten"):
        git.read("1" * 40, "a.sql")
    with pytest.raises(SetupError, match="`url` and `name`"):
        connect(f"{repository}-absent").head("main")
    monkeypatch.setenv("GITEA_TOKEN", "expired")
    with pytest.raises(SetupError, match="valid token"):
        git.head("main")


@pytest.mark.parametrize(
    "answer",
    [b"", MAIN, MAIN[:-3], MAIN + b"00", b"0002", b"0008ERR 0000", b"<html>"],
)
def test_a_list_of_branches_that_is_not_whole_is_a_failure(answer, tmp_path):
    answers = [MAIN + b"0000", answer]

    class Remote(BaseHTTPRequestHandler):
        def do_GET(self):
            self.reply("advertisement", b"000eversion 2\n000cls-refs\n0000")

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.reply("result", answers.pop(0))

        def reply(self, kind, body):
            self.send_response_only(200)
            self.send_header("Content-Type", f"application/x-git-upload-pack-{kind}")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Remote) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.git"
        git = GitRepository(url, lambda: None, tmp_path, timeout=10)
        try:
            assert git.heads("main") == {"main": "1" * 40}
            with pytest.raises(Unavailable):
                git.heads("main")
        finally:
            server.shutdown()


def test_a_server_that_never_answers_is_given_up_on(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}/a.git"
        with pytest.raises(Unavailable, match="no result within 1 s"):
            GitRepository(url, lambda: None, tmp_path, timeout=1).head("main")


def test_modes_are_kept_and_no_link_leads_out(local):
    base = local.head("main")
    commit = local.commit(base, {"run.sh": b"false"}, "Edit", WHEN)
    assert local.read(commit, "run.sh") == b"false"
    with local.checkout(commit) as folder:
        assert sorted(path.name for path in folder.iterdir()) == ["here", "inside", "run.sh"]
        assert os.access(folder / "run.sh", os.X_OK)
        assert (folder / "inside").read_text() == "false"


def test_only_regular_files_and_plain_names_are_accepted(local):
    base = local.head("main")
    for path in ("inside", "vendored", "here/a", "run.sh/a", "../a", "/a", ".GIT/config"):
        with pytest.raises(BadInput, match="regular file"):
            local.commit(base, {path: b""}, "Edit", WHEN)
    with pytest.raises(BadInput, match="name of a branch"):
        local.head("*")
    with pytest.raises(BadInput, match="full SHA-1"):
        local.read("--help", "run.sh")


def test_the_users_git_settings_have_no_effect(local, tmp_path, monkeypatch):
    base = local.head("main")
    usual = local.commit(base, {"a": b"1"}, "Edit", WHEN)
    (tmp_path / ".gitconfig").write_text("[i18n]\ncommitEncoding=latin1\n[url 'broken")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / ".gitconfig"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(tmp_path / "absent"))
    assert local.commit(base, {"a": b"1"}, "Edit", WHEN) == usual


def test_a_lock_left_by_a_killed_git_does_not_block_the_cache(local, tmp_path):
    base = local.head("main")
    [cache] = (tmp_path / "cache").iterdir()
    (cache / "shallow.lock").touch()
    assert local.read(base, "run.sh") == b"true"
