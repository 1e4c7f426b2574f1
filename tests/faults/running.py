"""What `make faults` and `make stories` share: their servers, their progress and their cost."""

import signal
import sys
from contextlib import contextmanager, suppress

import psutil

from devstack.binaries import GITEA, TEMPORAL
from devstack.gitea import GiteaServer
from devstack.processes import free_port
from devstack.temporal import TemporalServer
from tests.support.servers import Gitea, serving


@contextmanager
def shared_servers(folder):
    """Yields Temporal and Gitea."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it stops its servers
    port = free_port()
    temporal = TemporalServer(folder / "temporal", port, free_port(taken={port}), durable=False)
    with (
        serving(temporal, TEMPORAL),
        serving(GiteaServer(folder / "gitea", free_port()), GITEA) as gitea,
    ):
        yield temporal, Gitea(gitea)


def say(text):
    print(text, file=sys.stderr, flush=True)


def cpu_seconds():
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total
