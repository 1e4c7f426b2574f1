"""Who gets into the service, and what it does with bad requests."""

import json
import re
import socket
from datetime import timedelta

import pytest
from fastapi import HTTPException
from fastapi.routing import iter_route_contexts

from starter.service.bodies import UNAVAILABLE
from starter.service.gate import RateLimit

HOOK = {"Authorization": "Bearer hook-token"}
OPEN = {("GET", "/healthz"), ("GET", "/readyz"), ("POST", "/api/session")}


@pytest.fixture
def secrets(world, monkeypatch):
    """Every secret that a route depends on."""
    for name in ("TIDEGATE_GITEA_WEBHOOK_SECRET", "TIDEGATE_GITHUB_WEBHOOK_SECRET", "RECEIPTS"):
        monkeypatch.setenv(name, "some-secret")
    monkeypatch.setenv("TIDEGATE_WEBHOOK_TOKEN", "hook-token")
    world.config["grants"] = [
        {
            "target_urn": "urn:li:dataJob:(urn:li:dataFlow:(airflow,buying,PROD),order)",
            "entity_type": "DATA_JOB",
            "business_action": "ISSUE_PO",
            "endpoint": f"{world.datahub.url}/never-called",
            "receipt_token_env": "RECEIPTS",
        }
    ]


@pytest.mark.usefixtures("secrets")
def test_every_route_refuses_an_anonymous_caller(world, service, monkeypatch):
    for name in ("SLACK_BOT_TOKEN", "SLACK_SIGNING_SECRET"):
        monkeypatch.setenv(name, "some-secret")
    monkeypatch.delenv("SLACK_APP_TOKEN", raising=False)
    world.config["slack"] = {"channel": "C0123456789", "url": f"{world.datahub.url}/never-called"}
    service.start()
    routes = {
        (method, route.path)
        for route in iter_route_contexts(service.app.routes)
        for method in route.methods or ("GET",)
    }
    assert routes >= {("GET", "/openapi.json"), ("POST", "/api/receipts"), *OPEN}
    assert routes >= {("POST", f"/webhook/{each}") for each in ("datahub", "gitea", "slack")}

    for method, path in routes - OPEN:
        if method in ("GET", "HEAD") and path.startswith("/sign-in"):
            continue
        for credentials in ({}, {"Authorization": "Bearer tg_x", "Cookie": "tidegate_session=x"}):
            headers = {"Content-Type": "application/json", **credentials}
            answer = service.anonymous.request(
                method, re.sub(r"{.*?}", "x", path), content=b"{not json", headers=headers
            )
            assert answer.status_code == 401, (method, path)
            assert "default-src 'none'" in answer.headers["Content-Security-Policy"]

    assert [service.anonymous.get(path).status_code for path in ("/healthz", "/readyz")] == [
        200
    ] * 2
    sent_on = service.anonymous.get("/runs/x", headers={"Accept": "text/html"})
    assert sent_on.headers["Location"] == "/sign-in?next=%2Fruns%2Fx"


def test_a_session_needs_its_csrf_token_and_dies_with_its_token(world, service):
    browser = service.start().anonymous
    made = world.tidegate("token", "create", world.user("ada"), "--json").json
    assert made["token"].encode() not in (world.folder / ".tidegate/store.db").read_bytes()
    assert made["token"] not in world.tidegate("token", "list", "--json").stdout
    assert world.tidegate("token", "create", "urn:li:corpGroup:all").code == 2
    assert world.tidegate("token", "revoke", "nothing").code == 2
    other_site, sign_in = {"Sec-Fetch-Site": "cross-site"}, {"token": made["token"]}
    assert browser.post("/api/session", json={"token": "tg_x"}).status_code == 401
    assert browser.post("/api/session", json=sign_in, headers=other_site).status_code == 403

    answer = browser.post("/api/session", json=sign_in)

    cookie, csrf = answer.headers["Set-Cookie"], {"X-CSRF-Token": answer.json()["csrf_token"]}
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie) == (True, True)
    assert made["token"] not in cookie + answer.text
    assert browser.get("/api/session").json()["user"] == "urn:li:corpuser:ada"
    for forged in ({}, {"X-CSRF-Token": "guess"}, csrf | other_site):
        assert browser.delete("/api/session", headers=forged).status_code == 403
    session = browser.cookies["tidegate_session"]
    assert browser.delete("/api/session", headers=csrf).status_code == 204
    tokens = service.store.tokens
    assert tokens.by_session(session) is None
    assert not tokens.by_session(tokens.open_session(tokens.by_secret(made["token"]), timedelta()))

    assert browser.post("/api/session", json=sign_in).is_success
    assert world.tidegate("token", "revoke", made["id"]).code == 0
    assert browser.get("/api/session").status_code == 401
    assert browser.post("/api/session", json=sign_in).status_code == 401


@pytest.mark.parametrize(("network", "status"), [("127.0.0.0/8", 200), ("192.0.2.0/24", 401)])
def test_a_proxy_is_believed_only_as_configured(world, service, monkeypatch, network, status):
    monkeypatch.setenv("PROXY_SECRET", "shared")
    proxy = {"user_header": "X-User", "secret_env": "PROXY_SECRET", "addresses": [network]}
    world.config |= {"service": {"proxy": proxy}, "identities": {"sso": {"a1": world.user("ada")}}}
    client = service.start().anonymous

    def ask(user, secret, method="GET"):
        headers = {"X-User": user, "X-Proxy-Secret": secret}
        return client.request(method, "/api/session", headers=headers)

    assert ask("a1", "guess").status_code == 401
    assert ask("a1", "shared").status_code == status
    if status == 200:
        assert ask("a1", "shared").json()["user"] == "urn:li:corpuser:ada"
        assert ask("dev", "shared").status_code == 403
        assert ask("ada@example.com", "shared").status_code == 403, "nobody has verified it"
        assert ask("a1", "shared", "DELETE").status_code == 403


def test_a_proxy_that_verifies_addresses_needs_no_table(world, service):
    proxy = {"user_header": "X-User", "addresses": ["127.0.0.0/8"]}
    world.config |= {"service": {"proxy": proxy}, "identities": {"sso_verifies_email": True}}
    headers = {"X-User": world.datahub.aspect(world.owner, "corpUserInfo")["email"]}
    session = service.start().anonymous.get("/api/session", headers=headers)
    assert session.json()["user"] == world.owner


def test_a_proxy_that_anybody_could_pose_as_is_a_fault_in_the_configuration(world):
    world.config["service"] = {"proxy": {"user_header": "X-User"}}
    result = world.tidegate("token", "list")
    assert (result.code, "secret_env" in result.stderr) == (2, True)


def test_size_and_rate_are_limited_and_no_route_is_offered_without_its_secret(world, service):
    world.config["service"] = {"max_body_bytes": 100, "requests_per_minute": 2}
    client = service.start().client

    for body in (b"x" * 101, iter([b"x" * 60] * 2)):
        assert client.post("/api/runs/drift", content=body).status_code == 413
    refused = client.get("/api/session")
    assert (refused.status_code, int(refused.headers["Retry-After"]) > 0) == (429, True)
    assert service.client_for("ada").get("/api/session").is_success
    for path in ("/webhook/datahub", "/api/receipts"):
        assert client.post(path, json={}).status_code == 404


def test_a_bucket_refills_evenly():
    now = [0.0]
    limit = RateLimit(2, lambda: now[0])
    limit.charge("ada")
    limit.charge("ada")
    now[0] = 31
    limit.charge("ada")
    with pytest.raises(HTTPException):
        limit.charge("ada")


@pytest.mark.usefixtures("secrets")
def test_the_webhook_says_nothing_of_a_dependency_that_is_down(world, service):
    report = {"incident_id": "INC-1", "dataset_urn": world.urn, "severity": "CRITICAL"}
    with socket.socket() as deaf:  # holds a port, and refuses connections to it
        deaf.bind(("127.0.0.1", 0))
        port = deaf.getsockname()[1]
        world.config["temporal"]["address"] = f"127.0.0.1:{port}"
        client = service.start().anonymous

        def post(**fields):
            return client.post("/webhook/datahub", json=report | fields, headers=HOOK)

        for bad in ({"severity": "grave"}, {"dataset_urn": "orders"}, {"incident_id": " "}):
            assert post(**bad).status_code == 422
        assert post(severity="low").json()["run_id"] is None
        for answer in (post(), client.get("/readyz")):
            assert (answer.status_code, answer.json()) == (503, {"error": UNAVAILABLE})
        assert client.get("/healthz").is_success
        deaf.listen()
        taken = world.tidegate("serve", "--port", port)
        [line] = map(json.loads, taken.stderr.splitlines())
        assert (taken.code, line["event"], line["level"]) == (2, "cannot_go_on", "error")
        assert "cannot listen on 127.0.0.1" in line["error"]


@pytest.mark.usefixtures("secrets")
def test_schemathesis_finds_no_server_error(world, service):
    import schemathesis
    from hypothesis import HealthCheck, Phase, given, settings

    world.config["service"] = {"requests_per_minute": 100_000}
    service.start()
    report = {"incident_id": "INC-2", "dataset_urn": world.urn, "severity": "critical"}
    run_id = service.anonymous.post("/webhook/datahub", json=report, headers=HOOK).json()["run_id"]
    # An ended run, so that no request waits for a worker and the event stream ends.
    world.temporal(lambda client: client.get_workflow_handle(run_id).terminate())
    schema = schemathesis.openapi.from_dict(service.client.get("/openapi.json").json())
    tokens = {"/webhook/datahub": "hook-token", "/api/receipts": "some-secret"}
    statuses = set()

    for operation in (each.ok() for each in schema.get_all_operations()):
        modes = schemathesis.GenerationMode if operation.body else [None]
        for mode in modes:

            @settings(
                max_examples=4,
                deadline=None,
                derandomize=True,
                database=None,
                phases=[Phase.generate],
                suppress_health_check=list(HealthCheck),
            )
            @given(operation.as_strategy(mode or schemathesis.GenerationMode.POSITIVE))
            def survives(case):
                if "run_id" in (case.path_parameters or {}):
                    case.path_parameters["run_id"] = run_id
                bearer = {"Authorization": f"Bearer {tokens.get(case.path, service.token)}"}
                answer = case.call(base_url=service.url, headers=bearer, timeout=90)
                statuses.add(answer.status_code)
                assert answer.status_code < 500, answer.text

            survives()

    assert statuses >= {200, 404, 422}
