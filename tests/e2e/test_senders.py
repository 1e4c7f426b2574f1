"""Who is believed: personal tokens at the command line, accounts in Gitea, and users who leave."""

from datetime import timedelta

import pytest

from tidegate.config import load_settings
from tidegate.core.urns import short_name
from tidegate.runs.approval import CLAIM_REFUSED, OWN_REQUEST, UNPROVED_REQUESTER
from tidegate.runs.external_approvals import WITHDRAWN
from tidegate.store import Store

RENAME = ("--rename", "amount:amount_eur")


@pytest.fixture
def use_token(world, service, monkeypatch):
    """Refuses claims, and gives the command line a user's token."""
    world.config["approval"]["accept_claims"] = False
    return lambda user: monkeypatch.setenv("TIDEGATE_TOKEN", service.token_for(user))


def test_a_requester_cannot_pass_for_somebody_else(world, service, use_token):
    world.config["approval"]["approvers"].append("asker")
    world.start_worker()
    service.start()
    nameless = world.tidegate("change", world.urn, *RENAME, "--as", "other")
    assert (nameless.code, "TIDEGATE_TOKEN" in nameless.stderr) == (2, True)

    world.config["approval"]["accept_claims"] = True  # on the requester's own machine
    run = world.change(*RENAME)
    assert (run["state"], run["summary"]) == ("blocked", UNPROVED_REQUESTER)

    # A laptop: Temporal, DataHub and the service, but no store.
    world.config["approval"]["accept_claims"] = False
    world.config |= {"data_dir": "laptop", "service": {"url": service.url}}
    use_token("asker")
    assert world.tidegate("change", world.urn, *RENAME, "--as", "other").code == 2
    assert world.change(*RENAME)["requested_by"] == "urn:li:corpuser:asker"
    assert world.decide("override", "--reason", "Mine")["refusal"] == OWN_REQUEST

    claim = {"id": "1", "principal": world.owner, "plan_digest": world.show()["plan_digest"]}
    vouched = {"run_id": world.run_id, "action": "approve", "message": claim}
    assert service.client_for("asker").post("/api/vouchers/answer", json=vouched).is_success
    world.temporal(lambda client: client.get_workflow_handle(world.run_id).signal("approve", claim))
    run = world.until(lambda run: len(run["verdicts"]) == 2)
    assert run["verdicts"][-1]["refusal"] == CLAIM_REFUSED

    use_token(world.owner)
    approval = world.decide("approve")
    assert (approval["accepted"], approval["claimed"], approval["via"]) == (True, False, "token")
    assert not (world.folder / "laptop").exists()


def test_an_override_restarts_only_the_plan_that_it_names(world, service, use_token):
    world.config["risk"] = {"require_validation": True}
    repository = world.repository({"all.sql": f"select * from raw.{world.name}\n"})
    world.start_worker()
    service.start()
    use_token("asker")
    blocked = world.change(*RENAME)
    path, reason = f"/api/runs/{world.run_id}/override", {"reason": "Checked by hand"}
    assert service.client.post(path, json=reason).status_code == 422
    wrong = service.client.post(path, json=reason | {"plan_digest": "0" * 64}).json()
    assert (wrong["result"], wrong["run_id"]) == ("refused", world.run_id)

    use_token("dev")
    world.gitea.commit(repository, {"more.sql": f"select * from raw.{world.name} where id > 0\n"})
    stale = world.tidegate("override", world.run_id, "--reason", "Checked", "--json").json
    assert "not the current plan" in stale["refusal"]
    plan = world.ended(stale["run_id"])["plan_digest"]
    assert plan != blocked["plan_digest"]

    lifted = world.tidegate(
        "override", world.run_id, "--reason", "Checked", "--json", "--plan", plan
    )
    assert lifted.json["result"] == "refused", "that is the second attempt's plan"
    lifted = world.tidegate("override", stale["run_id"], "--reason", "Checked", "--json")
    assert (lifted.json["result"], lifted.json["plan_digest"]) == ("accepted", plan)
    world.run_id = lifted.json["run_id"]
    assert world.awaiting("approval")["requested_by"] == "urn:li:corpuser:asker"


def test_whoever_revives_a_withdrawn_change_cannot_approve_it(world, service, use_token):
    world.start_worker()
    service.start()
    use_token("asker")
    world.change(*RENAME)
    assert world.decide("reject")["accepted"]
    world.ended()

    use_token("dev")
    world.run_id = world.tidegate("retry", world.run_id, "--json").json["run_id"]

    assert world.awaiting("approval")["requested_by"] == "urn:li:corpuser:dev"
    assert world.decide("approve")["refusal"] == OWN_REQUEST

    world.tidegate("cancel", world.run_id)
    world.ended()
    world.run_id = (
        service.client_for(world.owner).post(f"/api/runs/{world.run_id}/retry").json()["run_id"]
    )
    assert world.awaiting("approval")["requested_by"] == world.owner


def test_an_ended_token_says_so_without_the_service(world, monkeypatch):
    world.config["service"] = {"url": "http://tidegate.invalid"}  # never asked: it is plain HTTP
    world.save_config()
    tokens = Store(load_settings().store_url).tokens
    revoked, secret = tokens.create(world.owner)
    monkeypatch.setenv("TIDEGATE_TOKEN", secret)

    def diagnosis():
        checks = world.tidegate("doctor", "--json").json["checks"]
        return next((e["status"], e["detail"]) for e in checks if e["name"] == "Your token")

    assert diagnosis() == ("ok", f"It proves that you are {short_name(world.owner)}.")
    tokens.revoke(revoked.id)
    status, detail = diagnosis()
    assert (status, "TIDEGATE_TOKEN is revoked." in detail) == ("misconfigured", True)

    monkeypatch.setenv("TIDEGATE_TOKEN", tokens.create(world.owner, timedelta(0))[1])
    refused = world.tidegate("approve", "any")
    assert (refused.code, "TIDEGATE_TOKEN is expired." in refused.stderr) == (2, True)


def test_a_user_who_has_left_is_believed_nowhere(world, service, use_token):
    hub = world.datahub
    leave = {
        hub.user(hub.unique("deleted")): hub.hard_delete,
        hub.user(hub.unique("removed")): hub.soft_delete,
        hub.user(hub.unique("suspended")): lambda urn: hub.put(
            urn, corpUserStatus={"status": "SUSPENDED", "lastModified": {"time": 0, "actor": urn}}
        ),
    }
    world.config["approval"]["approvers"] = list(leave)
    world.repository()
    world.drift()
    browser = service.start().anonymous

    for user, remove in leave.items():
        use_token(user)
        sign_in = {"token": service.token_for(user)}
        assert browser.post("/api/session", json=sign_in).is_success
        remove(user)

        assert browser.post("/api/session", json=sign_in).status_code == 401
        assert browser.get("/api/session").status_code == 401
        assert "DataHub" in world.decide("approve")["refusal"]
        assert world.tidegate("token", "create", user).code == 2


def test_a_review_needs_a_listed_account_that_may_write_and_can_be_taken_back(world):
    gitea, repository = world.gitea, world.repository()
    impostor, reader, writer = (gitea.colleague(repository) for _ in range(3))
    gitea.call("PUT", f"/repos/{repository}/collaborators/{reader}", json={"permission": "read"})
    world.owner = world.datahub.user(impostor)  # the two have one address
    world.config["identities"] = {"gitea": dict.fromkeys((reader, writer), world.owner)}
    world.drift()

    for account in (impostor, reader):
        gitea.review(repository, 1, by=account)
    assert world.until(lambda run: len(run["verdicts"]) == 2)["approval"] is None
    shown = world.tidegate("show", world.run_id).stdout
    assert ("[identities.gitea]" in shown, f"that {reader} may write" in shown) == (True, True)

    gitea.review(repository, 1, by=writer)
    world.until(lambda run: run["approval"])
    gitea.review(repository, 1, "REQUEST_CHANGES", by=writer)
    assert world.until(lambda run: not run["approval"])["verdicts"][-1]["refusal"] == WITHDRAWN

    gitea.merge(repository, 1)
    merge = world.until(lambda run: len(run["verdicts"]) == 4)["verdicts"][-1]
    assert (merge["via"], "[identities.gitea]" in merge["refusal"]) == ("gitea merge", True)
