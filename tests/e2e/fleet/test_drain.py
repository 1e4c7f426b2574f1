"""One analysis passes through three workers, each stopped in another way."""

import signal

import psutil

from tests.support.world import RENAMED, eventually


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_what_is_in_flight_finishes_or_goes_to_another_worker(world, fleet, turnstile):
    repository = world.repository(verify=turnstile.command)
    world.config["store"] = {"url": f"sqlite:///{world.folder}/store.db"}
    world.config["worker"] = {"drain": "5m"}
    world.config["timing"]["heartbeat"] = "6s"
    world.ingest(RENAMED)

    hasty = fleet.start(TIDEGATE_WORKER__DRAIN="500ms")
    hasty.says("worker_ready")
    world.run_id = world.tidegate("drift", world.urn, "--json").json["run_id"]
    command = turnstile.await_arrival(1)
    hasty.process.terminate()

    assert (hasty.exit_status(), has_ended(command)) == (0, True)
    assert "outlasted worker.drain" in hasty.says("analyse_repository")["error"]
    assert hasty.lines()[-1]["event"] == "worker_stopped"
    assert list((hasty.disk / "tmp").iterdir()) == [], "its checkout is gone"

    interrupted = fleet.start()
    command = turnstile.await_arrival(2)
    interrupted.process.terminate()
    interrupted.says("worker_draining")
    interrupted.process.send_signal(signal.SIGINT)

    assert interrupted.exit_status() == 128 + signal.SIGINT
    eventually(lambda: has_ended(command))

    patient = fleet.start()
    turnstile.await_arrival(3)
    assert patient.probes() == (200, 200, "ok")
    patient.process.terminate()
    patient.says("worker_draining")
    assert patient.probes() == (200, 503, "draining")
    assert patient.metric("tidegate_activities_running") == 1
    turnstile.open()

    assert patient.exit_status() == 0
    last = patient.lines()[-3:]
    assert [e["event"] for e in last] == ["worker_draining", "analyse_repository", "worker_stopped"]
    assert (last[1]["level"], last[1]["run_id"]) == ("info", world.run_id)
    assert world.pull_states(repository) == [], "it took nothing new"

    world.start_worker()
    run = world.until(lambda run: run["state"] == "waiting")
    assert (len(run["pull_requests"]), len(turnstile.arrivals)) == (1, 3)
