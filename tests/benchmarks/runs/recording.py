"""Notes every HTTP request and remote git command that is made for a run.

As a program, this is `tidegate worker` with that record kept in the file that it is given.
"""

import json
import sys
import time
from collections import defaultdict
from contextvars import ContextVar
from dataclasses import dataclass, field
from unittest.mock import patch

import httpx
from temporalio import activity

from tidegate.clients.git.process import Git

starting = ContextVar("starting", default=None)
"""The table for which this task starts a run."""


@dataclass(frozen=True)
class Call:
    owner: str
    """The run's id, or its table for a call that was made to start it."""
    step: str
    began: float
    ended: float
    git: list[str] | None = None
    method: str = ""
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    body: str = ""
    status: int = 0
    created: str | None = None


def created_by(response):
    """The number of the pull request or the id of the ticket that a request has made."""
    if response.status_code != 201:
        return None
    made = response.json()
    return str(made["number"] if "number" in made else made["id"])


def recording(path):
    """Patches that append to `path`. They stay in force until they are stopped."""
    send, remote = httpx.AsyncClient.send, Git.remote

    def note(began, **details):
        if activity.in_activity():
            owner, step = activity.info().workflow_id, activity.info().activity_type
        elif owner := starting.get():
            step = "start"
        else:
            return
        line = {"owner": owner, "step": step, "began": began, "ended": time.time(), **details}
        with path.open("ab", buffering=0) as file:
            file.write(f"{json.dumps(line)}\n".encode())

    async def noted_send(client, request, **options):
        began = time.time()
        response = await send(client, request, **options)
        note(
            began,
            method=request.method,
            url=str(request.url),
            headers={k: v for k, v in request.headers.items() if k != "content-length"},
            body=request.content.decode(),
            status=response.status_code,
            created=created_by(response),
        )
        return response

    def noted_remote(git, *arguments, **options):
        began = time.time()
        output = remote(git, *arguments, **options)
        note(began, git=arguments)
        return output

    return (
        patch.object(httpx.AsyncClient, "send", noted_send),
        patch.object(Git, "remote", noted_remote),
    )


class Record:
    """Reads the file as it grows."""

    def __init__(self, path):
        path.touch()
        self.path, self._read, self._calls = path, 0, defaultdict(list)

    def calls(self, *owners):
        with self.path.open("rb") as file:
            file.seek(self._read)
            for line in file:
                if not line.endswith(b"\n"):  # its rest would come as a line of its own
                    break
                self._read += len(line)
                call = Call(**json.loads(line))
                self._calls[call.owner].append(call)
        found = (call for owner in owners for call in self._calls[owner])
        return sorted(found, key=lambda call: call.began)


if __name__ == "__main__":
    from pathlib import Path

    from starter.cli.app import main

    for each in recording(Path(sys.argv[1])):
        each.start()
    sys.argv = ["tidegate", "worker"]
    main()
