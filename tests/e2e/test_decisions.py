"""A run's decision, from its end to the answer that DataHub alone gives."""

import json
import shutil
import subprocess
import sys

from tests.support.world import BEFORE
from tidegate.catalog.properties import DECISIONS, LAST_VERDICT
from tidegate.core.urns import short_name

WHY = """
import sys
from starter.cli.app import app
app(sys.argv[1:], standalone_mode=False)
assert not {"temporalio", "sqlalchemy", "tidegate.store"} & sys.modules.keys()
"""


def test_a_blocked_change_and_its_completion_are_explained_by_datahub_alone(world):
    hub = world.datahub
    hub.label(world.urn, "amount", hub.term("Revenue"))
    hub.assertion(world.urn, "FAILURE")
    theirs = {"url": "https://wiki.example.com", "description": "Runbook"}
    theirs["createStamp"] = {"time": 1, "actor": world.owner}
    hub.put(world.urn, institutionalMemory={"elements": [theirs]})
    world.config["risk"] = {"require_validation": True}
    for aspect in ("institutionalMemory", "documentInfo"):
        hub.inject(method="POST", path="async=false", body=f'"{aspect}"', lose_reply=True)

    blocked = world.change("--rename", "amount:total")
    assert (blocked["state"], world.incidents()) == ("blocked", ["ACTIVE"])
    assert hub.version(blocked["document_urn"], "documentInfo") == 1
    world.tidegate("override", world.run_id, "--reason", "Checked by hand")
    world.run_id = completed = f"{world.run_id}-2"
    [precedent] = world.awaiting("approval of the expand")["precedents"]
    assert (precedent["run_id"], precedent["likeness"]) == (blocked["run_id"], 100)
    assert "Still applies" in world.jira.tickets()[0].description
    assert "still applies" in world.tidegate("show", completed).stdout
    assert world.decide("approve", "--as", world.owner)["accepted"]
    world.awaiting("DataHub to show the new columns")
    world.ingest(BEFORE | {"total": "numeric"})
    world.awaiting("the old columns gone")
    world.ingest({name.replace("amount", "total"): kind for name, kind in BEFORE.items()})
    assert (world.ended()["state"], world.incidents()) == ("completed", ["RESOLVED"])
    whole = world.tidegate("audit", "export", completed).json["entries"]
    world.stop_worker()
    shutil.rmtree(world.folder / ".tidegate")

    properties = hub.aspect(world.urn, "structuredProperties")
    assert DECISIONS.values_in(properties) == [blocked["run_id"], completed]
    assert LAST_VERDICT.values_in(properties) == ["completed"]
    links = hub.aspect(world.urn, "institutionalMemory")["elements"]
    assert (links[0], len(links), len(world.documents())) == (theirs, 3, 2)
    arguments = ["why", world.urn, "--column", "TOTAL", "--json"]
    asked = subprocess.run([sys.executable, "-c", WHY, *arguments], capture_output=True, check=True)
    last, first = json.loads(asked.stdout)["decisions"]
    assert (last["verdict"], last["approvers"]) == (
        "completed",
        ["urn:li:corpuser:dev", world.owner],
    )
    assert (first["verdict"], first["approvers"]) == ("blocked", [])
    assert first["required_approvers"] == [short_name(world.owner)]
    assert first["evidence"][0]["detail"] == "Ids are unique"
    assert "total" in [each["column"] for each in last["facts"]["terms"]["items"]], "as at the end"
    page = world.tidegate("why", world.name).stdout
    assert "Checked by hand" in page

    exported = world.tidegate("audit", "export", completed)
    assert exported.json["entries"] == whole[: last["audit"]["length"]]
    (world.folder / "audit.json").write_text(exported.stdout)
    for subject in (completed, world.folder / "audit.json"):
        verified = world.tidegate("audit", "verify", subject, "--json").json
        assert (verified["valid"], verified["source"]) == (True, "datahub")
    assert not (world.folder / ".tidegate").exists()

    hub.label(world.urn, "total")
    proposal = ("change", world.urn, "--drop", "total", "--dry-run")
    cited = world.tidegate(*proposal, "--json").json["precedents"]
    assert [each["run_id"] for each in cited] == [completed, blocked["run_id"]]
    page = world.tidegate(*proposal).stdout
    assert "Revenue was removed from total" in page
