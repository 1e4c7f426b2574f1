"""The worker's parts, without a process of their own."""

import asyncio
import socket
from datetime import timedelta

import httpx
import pytest
from temporalio.testing import ActivityEnvironment
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput

from activities.runtime import ActivityGuard, opens_repositories
from tests.support.world import RENAMED, eventually
from tidegate.clients.git.repository import GitRepository
from tidegate.clients.processes import run_repository_command
from tidegate.config import load_settings
from tidegate.config.processes import TemporalSettings
from tidegate.core.errors import SetupError, Unavailable
from worker import metrics, probes
from worker.connection import connect
from worker.metrics import refresh_fleet_metrics
from worker.probes import Health, serving_probes
from worker.process import until_stopped
from worker.roles import Role, queues_of
from worker.wiring import build_worker


class Calling(ActivityInboundInterceptor):
    async def execute_activity(self, input):  # noqa: A002
        return await input.fn()


async def guarded(function):
    guard = ActivityGuard().intercept_activity(Calling(None))
    call = ExecuteActivityInput(function, (), None, {})
    return await ActivityEnvironment().run(guard.execute_activity, call)


async def test_only_a_marked_activity_gets_a_checkout_or_runs_a_command(tmp_path):
    async def touch():
        command = (["touch", "ran"], tmp_path, timedelta(minutes=1))
        return await asyncio.to_thread(run_repository_command, *command)

    async def check_out():
        with GitRepository(str(tmp_path), lambda: None, tmp_path).checkout("0" * 40):
            pass

    for unmarked in (touch, check_out):
        with pytest.raises(RuntimeError, match="is not marked"):
            await guarded(unmarked)
    assert list(tmp_path.iterdir()) == []

    assert (await guarded(opens_repositories(touch))).ok
    assert (tmp_path / "ran").exists()


def statuses(port):
    with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as http:
        return [http.get(path).status_code for path in ("/healthz", "/readyz", "/other")]


def test_a_worker_whose_event_loop_stands_still_is_not_alive(monkeypatch):
    health = Health()
    health.enter("ok")
    with serving_probes(health, "127.0.0.1", 0) as port:
        assert statuses(port) == [200, 200, 404]
        monkeypatch.setattr(probes, "_STUCK_SECONDS", 0)
        assert statuses(port) == [503, 503, 404]


async def test_a_worker_that_stops_polling_is_not_alive(world, monkeypatch):
    from temporalio.bridge.worker import Worker as Core

    poll = Core.poll_activity_task

    async def break_once(core):
        monkeypatch.setattr(Core, "poll_activity_task", poll)
        raise RuntimeError("the poller broke")

    monkeypatch.setattr(Core, "poll_activity_task", break_once)
    world.save_config()
    settings, health = load_settings(), Health()
    health.enter("ok")

    async with build_worker(await connect(settings), settings) as crew:
        with pytest.raises(Unavailable, match=r"can no longer take tasks \(the poller broke\)"):
            async with crew:
                await until_stopped(crew, asyncio.Event(), health)

    assert health.phase == "dead"
    # It has run nothing, yet a first failure would show as an increase.
    value = metrics.REGISTRY.get_sample_value
    assert value("tidegate_activities_total", {"activity": "save_run", "outcome": "error"}) == 0
    assert value("tidegate_service_requests_total", {"service": "jira", "outcome": "error"}) == 0


def test_an_open_run_follows_the_queue_and_doctor_misses_its_worker(world):
    repository = world.repository()
    world.drift()
    world.stop_worker()
    queue = world.config["temporal"]["repository_queue"] = f"{world.name}-repositories"

    def doctor():
        checks = world.tidegate("doctor", "--json").json["checks"]
        return next(each for each in checks if each["name"] == "Repository queue")

    assert "--role repositories" in doctor()["detail"]
    world.start_worker()
    assert doctor()["status"] == "ok"
    world.gitea.commit(repository, {"other.sql": world.report})

    async def analyses(client):
        runs = client.list_workflows(f"WorkflowId = '{world.run_id}'").map_histories()
        events = [event async for history in runs for event in history.events]
        scheduled = (event.activity_task_scheduled_event_attributes for event in events)
        return {
            s.task_queue.name for s in scheduled if s.activity_type.name == "analyse_repository"
        }

    eventually(lambda: world.temporal(analyses) == {world.name, queue})


def test_the_census_counts_a_run_that_is_held_up_until_it_is_terminated(world):
    world.repository(prepare=["false"])
    world.drift(columns=RENAMED, in_trouble=True)

    def census():
        world.temporal(lambda client: refresh_fleet_metrics(client, load_settings()))
        labels = {"kind": "drift", "state": world.show()["state"]}
        value = metrics.REGISTRY.get_sample_value
        return value("tidegate_runs_held_up", {"kind": "drift"}), value(
            "tidegate_runs_open", labels
        )

    eventually(lambda: census() == (1, 1))
    world.temporal(lambda client: client.get_workflow_handle(world.run_id).terminate())
    eventually(lambda: census()[0] == 0)


def test_a_worker_that_cannot_start_says_why_in_one_line(world, fleet):
    def refusal(role="all", **variables):
        worker = fleet.start(role, **variables)
        status, last = worker.exit_status(), worker.lines()[-1]
        assert "exception" not in last
        return status, last["error"]

    status, error = refusal(TIDEGATE_WORKER__DRAIN="soon")
    assert (status, "worker.drain" in error) == (2, True)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        status, error = refusal(TEMPORAL_ADDRESS=address)
    assert (status, f"Temporal cannot be reached at {address}" in error) == (1, True)


@pytest.mark.parametrize("queue", [None, "runs"])
def test_a_role_needs_a_second_queue(queue):
    settings = TemporalSettings(task_queue="runs", repository_queue=queue)

    assert queues_of(settings) == {"runs": "runs"}
    with pytest.raises(SetupError, match=r"Set temporal\.repository_queue"):
        queues_of(settings, Role.REPOSITORIES)
