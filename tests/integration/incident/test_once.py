"""The note before dispatch, the ends of a run and its command's refusals, without Temporal."""

import asyncio
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from starter.cli.app import app
from tidegate.catalog.model import Dataset
from tidegate.config import Settings
from tidegate.config.incidents import Grant
from tidegate.core.errors import BadInput, SetupError
from tidegate.incident import rules
from tidegate.incident.datahub import receipts_in
from tidegate.incident.model import ExposedAsset, Exposure, IncidentReport, IncidentRun, Playbook
from tidegate.incident.playbooks import plan_controls, playbook_digest
from tidegate.incident.receipts import receipt_for
from tidegate.incident.service import ControlSender
from tidegate.reports.kinds.incident import IncidentPresenter
from tidegate.runs.planning import compose_plan, summarize_plan
from tidegate.store import Store

JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,buying,PROD),orders)"
TABLE = Dataset(urn="urn:li:dataset:(urn:li:dataPlatform:duckdb,t,PROD)", table="t", platform="")
ALARM = IncidentReport(incident_id="INC-1")


def planned(exposure, grants=()):
    now = datetime.now(UTC)
    run = IncidentRun(
        key=rules.incident_key(TABLE, ALARM),
        dataset=TABLE,
        started_at=now,
        updated_at=now,
        published=True,
        response=rules.plan_steps(ALARM, exposure, plan_controls(exposure.assets, grants), {}),
    )
    plan = compose_plan(run, rules.impact_of(TABLE.urn, exposure), {}, None)
    return run.replace(plan=summarize_plan(run.dataset, run.proposals, plan, ""))


def asset(urn, endpoint):
    digest = playbook_digest("BUY", endpoint)
    playbook = Playbook(holder=urn, business_action="BUY", endpoint=endpoint, digest=digest)
    return ExposedAsset(urn=urn, name="orders", playbooks=(playbook,))


@pytest.mark.parametrize(
    ("now_granted", "requests", "status"),
    [
        ({}, 1, "outcome_unknown"),
        (None, 1, "outcome_unknown"),
        ({"honours_key": True, "requires_approval": True}, 1, "outcome_unknown"),
        ({"honours_key": True}, 2, "succeeded"),
    ],
)
async def test_an_attempt_killed_in_mid_request(tmp_path, now_granted, requests, status):
    received, arrived = [], asyncio.Event()

    async def hang_at_first(reader, writer):
        received.append(await reader.readuntil(b"}"))
        arrived.set()
        if len(received) > 1:
            writer.write(b'HTTP/1.0 200 OK\r\n\r\n{"receipt_version": 1, "status": "succeeded", ')
            writer.write(b'"receipt_id": "r"}')
        else:
            await reader.read()
        writer.close()

    store = Store(Settings(data_dir=tmp_path).store_url)
    async with await asyncio.start_server(hang_at_first, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        grant = Grant(target_urn=JOB, entity_type="DATA_JOB", business_action="BUY", endpoint=url)
        run = planned(Exposure(assets=(asset(JOB, url),)), [grant])

        def attempt(*grants):
            return ControlSender(Settings(grants=grants), store, run).send(run.ready_steps)

        first = asyncio.create_task(attempt(grant))
        await arrived.wait()
        first.cancel()
        grants = [] if now_granted is None else [grant.model_copy(update=now_granted)]
        [receipt] = await attempt(*grants)
    store.database.close()

    assert (len(received), receipt.status) == (requests, status)


@pytest.mark.parametrize(
    ("status", "is_due"), [("succeeded", False), ("outcome_unknown", False), ("failed", True)]
)
def test_a_grant_that_moves_to_a_sibling_repeats_nothing(status, is_due):
    twin, url = TABLE.urn.replace("duckdb", "dbt"), "https://erp.example/"
    exposure = Exposure(assets=(asset(TABLE.urn, url).replace(siblings=(twin,)),))

    def controls(target):
        grant = Grant(target_urn=target, entity_type="DATASET", business_action="BUY", endpoint=url)
        return plan_controls(exposure.assets, [grant])

    first = receipt_for(ALARM.incident_id, *controls(twin), status, "")
    replay = rules.plan_steps(ALARM, exposure, controls(TABLE.urn), {first.idempotency_key: first})
    assert [step.due for step in replay.steps] == [is_due]
    assert replay.receipts == (first,)  # a failure stays on record, though it is tried again


def test_an_approver_sees_the_target_and_not_its_editable_title():
    url = "https://erp.example/"
    grant = Grant(target_urn=JOB, entity_type="DATA_JOB", business_action="BUY", endpoint=url)
    first, retitled = (
        planned(Exposure(assets=(asset(JOB, url).replace(name=title),)), [grant])
        for title in ("orders", "harmless")
    )
    to_send = dict(IncidentPresenter(retitled).rows())["To send"]
    assert to_send == [f"Undo BUY in buying.orders (Airflow job): POST {url}"]
    assert retitled.response.terms == first.response.terms


def test_partial_lineage_is_an_issue_even_with_nothing_to_send():
    assert rules.conclude(planned(Exposure())).state == "completed"
    partial = planned(Exposure(gaps=("A page was lost.",)))
    assert rules.conclude(partial).state == "completed_with_issues"


def test_a_catalog_full_of_playbooks_cannot_swell_the_run():
    assets = tuple(asset(f"urn:li:chart:(x,{n})", "https://erp.example/") for n in range(450))
    run = planned(Exposure(assets=assets))
    assert len(run.response.steps) == len(run.response.exposed) == rules.MOST_LISTED
    assert "450 skipped" in rules.conclude(run).reason


def test_an_edited_receipt_does_not_pass_for_none():
    with pytest.raises(SetupError, match="was edited"):
        receipts_in("urn", {"tidegate.receipt.abc": "{}"})


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--severity", "HIGH"], None),
        (["--severity", "critcal"], "Did you mean 'critical'"),
        (["--id", " "], "cannot be an incident's id"),
        (["--since", "yesterday"], "--since is no time"),
        (["--since", "2026-03-02", "--until", "2026-03-01T23:00Z"], "ends before it begins"),
    ],
)
def test_the_command_answers_before_it_reads_any_configuration(
    tmp_path, monkeypatch, flags, complaint
):
    (tmp_path / "tidegate.toml").write_text("not toml")
    monkeypatch.setenv("TIDEGATE_CONFIG", str(tmp_path / "tidegate.toml"))
    result = CliRunner().invoke(app, ["incident", "t", "--id", "INC-1", *flags])
    if complaint:
        assert isinstance(result.exception, BadInput)
        assert complaint in str(result.exception)
    else:
        assert (result.exit_code, result.stdout[:7]) == (0, "Ignored")
