"""Large runs stay within Temporal Cloud's limits, which the test server enforces."""

import hashlib
import shutil

import pytest
from temporalio.api.common.v1 import Memo

from tests.e2e.security.test_encrypted_run import as_temporal_keeps_it, payloads_in
from tests.e2e.test_incident import shop, statuses  # noqa: F401
from tests.support.world import BEFORE, eventually
from tests.unit.runs.test_sizes import noise as wide_noise

slow = pytest.mark.slow
either_way = pytest.mark.parametrize("encrypted", [False, True], ids=["plain", "encrypted"])


def noise(seed, length):
    """Text that hardly compresses."""
    return hashlib.shake_128(str(seed).encode()).hexdigest(length // 2)


def encrypt(world, keys):
    keys.hold(keys.new)
    world.config["encryption"] = {"keys_file": str(keys.path)}


def assert_within_limits(world):
    kept = as_temporal_keeps_it(world)
    payloads = [(path, each) for message in kept for path, each in payloads_in(message)]
    memo = max(Memo(fields={"run": e}).ByteSize() for path, e in payloads if "memo" in path)
    payload = max(each.ByteSize() for _, each in payloads)
    history = sum(each.ByteSize() for each in kept)
    print(f"MEASURED memo {memo}, payload {payload}, history {history}, events {len(kept)}")
    assert memo < 29_000  # beside it there is at most a reference to the store
    assert payload < 256 * 1024
    return payloads


def jobs(shop, number, **terms):  # noqa: F811
    shop.world.config.setdefault("incidents", {})["deadline"] = "10m"  # for a busy machine
    return [shop.job(f"job_{noise(n, 12)}", **terms) for n in range(number)]


def finish(world, seconds=600):
    return eventually(lambda: (run := world.show())["expires_at"] is None and run, seconds)


@pytest.mark.parametrize(
    ("controls", "encrypted"),
    [
        (60, False),
        pytest.param(120, True, marks=slow),
        pytest.param(1000, False, marks=slow),
        pytest.param(1000, True, marks=slow),
    ],
)
def test_a_large_incident_records_every_receipt(world, shop, keys, controls, encrypted):  # noqa: F811
    if encrypted:
        encrypt(world, keys)
    expected = dict.fromkeys(jobs(shop, controls), "succeeded")
    world.start_worker()

    run = shop.incident()
    world.stop_worker()

    assert (run["state"], statuses(world.show())) == ("completed", expected)
    [document] = world.documents()
    assert sum(".receipt." in name for name in document["customProperties"]) == controls
    payloads = assert_within_limits(world)
    assert not encrypted or all(b"ISSUE_PO" not in each.data for _, each in payloads)


@slow
def test_a_large_incident_is_cancelled_though_its_store_is_lost(world, shop):  # noqa: F811
    jobs(shop, 1000, requires_approval=True)
    world.start_worker()
    assert shop.incident()["waiting_for"] == ["approval of 1,000 controls"]
    world.stop_worker()
    shutil.rmtree(world.folder / "data")

    outline = world.show()
    assert outline["summary"] == "Waiting for approval of 1,000 requests to undo."
    assert "only an outline" in outline["left_out"]
    assert world.tidegate("cancel", world.run_id, "--json").json["queued"]
    world.start_worker()

    assert (finish(world)["state"], shop.sent) == ("cancelled", [])


@slow
def test_hundreds_of_late_receipts_are_all_taken(world, shop, monkeypatch):  # noqa: F811
    from starter.client.runs import open_run_client
    from tidegate.config import load_settings
    from tidegate.incident.model import Delivery
    from tidegate.incident.receipts import proof_of

    async def report_all(_):
        async with open_run_client(load_settings()) as client:
            run = await client.get(world.run_id)
            for n, step in enumerate(run.response.steps):
                said = Delivery(id=str(n), key=step.key, status="succeeded", receipt_id=f"late-{n}")
                await client.signal(run.id, "receipt", said.replace(proof=proof_of(run, said, "t")))

    monkeypatch.setenv("ERP_RECEIPTS", "t")
    world.config["incidents"] = {"receipt_wait": "1h"}
    expected = dict.fromkeys(jobs(shop, 300, receipt_token_env="ERP_RECEIPTS"), "succeeded")
    shop.orders.defer = True
    world.start_worker()
    shop.incident()

    world.temporal(report_all)

    assert statuses(finish(world)) == expected
    assert_within_limits(world)


def wide_drift(world, columns):
    world.ingest(BEFORE | {f"c_{noise(n, 24)}": "text" for n in range(columns)})
    return world.drift(columns={name: kind for name, kind in BEFORE.items() if name != "amount"})


@pytest.mark.parametrize("encrypted", [pytest.param(False, marks=slow), True])
def test_a_wide_drift_shows_whole_or_says_what_it_lacks(world, keys, service, encrypted):
    if encrypted:
        encrypt(world, keys)
    world.config["data_dir"] = str(world.folder / "data")
    world.repository()
    run = wide_drift(world, 2000)
    world.stop_worker()

    assert (run["state"], len(world.show()["changes"])) == ("waiting", 2001)
    assert len(world.tidegate("runs", "--json").json["runs"][0]["changes"]) == 2001
    assert_within_limits(world)

    world.config["data_dir"] = str(world.folder / "elsewhere")
    [outline] = world.tidegate("runs", "--json").json["runs"]
    assert (outline["summary"], outline["changes"]) == (run["summary"], [])
    assert "only an outline" in outline["left_out"]
    assert not (world.folder / "elsewhere").exists()
    if not encrypted:
        assert "Left out" in world.tidegate("show", world.run_id).stdout
        assert "neither the store nor a worker" in world.tidegate("approve", world.run_id).stderr
        clash = world.tidegate("change", world.urn, "--drop", "customer")
        assert "neither the store nor a worker" in clash.stderr
        page = service.start().client.get(f"/page/runs/{world.run_id}").json()
        assert "Left out" in [row["label"] for row in page["rows"]]

    world.config["data_dir"] = str(world.folder / "data")
    world.start_worker()
    world.config["data_dir"] = str(world.folder / "elsewhere")
    assert eventually(lambda: len(world.show()["changes"]) == 2001)


@slow
def test_a_wide_drift_in_fifty_repositories(world):
    for _ in range(50):
        world.repository()
    world.ingest(BEFORE | {f"c_{noise(n, 24)}": "text" for n in range(2000)})
    world.ingest({**BEFORE, "amount": "text"})

    run = world.drift(columns=None)

    assert (run["state"], len(run["repositories"])) == ("waiting", 50)
    assert_within_limits(world)


@slow
@either_way
def test_many_waivers_with_long_reasons(world, keys, encrypted):
    if encrypted:
        encrypt(world, keys)
    world.repository({f"r{n}.sql": world.report for n in range(36)})
    findings = wide_drift(world, 0)["findings"]

    for each in findings[:-1]:
        world.tidegate("waive", world.run_id, each["id"], "--reason", wide_noise(each["id"], 2000))
    world.until(lambda run: run["open_findings"] == 1 and run["state"] == "waiting")

    world.stop_worker()
    assert len(world.show()["waivers"]) == len(findings) - 1 >= 35
    payloads = assert_within_limits(world)
    assert any(each.external_payloads for path, each in payloads if "input" in path)


@slow
def test_a_change_with_hundreds_of_obligations(world):
    from tests.e2e.test_evidence import views

    views(world, 300)
    world.config["evidence"] = {"from_level": "low", "phases": ["expand"], "environment": "ci"}
    built = f"create view raw.{world.name} as\nselect {', '.join(BEFORE)} from raw.feed;\n"
    world.repository({"table.sql": built})

    run = world.change("--rename", "amount:amount_eur")

    assert len(run["obligations"]) >= 300, run["summary"]
    assert_within_limits(world)
