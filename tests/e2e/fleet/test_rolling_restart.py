"""Three workers that share PostgreSQL and no disk, replaced one by one under three open runs."""

import psycopg
import pytest

from tests.fakes.order_system import OrderSystem
from tests.fakes.serving import serve_in_thread
from tests.support.world import BEFORE, RENAMED, eventually
from tidegate.store.database import _MIGRATION_LOCK
from worker.metrics import METRICS

PASSWORD = "correct-horse-battery"
KINDS = ("drift", "finops", "incident")


def start_together_on_an_empty_store(start, roles, server, url):
    """The store is down at first. Then all find it empty, before any may create its tables."""
    with (
        psycopg.connect(url, autocommit=True) as holder,
        psycopg.connect(f"{server}/postgres", autocommit=True) as admin,
    ):
        holder.execute(f"SELECT pg_advisory_lock({_MIGRATION_LOCK})")
        admin.execute(f"ALTER DATABASE {holder.info.dbname} ALLOW_CONNECTIONS false")
        workers = [start(role) for role in roles]
        for worker in workers:
            assert "The store postgresql" in worker.says("worker_waiting")["reason"]
            assert worker.probes() == (200, 503, "starting")
        admin.execute(f"ALTER DATABASE {holder.info.dbname} ALLOW_CONNECTIONS true")
        waiting = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"
        eventually(lambda: holder.execute(waiting).fetchone() == (len(roles),))
    for worker in workers:
        worker.says("worker_ready")
        assert worker.probes() == (200, 200, "ok")
    return workers


def exposed_job(world, orders, endpoint):
    table = world.datahub.dataset(f"{world.table}_bad", BEFORE, owners=[world.owner])
    job = world.datahub.job(f"{world.name}_buyer", [table])
    world.datahub.playbook(job, "ISSUE_PO", endpoint)
    orders.place("order", job)
    grant = {"entity_type": "DATA_JOB", "business_action": "ISSUE_PO", "endpoint": endpoint}
    world.config["grants"] = [{"target_urn": job, "requires_approval": True, **grant}]
    return table


def idle_table(world):
    table = world.datahub.dataset(f"shop.raw.{world.datahub.unique('idle')}", BEFORE)
    world.datahub.usage(table, range(4))
    world.config["finops"] = {"window": "2d", "minimum_age": "2d"}
    return table


@pytest.mark.slow
def test_a_rolling_restart_loses_and_repeats_nothing(
    world, fleet, turnstile, postgres_server, postgres_url
):
    repository = world.repository(verify=turnstile.command)
    world.config["store"] = {"url": postgres_url.replace("postgres@", f"postgres:{PASSWORD}@")}
    world.config["temporal"]["repository_queue"] = f"{world.name}-repositories"
    world.config["worker"] = {"startup_wait": "5m", "drain": "5m", "metrics_refresh": "1s"}
    world.config["timing"] |= {"poll": "1s", "poll_max": "3s"}
    world.ingest(RENAMED)
    orders, measured = OrderSystem(), []
    no_jira = {world.jira.settings.token_env: "", "TIDEGATE_JIRA__TOKEN_FILE": "/nowhere"}

    def start(role):
        return fleet.start(role, **(no_jira if role == "repositories" else {}))

    def begin(*command):
        return world.tidegate(*command, "--json").json["run_id"]

    def approve(run_id):
        world.run_id = run_id
        world.until(lambda run: run["state"] == "waiting")
        assert world.decide("approve")["accepted"]

    def replace(worker):
        measured.extend(worker.samples())
        worker.process.terminate()
        assert worker.exit_status() == 0
        return start(worker.role)

    with serve_in_thread(orders.app) as url:
        bad, idle = exposed_job(world, orders, f"{url}/cancel"), idle_table(world)
        patcher, first, second = start_together_on_an_empty_store(
            start, ("repositories", "runs", "runs"), postgres_server, postgres_url
        )
        drift, finops = begin("drift", world.urn), begin("finops", "retire", idle)
        incident = begin("incident", bad, "--id", "INC-1")

        # The patcher is told to stop in the middle of `verify`.
        turnstile.await_arrival(1)
        eventually(lambda: len(fleet.lines("run_started")) == 3)
        eventually(lambda: first.metric("tidegate_runs_open") == 3)
        eventually(lambda: second.metric("tidegate_queue_workers", queue="repositories") == 1)
        measured.extend(patcher.samples())
        patcher.process.terminate()
        patcher.says("worker_draining")
        turnstile.open()
        assert patcher.exit_status() == 0
        patcher = start("repositories")

        # The first is stopped while the drift publishes, and the second once approvals are in.
        first = replace(first)
        first.says("worker_ready")
        for run_id in (drift, finops, incident):
            approve(run_id)
        second = replace(second)
        world.gitea.merge(repository, 1)
        ends = [world.ended(run_id)["state"] for run_id in (drift, finops, incident)]

    assert ends == ["completed"] * 3
    assert (world.pull_states(repository), len(turnstile.arrivals)) == (["merged"], 1)
    assert world.gitea.read(repository, "report.sql").decode() == world.fixed
    assert (world.incidents(), len(world.documents()), world.tagged) == (["RESOLVED"], 1, False)
    assert world.datahub.version(idle, "deprecation") == 1
    assert (len(orders.requests), orders.cancellations) == (1, 1)
    titles = [ticket.summary for ticket in world.jira.tickets()]
    assert len(titles) == len(set(titles)) >= 2
    for run_id in (drift, finops, incident):
        assert world.tidegate("audit", "verify", run_id).code == 0

    eventually(lambda: len(fleet.lines("run_ended")) >= 3)
    second.says("worker_ready")
    for worker in (patcher, first, second):
        measured.extend(worker.samples())
    check_logs(world, fleet, {drift, finops, incident})
    check_metrics(measured)


def check_logs(world, fleet, run_ids):
    for event in ("run_started", "run_ended"):
        assert sorted(line["run_id"] for line in fleet.lines(event)) == sorted(run_ids)
    assert [line for line in fleet.lines() if line["level"] not in ("info", "warning")] == []
    done = {"runs": set(), "repositories": set()}
    for worker in fleet.everyone:
        activities = [line for line in worker.lines() if "attempt" in line]
        assert {line["run_id"] for line in activities} <= run_ids
        done[worker.role] |= {line["event"] for line in activities}
        for secret in (PASSWORD, world.gitea.token, world.jira.token):
            assert secret not in worker.output
    assert {"analyse_repository", "ask_gate"} <= done["repositories"]
    assert {"create_pull_request", "push_patch"} <= done["runs"]
    assert done["runs"].isdisjoint(done["repositories"])


def check_metrics(samples):
    def total(name, **labels):
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    assert [total("tidegate_runs_started_total", kind=kind) for kind in KINDS] == [1, 1, 1]
    assert total("tidegate_run_task_failures_total") == 0
    assert total("tidegate_runs_ended_total", kind="drift", state="completed") == 1
    assert total("tidegate_activities_total", activity="save_run", outcome="ok") > 3
    for service in ("datahub", "gitea", "git", "jira"):
        assert total("tidegate_service_requests_total", service=service, outcome="ok") > 0
    for queue, task in (("runs", "workflow"), ("runs", "activity"), ("repositories", "activity")):
        assert total("tidegate_task_wait_seconds_count", queue=queue, task=task) > 0
    served = {each.name.removesuffix("_count"): tuple(each.labels) for each in samples}
    for name, (_, labels) in METRICS.items():
        assert sorted(served[name]) == sorted(labels)
