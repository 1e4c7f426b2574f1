"""The story of bad data: an order that was issued from it is cancelled, once."""

import json
import tomllib

import httpx

from devstack import processes
from devstack.demo.harness import Demo, Json, Story, dataset_urn, expect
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


def configure(demo: Demo, text: str) -> str:
    """Start the order system, and add the grant that lets a run cancel its orders."""
    port = processes.free_port()
    options = ("--port", str(port), "--order", _ORDER, _JOB)
    url = processes.local_url(port)
    receiver = demo.stack.start_beside("receiver", "devstack.standins.receiver", *options)
    receiver.wait_until(lambda: processes.status_of(f"{url}/tally") == 200)
    return text + _GRANT.format(job=_JOB, action=_ACTION, url=url)


def until_approval(demo: Demo) -> Json:
    """Report the incident, and show that nothing is sent without an approval."""
    with demo.step("A job has issued an order from stock levels that were wrong"):
        _describe_purchasing(demo)
        demo.tell(f"DataHub holds the job's playbook: {_ACTION}, undone at {_endpoint(demo)}.")
        demo.tell("The worker's configuration grants exactly that, once a person approves.")
        _expect_order(demo, "issued", requests=0)
    with demo.step("tidegate finds what the bad data reached"):
        [control] = demo.tidegate(*_COMMAND, "--dry-run")["controls"]
        demo.tell(f"POST {control['request']['url']} {json.dumps(control['request']['body'])}")
        run = demo.tidegate(*_COMMAND, "--wait")
        expect(run["state"] == "waiting", f"the run is {run['state']}, not waiting.")
        for asset in run["exposed"]:
            demo.tell(
                f"Exposed: {asset['name']}{'' if asset['has_playbook'] else ', with no playbook'}"
            )
        demo.tell(run["summary"])
        _expect_order(demo, "issued", requests=0)
    return run


def after_approval(demo: Demo, run: Json, _: dict[str, Rows]) -> Json:
    """Approve the control, and show that a replay does not send it again."""
    with demo.step("Scripted step: the demo approves, as a person would"):
        demo.approve(run)
        run = demo.await_completion(run)
        _expect_order(demo, "cancelled", requests=1)
    with demo.step("Wipe Temporal and the store, and replay the incident"):
        demo.forget_runs()
        demo.stack.up()
        replay = demo.tidegate(*_COMMAND, "--wait")
        expect(replay["state"] == "completed", f"the replay is {replay['state']}.")
        expect(replay["document_urn"] == run["document_urn"], "the replay has another document.")
        _expect_order(demo, "cancelled", requests=1)
    with demo.step("Read the receipt back from DataHub"):
        held = demo.aspect(replay["document_urn"], "documentInfo")["customProperties"]
        receipt = json.loads(held[f"tidegate.receipt.{run['receipts'][0]['idempotency_key']}"])
        expect(receipt["status"] == "succeeded", f"DataHub says {receipt['status']}.")
        demo.tell(f"Receipt {receipt['receipt_id']}: {receipt['status']}.", "green")
        demo.verify_record(replay)
    return replay


def _describe_purchasing(demo: Demo) -> None:
    table, write = dataset_urn(_TABLE), demo.edit_in_datahub
    write(table, "datasetProperties", {"name": "stock_levels"})
    write(_JOB, "dataJobInfo", {"name": "issue_orders", "type": {"string": "COMMAND"}})
    write(_JOB, "dataJobInputOutput", {"inputDatasets": [table], "outputDatasets": []})
    chart = {"title": "Stock by warehouse", "description": "", "lastModified": {}}
    write(_CHART, "chartInfo", chart | {"inputs": [{"string": table}]})
    demo.tidegate("init", "--datahub")
    playbook = {"businessAction": _ACTION, "remediationWebhook": _endpoint(demo)}
    properties = [
        {"propertyUrn": f"urn:li:structuredProperty:tidegate.{name}", "values": [{"string": value}]}
        for name, value in playbook.items()
    ]
    write(_JOB, "structuredProperties", {"properties": properties})


def _endpoint(demo: Demo) -> str:
    return str(tomllib.loads(read_text(demo.stack.config))["grants"][0]["endpoint"])


def _expect_order(demo: Demo, status: str, *, requests: int) -> None:
    """Check the order by asking the receiver, and not tidegate."""
    url = httpx.URL(_endpoint(demo)).join("/tally")
    tally = httpx.get(url, timeout=30, trust_env=False, verify=False).json()
    expected = {"status": status, "requests": requests, "cancellations": requests}
    expect(tally == expected, f"the order system says {tally}.")
    demo.tell(
        f"The order system, a stand-in: {_ORDER} is {tally['status']}. "
        f"Requests: {tally['requests']}. Cancellations: {tally['cancellations']}.",
        "green",
    )


STORY = Story(until_approval, after_approval, configure, needs_shop=False)
