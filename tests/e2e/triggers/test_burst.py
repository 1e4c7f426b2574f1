"""Many tables that change at once share a run, and each keeps its own marks in DataHub."""

import pytest

from tests.support.world import BEFORE, PENDING, RENAMED, eventually
from tidegate.config import load_settings
from tidegate.store import Store
from tidegate.store.tables import claims

pytestmark = pytest.mark.slow
DROPPED = {name: kind for name, kind in BEFORE.items() if name != "amount"}


class Tables:
    """Tables `t0`, `t1` and so on. A report reads each of the first `read`."""

    def __init__(self, world, number, read=None, owners=None, **settings):
        self.world, self.hub, self.owners = world, world.datahub, owners or {}
        world.config["watch"]["quiet"] = "3s"
        self.urns = [self.ingest(each, BEFORE) for each in range(number)]
        reports = {f"t{n}.sql": f"select id, amount from raw.t{n}\n" for n in range(read or number)}
        both = "select a.amount, b.amount as other from raw.t0 a join raw.t1 b on a.id = b.id\n"
        self.repository = world.repository({**reports, "both.sql": both}, **settings)
        world.start_worker()

    def ingest(self, number, columns):
        owner = self.owners.get(number, self.world.owner)
        # Tests share Temporal, where tables of the same names would have the same run ids.
        return self.hub.dataset(f"{self.world.name}.raw.t{number}", columns, owners=[owner])

    def change(self, **others):
        for number in range(len(self.urns)):
            self.ingest(number, others.get(f"t{number}", RENAMED))
        bursts = eventually(lambda: [each for each in self.world.runs(1) if "-burst-" in each])
        [self.world.run_id] = bursts
        return self.world.awaiting("approval")

    def offered(self, path):
        branch = max(self.world.gitea.branches(self.repository))
        return self.world.gitea.read(self.repository, path, branch).decode()

    def merge(self):
        self.world.gitea.merge(self.repository, self.world.show()["pull_requests"][-1]["number"])

    def marks(self, number):
        """Whether it is tagged, its incidents' states, and how many decisions it has."""
        self.world.urn = self.urns[number]
        tagged = PENDING in self.hub.tags(self.world.urn)
        return tagged, self.world.incidents(), len(self.world.documents())


def test_thirty_tables_give_one_pull_request_one_ticket_and_thirty_decisions(world):
    world.config["watch"]["max_runs"] = 1
    tables = Tables(world, 30)
    with world.watching():
        run = tables.change()
        assert (len(run["tables"]), list(world.runs(1))) == (30, [world.run_id])
        assert (world.pull_states(tables.repository), world.tickets()) == (["open"], [False])
        assert tables.offered("t29.sql") == "select id, amount_eur as amount from raw.t29\n"
        assert tables.offered("both.sql").count("amount_eur") == 2
        [pull] = world.gitea.pull_requests(tables.repository)
        assert pull["body"].count("is a guess") == 1
        assert [tables.marks(n) for n in range(30)] == [(True, ["ACTIVE"], 0)] * 30
        asked = world.tidegate("drift", tables.urns[7], "--json").json
        assert (asked["run_id"], asked["started"]) == (world.run_id, False)
        assert world.show(run["tables"][7]["run_id"])["run_id"] == world.run_id

        assert world.decide("approve", "--plan", run["plan_digest"])["accepted"]
        tables.merge()
        assert world.ended()["state"] == "completed"

    assert (world.pull_states(tables.repository), world.tickets()) == (["merged"], [True])
    assert [tables.marks(n) for n in range(30)] == [(False, ["RESOLVED"], 1)] * 30
    [own] = [each["run_id"] for each in run["tables"] if each["dataset"] == tables.urns[7]]
    asked = world.tidegate("drift", tables.urns[7], "--json").json
    assert (asked["run_id"], asked["started"]) == (own, False)
    assert world.show(own)["state"] == "completed"
    assert own in world.tidegate("why", tables.urns[7], "--json").stdout
    assert world.tidegate("audit", "verify", own).code == 0


def test_tables_that_are_doubtful_unread_reverted_or_left_to_people_hold_up_no_other(world):
    ann, bob = world.user("ann"), world.user("bob")
    tables = Tables(world, 6, read=5, owners={0: ann, 1: bob, 2: bob})
    doubtful = {**DROPPED, "amount_eur": "numeric", "amount_usd": "numeric"}
    with world.watching():
        run = tables.change(t3=DROPPED, t4=doubtful)
        assert tables.urns[4] not in [each["dataset"] for each in run["tables"]]
        eventually(lambda: tables.marks(5) == (False, [], 1))

        tables.ingest(2, BEFORE)
        eventually(lambda: tables.marks(2) == (False, ["RESOLVED"], 1))
        assert "amount_eur" not in tables.offered("t2.sql")
        tables.ingest(1, {**DROPPED, "amount_net": "numeric"})
        world.tidegate("drift", tables.urns[1], "--rename", "amount_eur:amount_net")
        eventually(lambda: "amount_net as amount" in tables.offered("t1.sql"))

        plan = world.awaiting("approval")["plan_digest"]
        assert not world.decide("waive", "all", "--reason", "Mine.", "--as", "ann")["accepted"]
        assert world.decide("approve", "--plan", plan, "--as", "ann")["accepted"]
        assert world.show()["still_needed"] == ["bob"]
        assert world.decide("approve", "--plan", plan, "--as", "bob")["accepted"]
        tables.merge()
        eventually(lambda: [tables.marks(0), tables.marks(1)] == [(False, ["RESOLVED"], 1)] * 2)
        assert tables.marks(3) == (True, ["ACTIVE"], 0)

        assert {each["column"] for each in world.show()["offers"]} == {
            f"{world.name}.raw.t3.amount"
        }
        world.tidegate("drift", tables.urns[3], "--drop", "amount", "--fill", "amount:0")
        plan = world.awaiting("approval")["plan_digest"]
        assert "amount from raw.t3" in tables.offered("t3.sql")
        assert world.decide("approve", "--plan", plan)["accepted"]
        tables.merge()
        assert world.ended()["state"] == "completed"
    assert tables.marks(3) == (False, ["RESOLVED"], 1)
    assert sorted(world.tickets()) == [False, True], "the doubtful table's question stays open"


def test_a_cancelled_burst_is_retried_and_one_that_is_taken_back_is_withdrawn(world):
    tables = Tables(world, 2)
    with world.watching():
        tables.change()
        world.tidegate("cancel", world.run_id)
        assert world.ended()["state"] == "cancelled"
        assert tables.marks(1) == (False, ["ACTIVE"], 1)
        world.run_id = world.tidegate("retry", world.run_id, "--json").json["run_id"]
        assert len(world.awaiting("approval")["tables"]) == 2

        for number in range(2):
            tables.ingest(number, BEFORE)
        assert "reverted" in world.ended()["summary"]
    assert (world.pull_states(tables.repository), world.tickets()) == (["closed"] * 2, [True] * 2)
    assert tables.marks(1) == (False, ["RESOLVED"], 2)


def test_the_sweep_finds_a_schema_that_has_moved_and_it_is_one_edit(world):
    hub, names = world.datahub, ("orders", "customers", "payments")
    sources = "version: 2\nsources:\n  - name: raw\n    database: shop\n    schema: raw\n"
    sources += "    tables:\n" + "".join(f"      - name: {each}\n" for each in names)
    models = {
        f"models/stg_{each}.sql": f"select id from {{{{ source('raw', '{each}') }}}}\n"
        for each in names
    }
    files = {"dbt_project.yml": "name: shop\n", "models/sources.yml": sources, **models}
    repository = world.repository(files)
    columns = {each: {**BEFORE, f"{each}_key": "text", f"{each}_note": "text"} for each in names}
    old = [hub.dataset(f"shop.raw.{each}", columns[each]) for each in names]
    for name, urn in zip(names, old, strict=True):
        hub.dataset(f"shop.landing.{name}", columns[name])
        hub.soft_delete(urn)
    world.start_worker()
    [world.run_id] = world.scheduled("sweep")["started"]

    run = world.awaiting("approval")
    [pull] = run["pull_requests"]
    moved = world.gitea.read(repository, "models/sources.yml", pull["branch"]).decode()
    assert moved == sources.replace("schema: raw", "schema: landing")
    assert world.decide("approve", "--plan", run["plan_digest"])["accepted"]
    world.gitea.merge(repository, pull["number"])
    assert world.ended()["state"] == "completed"
    assert [len(hub.incoming(each, "RelatedAsset")) for each in old] == [1] * 3


def test_a_table_that_datahub_loses_is_blocked_alone_and_the_burst_claims_no_repair_of_it(world):
    tables = Tables(world, 3)
    with world.watching():
        tables.change()
        world.datahub.hard_delete(tables.urns[2])
        eventually(lambda: "amount_eur" not in tables.offered("t2.sql"))
        plan = world.awaiting("approval")["plan_digest"]
        assert world.decide("approve", "--plan", plan)["accepted"]
        tables.merge()
        ended = world.ended()
    assert [each["state"] for each in ended["tables"]] == ["completed", "completed", "blocked"]
    assert (ended["state"], world.tickets()) == ("completed_with_issues", [False])
    assert ".raw.t2" in ended["summary"]


def test_a_table_that_falls_into_doubt_while_the_burst_plans_gets_a_run_of_its_own(world):
    go = world.folder / "go"
    tables = Tables(world, 3, prepare=["sh", "-c", f"until [ -e {go} ]; do sleep 0.1; done"])
    with world.watching():
        for number in range(3):
            tables.ingest(number, RENAMED)
        [world.run_id] = eventually(lambda: list(world.runs(1)))
        eventually(
            lambda: len(Store(load_settings().store_url).database.rows(claims.select())) == 3
        )
        tables.ingest(2, {**DROPPED, "amount_eur_a": "numeric", "amount_eur_b": "numeric"})
        go.touch()
        assert len(world.awaiting("approval")["tables"]) == 2
        [own] = eventually(lambda: [each for each in world.runs(1) if each != world.run_id])
        eventually(lambda: world.show(own)["state"] == "blocked")
        aside, burst = (world.tidegate("show", e, "--json").json for e in (own, world.run_id))
        assert aside["ticket"]["key"] != burst["ticket"]["key"]
        assert [each["run_id"] for each in aside["related"]] == [world.run_id]
        assert own in [each["run_id"] for each in burst["related"]]
