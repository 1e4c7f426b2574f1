import os
import subprocess
import sys
from contextlib import ExitStack

import httpx
import pytest

from devstack.standins.jira import create_app
from tests.fakes.serving import serve_in_thread

SEARCH = {"jql": 'project = "DATA" AND labels = "a"'}


@pytest.fixture
def connect():
    def connect(search_lag=0, **options):
        app = create_app(token="secret", search_lag=search_lag, **options)
        url = stack.enter_context(serve_in_thread(app))
        return stack.enter_context(httpx.Client(base_url=url, auth=("any@example.com", "secret")))

    with ExitStack() as stack:
        yield connect


def create(client, **fields):
    usual = {"project": {"key": "DATA"}, "issuetype": {"name": "Task"}, "summary": "A rename"}
    return client.post("/rest/api/3/issue", json={"fields": {**usual, "labels": ["a"], **fields}})


def document(*inline):
    return {"type": "doc", "version": 1, "content": [{"type": "paragraph", "content": inline}]}


def test_search_lags_unless_the_id_is_reconciled_and_gives_only_ids(connect):
    client = connect(search_lag=3600)
    made = create(client).json()
    assert client.get("/rest/api/3/search/jql", params=SEARCH).json()["issues"] == []
    found = client.get("/rest/api/3/search/jql", params={**SEARCH, "reconcileIssues": made["id"]})
    assert found.json()["issues"] == [{"id": made["id"]}]


def test_each_deployment_has_only_its_own_search(connect):
    cloud, datacenter = connect(), connect(deployment="datacenter")
    assert cloud.get("/rest/api/3/search", params=SEARCH).status_code == 410
    assert cloud.get("/rest/api/3/search/jql?jql=ORDER BY created").status_code == 400
    assert datacenter.get("/rest/api/2/search/jql", params=SEARCH).status_code == 404
    assert datacenter.get("/rest/api/3/myself").status_code == 404


def test_a_bad_token_searches_as_a_stranger(connect):
    client = connect()
    create(client)
    client.auth = httpx.BasicAuth("anyone@example.com", "expired")
    response = client.get("/rest/api/3/search/jql", params=SEARCH)
    assert (response.status_code, response.json()["issues"]) == (200, [])
    assert response.headers["X-Seraph-LoginReason"] == "AUTHENTICATED_FAILED"
    assert client.get("/rest/api/3/myself").status_code == 401


def test_a_bad_field_is_refused_by_name(connect):
    client = connect()
    for field, value in [
        ("summary", "x" * 256),
        ("summary", "two\nlines"),
        ("labels", ["two words"]),
        ("description", "a string"),
        ("description", document({"type": "text", "text": ""})),
        ("description", document({"type": "paragraph"})),
        ("description", document({"type": "text", "text": "x" * 32_768})),
        ("issuetype", {"name": "Epic"}),
        ("priority", {"name": "High"}),
    ]:
        response = create(client, **{field: value})
        assert (response.status_code, list(response.json()["errors"])) == (400, [field])


def test_a_transition_must_be_on_offer(connect):
    client = connect()
    path = f"/rest/api/3/issue/{create(client).json()['key']}/transitions"
    close = {"transition": {"id": "41"}}
    assert [client.post(path, json=close).status_code for _ in range(2)] == [204, 400]


def test_pages_escape_text_and_tickets_outlive_a_restart(connect, tmp_path):
    link = {"type": "link", "attrs": {"href": "javascript:alert(1)"}}
    text = document({"type": "text", "text": "<i>body", "marks": [link]})
    create(connect(state_file=tmp_path / "jira.json"), summary="<i>title", description=text)

    restarted = connect(state_file=tmp_path / "jira.json")
    index, page = restarted.get("/").text, restarted.get("/browse/DATA-1").text
    for shown in (index, page):
        assert "stand-in" in shown
        assert "&lt;i&gt;title" in shown
        assert "<i>" not in shown
    assert "<p>&lt;i&gt;body</p>" in page
    assert restarted.get("/browse/DATA-2").status_code == 404


def test_the_program_does_not_start_without_a_token():
    argv = [sys.executable, "-m", "devstack.standins.jira", "--port", "0"]
    ended = subprocess.run(argv, env={**os.environ, "STANDIN_TOKEN": ""}, capture_output=True)
    assert ended.returncode == 2
    assert b"set STANDIN_TOKEN" in ended.stderr
