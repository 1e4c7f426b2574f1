import asyncio
import threading
from contextlib import closing, contextmanager
from functools import partial

import pytest
import structlog

from starter.triggers.sweep import Sweep
from starter.triggers.watch import watch
from tests.support.world import World, eventually
from tidegate.config import load_settings
from tidegate.store import Store
from worker import wiring


class WatchedWorld(World):
    @property
    def log(self):
        return self._log.getvalue()

    @property
    def triggers_waiting(self):
        store = Store(load_settings().store_url)
        with closing(store.database):
            return store.pending_triggers.waiting("drift")[0]

    @contextmanager
    def watching(self):
        self.save_config()
        structlog.configure(logger_factory=structlog.PrintLoggerFactory(self._log))
        loop, stop, before = asyncio.new_event_loop(), asyncio.Event(), self.log.count("watching")
        thread = threading.Thread(
            target=loop.run_until_complete, args=(watch(load_settings(), stop),), daemon=True
        )
        thread.start()
        try:
            eventually(lambda: self.log.count("watching") > before)
            yield
        finally:
            loop.call_soon_threadsafe(stop.set)
            thread.join()
            loop.close()

    def runs(self, number):
        """Each run so far by its id, once there are at least that many."""

        async def read(client):
            found = {}
            async for run in client.list_workflows(f"TaskQueue = '{self.name}'"):
                if run.workflow_type in ("drift", "incident"):
                    found[run.id] = await run.memo_value("tidegate")
            return len(found) >= number and [found]

        return eventually(lambda: self.temporal(read))[0]

    def scheduled(self, workflow):
        return self.temporal(
            lambda client: client.execute_workflow(
                workflow, id=f"{self.name}-{workflow}", task_queue=self.name
            )
        )


@pytest.fixture
def world(tmp_path, monkeypatch, temporal, gitea, fresh_datahub, jira):
    """With a DataHub of its own, since triggers see all of it."""
    monkeypatch.setattr(wiring, "build_worker", partial(wiring.build_worker, new_sweeper=Sweep))
    monkeypatch.setattr("starter.triggers.watch._RETRY_SECONDS", 0.1)
    world = WatchedWorld(tmp_path, monkeypatch, temporal, gitea, fresh_datahub, jira)
    world.config["watch"] = {"quiet": "300ms"}
    yield world
    world.close()
    print(world.log)
