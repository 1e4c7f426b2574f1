"""Runs the command line and the worker of a given copy of tidegate's source."""

import compileall
import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.tools import missing_tool
from tests.support.world import eventually

ROOT = Path(__file__).parents[2]
PACKAGES = ("activities", "devstack", "starter", "tidegate", "worker", "workflows")

# Today's source is importable too, so each process first proves which copy it has got.
_LAUNCHER = f"""
import importlib, pathlib, sys

source = pathlib.Path(sys.argv.pop(1))
sys.path.insert(0, str(source))
for name in {PACKAGES}:
    found = list(importlib.import_module(name).__path__)
    assert found == [str(source / name)], f"{{name}} was imported from {{found}}"

from starter.cli.app import main

main()
"""


@dataclass(frozen=True)
class Installation:
    """A folder of source, and the interpreter that has its dependencies."""

    source: Path
    python: Path = Path(sys.executable)

    @classmethod
    def of_commit(cls, commit, cache):
        """Unpack a commit of this repository into `cache`, unless it is there already."""
        source = cache / commit
        if not source.exists():
            archive = subprocess.run(
                ["git", "archive", commit, *PACKAGES], cwd=ROOT, capture_output=True
            )
            if archive.returncode:
                missing_tool(f"this checkout lacks the commit {commit}: `git fetch --unshallow`")
            draft = Path(tempfile.mkdtemp(dir=cache))
            subprocess.run(["tar", "-x"], input=archive.stdout, cwd=draft, check=True)
            compileall.compile_dir(draft, quiet=1)
            draft.rename(source)
        return cls(source)

    def tidegate(self, *arguments):
        """Run a command with --json, and return what it printed."""
        command = self._command(*arguments, "--json")
        done = subprocess.run(command, capture_output=True, text=True, timeout=240)
        assert done.returncode in (0, 3), done.stdout + done.stderr
        return json.loads(done.stdout)

    @contextmanager
    def worker(self, log):
        """Run a worker for the length of the block. It must stop cleanly and log no error."""
        with log.open("wb") as file:
            process = subprocess.Popen(self._command("worker"), stderr=file)
        try:
            eventually(lambda: "worker_ready" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, "the worker did not start"
            yield
            process.terminate()
            assert process.wait(90) == 0
        finally:
            process.kill()
            process.wait()
            print(f"--- {log.name}\n{log.read_text()}")
        lines = map(json.loads, log.read_text().splitlines())
        assert [line for line in lines if line["level"] not in ("info", "warning")] == []

    def _command(self, *arguments):
        return [self.python, "-P", "-c", _LAUNCHER, self.source, *map(str, arguments)]
