"""The least that a run could cost: a bare workflow, and the run's own service calls made directly.

The calls are made for a twin of the run's table, so that each write really writes.
"""

import asyncio
import re
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import httpx

from tests.benchmarks.runs import bare
from tests.benchmarks.runs.histories import Stretch
from tests.benchmarks.runs.recording import Call, created_by
from tests.benchmarks.runs.stack import REPORT
from tidegate.clients.forges import forge_for
from tidegate.clients.git.process import Git
from tidegate.clients.git.repository import GitRepository
from tidegate.core.errors import TidegateError
from tidegate.runs.keys import ticket_label

_LANES = 8
"""Twins that make their calls at one time. More would only queue at the servers."""


@dataclass
class Twin:
    shape: Stretch
    calls: list[Call]
    renumbered: dict[tuple[str, str], str] = field(default_factory=dict)

    def url_of(self, call):
        """Pull requests and tickets get their numbers from the server."""
        return re.sub(
            r"/(pulls|issue)/(\d+)",
            lambda found: f"/{found[1]}/{self.renumbered.get(found.groups(), found[2])}",
            call.url,
        )


def reworded(call, words):
    def reword(text):
        for old, new in words.items():
            text = text.replace(old, new)
        return text

    git = call.git and [reword(argument) for argument in call.git]
    return replace(call, url=reword(call.url), body=reword(call.body), git=git)


async def in_recorded_order(calls, make):
    """A call waits only for those that had ended when it began, so overlaps stay overlaps."""
    tasks = []

    async def after(earlier, call):
        await asyncio.gather(*earlier)
        await make(call)

    for call in calls:
        earlier = [t for t, other in zip(tasks, calls, strict=False) if other.ended <= call.began]
        tasks.append(asyncio.create_task(after(earlier, call)))
    await asyncio.gather(*tasks)


class Floor:
    def __init__(self, stack):
        self._stack = stack
        self.made, self.unlike = 0, []
        forge = forge_for(stack.settings.repositories[0], http=None)
        folder, url = stack.folder / f"floor-{uuid.uuid4().hex}", forge.clone_url
        self._author = GitRepository(url, forge.git_authorization, folder)
        self._base = self._author.head("main")
        [authored] = folder.iterdir()
        self._pusher = Git(authored, url, forge.git_authorization, timeout=300)
        self._fetcher = replace(self._pusher, folder=folder / "fetched")
        self._fetcher.initialise()
        self._threads, self._lanes = ThreadPoolExecutor(_LANES), asyncio.LifoQueue()
        for _ in range(_LANES):
            self._lanes.put_nowait(httpx.AsyncClient(timeout=120, trust_env=False, verify=False))

    async def aclose(self):
        self._threads.shutdown()
        while not self._lanes.empty():
            await self._lanes.get_nowait().aclose()

    def twins(self, drifts, shapes):
        """Not timed: the floor pays nothing for making its commits."""
        databases = self._stack.new_databases(len(drifts))
        return list(map(self._twin, drifts, shapes, databases))

    def _twin(self, drift, shape, database):
        fingerprint = uuid.uuid4().hex[: len(drift.fingerprint)]
        words = {
            drift.database: database,
            drift.fingerprint: fingerprint,
            ticket_label(drift.run_id): ticket_label(fingerprint),
        }
        # A call that the server failed, and that was made again, is no part of the least.
        calls = [
            call
            for call in self._stack.record.calls(drift.database, drift.run_id)
            if call.ended <= shape.ended and call.status < 500
        ]
        for call in calls:
            if call.git and call.git[0] == "push":
                edit = {REPORT: f"select id, amount_eur as amount from {database}\n".encode()}
                commit = self._author.commit(self._base, edit, database, datetime.now(UTC))
                words[call.git[-1].partition(":")[0]] = commit
        return Twin(shape, [reworded(call, words) for call in calls])

    async def workflow(self, twin):
        """Runs the bare workflow, and returns its id."""
        name = f"bare-{uuid.uuid4().hex}"
        counts = [twin.shape.local_activities, twin.shape.activities]
        temporal = self._stack.directory.temporal
        await temporal.execute_workflow("bare", args=counts, id=name, task_queue=bare.QUEUE)
        return name

    async def calls(self, twin):
        """Makes them, and returns the seconds that git's commands took."""
        http, in_git = await self._lanes.get(), []

        async def make(call):
            began = time.time()
            self.made += 1
            if call.git:
                await self._git(call)
                in_git.append(time.time() - began)
            else:
                await self._request(http, twin, call)

        try:
            await in_recorded_order(twin.calls, make)
        finally:
            self._lanes.put_nowait(http)
        return sum(in_git)

    async def _git(self, call):
        git = self._pusher if call.git[0] == "push" else self._fetcher
        try:
            await asyncio.wrap_future(self._threads.submit(git.remote, *call.git))
        except TidegateError as error:
            self.unlike.append(str(error))

    async def _request(self, http, twin, call):
        url = twin.url_of(call)
        response = await http.request(call.method, url, headers=call.headers, content=call.body)
        if response.status_code != call.status:
            self.unlike.append(f"{call.method} {url}: {response.status_code}, not {call.status}")
        elif call.created:
            twin.renumbered[call.url.rpartition("/")[2], call.created] = created_by(response)

    def verdict(self):
        """A floor whose calls were refused has done less than the run, and measures nothing."""
        assert len(self.unlike) <= self.made // 100, f"the floor went astray: {self.unlike[:3]}"
        alike = self.made - len(self.unlike)
        return f"{alike:,} of the floor's {self.made:,} calls were answered as the run's were"
