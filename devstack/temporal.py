"""Temporal's development server, with its web UI and its state in one file."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from devstack.processes import HOST, Process, go_environment, local_url, status_of

_SETTINGS = {
    # By default the server stretches every short timer to a second.
    "history.timerProcessorMaxTimeShift": "10ms",
    # On one machine, more partitions only pass tasks and polls on to each other.
    "matching.numTaskqueueReadPartitions": 1,
    "matching.numTaskqueueWritePartitions": 1,
    # Temporal Cloud's limits, where they are tighter. Past them a workflow is terminated.
    "limit.memoSize.error": 40_000,
    "limit.blobSize.error": 2_000_000,
}


@dataclass(frozen=True)
class TemporalServer:
    """A development server that keeps its state in `folder`, or in memory if not `durable`."""

    folder: Path
    port: int
    ui_port: int
    settings: Mapping[str, object] = field(default_factory=dict)
    durable: bool = True

    @property
    def address(self) -> str:
        return f"{HOST}:{self.port}"

    @property
    def ui_url(self) -> str:
        return local_url(self.ui_port)

    def start(self, program: Path, log: Path) -> Process:
        """Start the server, without waiting for it to be ready."""
        self.folder.mkdir(parents=True, exist_ok=True)
        command = [str(program), "server", "start-dev", "--ip", HOST, "--port", str(self.port)]
        command += ["--ui-port", str(self.ui_port)]
        if self.durable:
            command += ["--db-filename", str(self.folder / "state.db")]
        for key, value in {**_SETTINGS, **self.settings}.items():
            command += ["--dynamic-config-value", f"{key}={json.dumps(value)}"]
        env = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(self.folder),
            "TEMPORAL_VERSION_CHECK_DISABLED": "1",
            **go_environment(),
        }
        return Process.start("Temporal", command, log, env)

    def ready(self) -> bool:
        # The UI passes this on, so one answer covers the UI, the server and the namespace.
        return status_of(f"{self.ui_url}/api/v1/namespaces/default/workflows") == 200
