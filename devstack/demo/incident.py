"""The story of bad data: an order that was issued from it is cancelled, once."""

import json
import tomllib

import httpx

from devstack import processes
from devstack.demo import scenes
from devstack.demo.stage import Json, Stage, Story, expect
from devstack.demo.subject import dataset_urn
from devstack.demo.warehouse import Rows
from devstack.files import read_text

_TABLE = "shop.analytics.stock_levels"
_JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,purchasing,PROD),issue_orders)"
_CHART = "urn:li:chart:(looker,stock_by_warehouse)"
_ORDER, _ACTION = "PO-1042", "ISSUE_PO"
_COMMAND = ("incident", dataset_urn(_TABLE), "--id", "INC-7")
_GRANT = """
[[grants]]
target_urn = "{job}"
entity_type = "DATA_JOB"
business_action = "{action}"
endpoint = "{url}/cancel"
requires_approval = true
"""


def configure(stage: Stage, text: str) -> str:
    port = processes.free_port()
    options = ("--port", str(port), "--order", _ORDER, _JOB)
    url = processes.local_url(port)
    receiver = stage.start_beside("receiver", "devstack.demo.order_system", *options)
    receiver.wait_until(lambda: processes.status_of(f"{url}/tally") == 200)
    return text + _GRANT.format(job=_JOB, action=_ACTION, url=url)


def until_approval(stage: Stage) -> Json:
    tell = stage.narrator.tell
    with stage.narrator.step("A job has issued an order from stock levels that were wrong"):
        _describe_purchasing(stage)
        tell(f"DataHub holds the job's playbook: {_ACTION}, undone at {_endpoint(stage)}.")
        tell("The worker's configuration grants exactly that, once a person approves.")
        _expect_order(stage, "issued", requests=0)
    with stage.narrator.step("tidegate finds what the bad data reached"):
        [control] = stage.tidegate(*_COMMAND, "--dry-run")["controls"]
        tell(f"POST {control['request']['url']} {json.dumps(control['request']['body'])}")
        run = stage.tidegate(*_COMMAND, "--wait")
        expect(run["state"] == "waiting", f"the run is {run['state']}, not waiting.")
        for asset in run["exposed"]:
            tell(f"Exposed: {asset['name']}{'' if asset['has_playbook'] else ', with no playbook'}")
        tell(run["summary"])
        _expect_order(stage, "issued", requests=0)
    return run


def after_approval(stage: Stage, run: Json, _: dict[str, Rows]) -> Json:
    with stage.narrator.step("Scripted step: the demo approves, as a person would"):
        scenes.approve(stage, run)
        run = scenes.await_completion(stage, run)
        _expect_order(stage, "cancelled", requests=1)
    with stage.narrator.step("Wipe Temporal and the store, and replay the incident"):
        stage.forget_runs()
        stage.stack.up()
        replay = stage.tidegate(*_COMMAND, "--wait")
        expect(replay["state"] == "completed", f"the replay is {replay['state']}.")
        expect(replay["document_urn"] == run["document_urn"], "the replay has another document.")
        _expect_order(stage, "cancelled", requests=1)
    with stage.narrator.step("Read the receipt back from DataHub"):
        held = stage.aspect(replay["document_urn"], "documentInfo")["customProperties"]
        receipt = json.loads(held[f"tidegate.receipt.{run['receipts'][0]['idempotency_key']}"])
        expect(receipt["status"] == "succeeded", f"DataHub says {receipt['status']}.")
        stage.narrator.tell(f"Receipt {receipt['receipt_id']}: {receipt['status']}.", "green")
        scenes.verify_record(stage, replay)
    return replay


def _describe_purchasing(stage: Stage) -> None:
    table, write = dataset_urn(_TABLE), stage.edit_in_datahub
    write(table, "datasetProperties", {"name": "stock_levels"})
    write(_JOB, "dataJobInfo", {"name": "issue_orders", "type": {"string": "COMMAND"}})
    write(_JOB, "dataJobInputOutput", {"inputDatasets": [table], "outputDatasets": []})
    chart = {"title": "Stock by warehouse", "description": "", "lastModified": {}}
    write(_CHART, "chartInfo", chart | {"inputs": [{"string": table}]})
    stage.tidegate("init", "--datahub")
    playbook = {"businessAction": _ACTION, "remediationWebhook": _endpoint(stage)}
    properties = [
        {"propertyUrn": f"urn:li:structuredProperty:tidegate.{name}", "values": [{"string": value}]}
        for name, value in playbook.items()
    ]
    write(_JOB, "structuredProperties", {"properties": properties})


def _endpoint(stage: Stage) -> str:
    return str(tomllib.loads(read_text(stage.stack.config))["grants"][0]["endpoint"])


def _expect_order(stage: Stage, status: str, *, requests: int) -> None:
    """Asks the receiver, so that tidegate is not its own witness."""
    url = httpx.URL(_endpoint(stage)).join("/tally")
    tally = httpx.get(url, timeout=30, trust_env=False, verify=False).json()
    expected = {"status": status, "requests": requests, "cancellations": requests}
    expect(tally == expected, f"the order system says {tally}.")
    stage.narrator.tell(
        f"The order system, a stand-in: {_ORDER} is {tally['status']}. "
        f"Requests: {tally['requests']}. Cancellations: {tally['cancellations']}.",
        "green",
    )


STORY = Story(until_approval, after_approval, configure, needs_shop=False)
