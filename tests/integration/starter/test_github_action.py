"""The Action's scripts run here in bash, as a runner would run them. There is no runner."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import httpx
import pytest
from ruamel.yaml import YAML

from starter.cli.check_comment import comment

ACTION = YAML(typ="safe").load(Path(__file__).parents[3] / "action.yml")
SCRIPTS = {step["name"]: step["run"] for step in ACTION["runs"]["steps"] if "run" in step}


def step(name, folder, **env):
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", SCRIPTS[name]]
    return subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)


def test_no_expression_is_part_of_a_script():
    assert not [name for name, script in SCRIPTS.items() if "${{" in script]


@pytest.mark.parametrize(
    ("status", "report_only", "expected"),
    [("0", "false", 0), ("3", "false", 3), ("2", "false", 2), ("3", "true", 0)],
)
def test_the_verdict(tmp_path, status, report_only, expected):
    assert step("Verdict", tmp_path, STATUS=status, REPORT_ONLY=report_only).returncode == expected


def test_one_comment_follows_the_branch(checkout, gitea, tmp_path):
    repository = gitea.create_repository({"a": "1"})
    gitea.commit(repository, {"b": "2"}, new_branch="work")
    pull = {"head": "work", "base": "main", "title": "Work"}
    number = gitea.call("POST", f"/repos/{repository}/pulls", json=pull).json()["number"]
    env = {
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_OUTPUT": str(tmp_path / "output"),
        "GITHUB_STEP_SUMMARY": str(tmp_path / "summary"),
        "GITHUB_BASE_REF": "main",
        "GITHUB_API_URL": f"{gitea.url}/api/v1",
        "GITHUB_REPOSITORY": repository,
        "PULL_NUMBER": str(number),
        "FORGE_TOKEN": gitea.token,
        "CHECK_PATH": "shop",
    }
    assert (comment("", env), gitea.comments(repository, number)) == ("", [])

    (tmp_path / "tidegate").symlink_to(sys.prefix)
    checkout.git("update-ref", "refs/remotes/origin/main", "main")
    checkout.drop_amount()
    assert step("Check", checkout.root, **env).returncode == 0
    outputs = dict(line.split("=", 1) for line in (tmp_path / "output").read_text().splitlines())
    assert outputs["status"] == "3"
    posted = step("Comment", checkout.root, REPORT=outputs["report"], **env)
    assert (posted.returncode, posted.stdout) == (0, ""), posted.stderr
    [first] = gitea.comments(repository, number)
    assert (tmp_path / "summary").read_text().strip() in first
    assert "amount dropped" in first

    gitea.call("POST", f"/repos/{repository}/issues/{number}/comments", json={"body": first})
    assert comment("", env) == ""
    ours, copied = gitea.comments(repository, number)
    assert "no longer changes" in ours
    assert copied == first


@pytest.mark.parametrize("may_write", [True, False])
def test_a_workflow_token_on_a_mock_of_github(monkeypatch, may_write):
    """Such a token is no user, and a fork's is read-only."""
    stored, writes = [], []

    def github(request):
        if request.url.path == "/user" or (request.method != "GET" and not may_write):
            return httpx.Response(403)
        if request.method != "GET":
            writes.append((request.method, request.url.path))
            body = httpx.Response(200, content=request.content).json()
            stored[:] = [body | {"id": 7, "user": {"type": "Bot"}}]
        elif request.url.params["page"] == "1":
            return httpx.Response(200, json=[], headers={"link": '</more>; rel="next"'})
        return httpx.Response(200, json=stored)

    monkeypatch.setattr(
        httpx, "Client", partial(httpx.Client, transport=httpx.MockTransport(github))
    )
    env = {
        "GITHUB_API_URL": "http://forge.invalid",
        "GITHUB_REPOSITORY": "a/b",
        "PULL_NUMBER": "1",
        "FORGE_TOKEN": "token",
        "CHECK_PATH": ".",
    }
    warnings = [comment(text, env) for text in ("One", "One", "Two")]
    if may_write:
        assert writes == [
            ("POST", "/repos/a/b/issues/1/comments"),
            ("PATCH", "/repos/a/b/issues/comments/7"),
        ]
    assert [each.startswith("::warning::") for each in warnings] == [not may_write] * 3
