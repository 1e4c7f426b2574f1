"""Takes each kind of run through every wait that it has. `make histories` runs this."""

from functools import partial
from importlib.metadata import version

import pytest

from starter.triggers.sweep import Sweep
from tests.e2e.test_evidence import junit, submit, views
from tests.e2e.test_finops import MODEL, dbt_repository, idle, retire  # noqa: F401
from tests.e2e.test_incident import shop  # noqa: F401
from tests.replay.recorder import Recorder
from tests.replay.releases import Release
from tests.support.world import BEFORE, RENAMED, eventually
from tidegate.config import load_settings
from tidegate.store import Store
from tidegate.store.journal import Blobs
from worker import wiring

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def recorder(tmp_path_factory):
    store = tmp_path_factory.mktemp("store") / "store.db"
    recorder = Recorder(Release(version("tidegate")), store)
    yield recorder
    recorder.finish()


@pytest.fixture(autouse=True)
def one_store(world, recorder, monkeypatch):
    world.config["store"] = {"url": f"sqlite:///{recorder.store}"}
    world.config["timing"] |= {"poll": "1h", "poll_max": "1h", "notice": "60s", "settle": "20s"}
    monkeypatch.setenv("JIRA_TOKEN", world.jira.token)  # or a message would name its file
    put = Blobs.put

    def put_and_note(blobs, value):
        address = put(blobs, value)
        recorder.manifest["blobs"][address] = f"{type(value).__module__}:{type(value).__name__}"
        return address

    monkeypatch.setattr(Blobs, "put", put_and_note)


def merge(world, run):
    pull = next(each for each in run["pull_requests"] if each["state"] == "open")
    world.gitea.merge(pull["repository"], pull["number"])


def test_drift(world, recorder, slack, teams):
    world.config |= {"slack": slack.config, "teams": {}}
    days = f"select id, placed_on from raw.{world.name}\n"
    repository = world.repository({"report.sql": world.report, "days.sql": days})
    world.drift(columns={"id": "integer", "customer": "text", "amount_eur": "numeric"})
    recorder.awaiting(world, "drift-approval", "for approval")
    world.decide("approve")
    merge(world, recorder.awaiting(world, "drift-merge", "for the merge"))
    recorder.awaiting(world, "drift-findings", "for 1 finding")
    slack.fail(status=503, times=10**6)
    world.gitea.commit(repository, {"days.sql": days.replace("placed_on", "null as placed_on")})
    recorder.reach(world, lambda run: run["expires_at"] is None)
    recorder.parked(world, "drift-last-word-in-chat", "for chat to show the end")
    slack.faults.pending.clear()
    recorder.ended(world, "drift-completed")


def test_drift_in_trouble(world, recorder):
    world.config["timing"]["remind"] = "30s"
    world.repository()
    world.jira.fail(method="GET", path="/myself", status=403, times=10**6)
    world.drift(in_trouble=True)
    recorder.parked(world, "held-up", "before retrying")
    world.jira.faults.pending.clear()
    world.jira.fail(method="GET", path="/myself", delay=5)
    creation = {"method": "POST", "path": "/issue", "body": "labels"}
    world.jira.fail(**creation, status=403)
    world.jira.fail(**creation, lose_reply=True)
    world.jira.tracker.search_lag = 30
    recorder.parked(world, "held-up-and-trying", "until the fault is fixed")
    world.until(lambda run: "POST" in (run["trouble"] or ""))
    recorder.parked(world, "held-up-at-a-create", "before retrying")
    recorder.awaiting(world, "drift-after-trouble", "for approval")
    eventually(lambda: "reminded" in world.events())
    world.tidegate("cancel", world.run_id)
    recorder.ended(world, "drift-cancelled")


def test_drift_in_doubt(world, recorder):
    world.repository()
    world.jira.fail(method="POST", path="/issue", body="labels", lose_reply=True)
    world.jira.tracker.search_lag = 8
    world.ingest(RENAMED)
    world.start_worker()
    world.run_id = world.tidegate("drift", world.urn, "--json").json["run_id"]
    recorder.parked(world, "unanswered-create", "for an unanswered create to show up")
    recorder.awaiting(world, "drift-in-doubt", "for approval")


def test_change(world, recorder):
    world.config["approval"]["each_phase"] = True
    world.config["evidence"] = {"from_level": "low", "phases": ["expand"], "environment": "ci"}
    built = f"create view raw.{world.name} as\nselect {', '.join(BEFORE)} from raw.feed;\n"
    builder = world.repository({"orders.sql": built, "report.sql": world.report})
    world.repository({"all.sql": f"select * from raw.{world.name}\n"})
    [view] = views(world, 1)
    world.change("--rename", "amount:amount_eur")

    def approved(phase):
        run = recorder.awaiting(world, f"change-{phase}-approval", f"approval of the {phase}")
        if run["open_findings"]:
            world.decide("waive", "all", "--reason", "Its owner knows")
        world.decide("approve")
        return recorder.awaiting(world, f"change-{phase}-merge", "the merge of")

    merge(world, approved("pin"))
    merge(world, approved("expand"))
    recorder.reach(world, lambda run: run["merged_without_readiness"])
    run = recorder.awaiting(world, "change-evidence", "still works")
    submit(world, junit(world, view, revision=run["bindings"]["revisions"][builder]))
    recorder.awaiting(world, "change-expand-deployment", "to show the new columns")
    world.datahub.usage(world.urn, [0], users={"analyst": 3}, columns={"amount": 3})
    world.ingest(BEFORE | {"amount_eur": "numeric"})
    merge(world, approved("migrate"))
    merge(world, recorder.reach(world, lambda run: len(run["waiting_for"]) == 1))
    recorder.awaiting(world, "change-notice", "the notice period")
    recorder.reach(world, lambda run: "the notice period" not in run["summary"])
    recorder.awaiting(world, "change-idle", "to fall idle")
    world.datahub.usage(world.urn, [0, 1], users={"analyst": 3}, columns={"amount_eur": 3})
    recorder.reach(world, lambda run: "to fall idle" not in run["summary"])
    merge(world, approved("contract"))
    recorder.awaiting(world, "change-contract-deployment", "the old columns gone")
    world.ingest(RENAMED)
    recorder.ended(world, "change-completed")


def test_finops(idle, recorder):  # noqa: F811
    world = idle
    world.config["timing"]["notice"] = "20s"
    repository, path = dbt_repository(world)
    properties = {"dbt_unique_id": f"model.shop.{world.name}", "dbt_file_path": path}
    world.datahub.dataset(
        world.table, platform="dbt", siblings=[world.urn], primary=True, properties=properties
    )
    retire(world)
    recorder.awaiting(world, "finops-approval", "for approval")
    world.decide("approve")
    recorder.awaiting(world, "finops-notice", "for the notice period")
    run = recorder.awaiting(world, "finops-merge", "the merge of")
    sometimes = {path: "{{ config(enabled=var('keep', false)) }}\n" + MODEL}
    world.gitea.commit(repository, sometimes, branch=run["pull_requests"][0]["branch"])
    merge(world, run)
    recorder.awaiting(world, "finops-still-built", "to stop building")
    world.gitea.commit(repository, {path: "{{ config(enabled=false) }}\n" + MODEL})
    recorder.ended(world, "finops-completed")


def test_incident(world, shop, recorder, monkeypatch):  # noqa: F811
    job = shop.job("held", requires_approval=True, receipt_token_env="RECEIPT_TOKEN")
    monkeypatch.setenv("RECEIPT_TOKEN", "token-of-the-erp")
    world.config["incidents"] = {"receipt_wait": "1h"}
    shop.orders.defer = True
    world.start_worker()
    shop.incident()
    recorder.awaiting(world, "incident-approval", "approval of 1 request to undo")
    world.decide("approve")
    recorder.awaiting(world, "incident-receipt", "1 final receipt")
    world.datahub.inject(path="/entity/document", body=world.name, status=403, times=6)
    world.tidegate("receipt", world.run_id, job, "--status", "succeeded", "--id", "late")
    recorder.parked(world, "incident-write-back", "before writing to DataHub again")
    recorder.ended(world, "incident-completed")


def test_schedules(world, recorder, monkeypatch):
    monkeypatch.setattr(wiring, "build_worker", partial(wiring.build_worker, new_sweeper=Sweep))
    world.config["watch"] = {"quiet": "5s"}
    world.ingest(RENAMED)
    world.start_worker()

    async def run(client, workflow):
        handle = await client.start_workflow(workflow, id=workflow, task_queue=world.name)
        await handle.result()
        return await handle.fetch_history()

    for workflow in ("review", "scan", "sweep"):
        recorder.keep(workflow, world.temporal(partial(run, workflow=workflow)))


def test_tokens(world, recorder):
    world.save_config()
    token, secret = Store(load_settings().store_url).existing().tokens.create("urn:li:corpuser:dev")
    recorder.manifest["tokens"][secret] = token.principal
