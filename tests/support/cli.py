import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass


@dataclass
class Result:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def tidegate(*arguments, env=None, cwd=None, timeout=240):
    """Run the command as a user would. No command may ever print a traceback."""
    with subprocess.Popen(
        [sys.executable, "-m", "starter", *map(str, arguments)],
        env={**os.environ, **(env or {})},
        cwd=cwd,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=timeout)
        finally:
            _end(process)
    assert "Traceback" not in stderr, stderr
    return Result(process.returncode, stdout, stderr)


def _end(process):
    """Gently at first: a killed demo would leave its servers to slow down every later test."""
    if process.poll() is None:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=30)
        process.kill()
