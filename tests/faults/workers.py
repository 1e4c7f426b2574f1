"""Real `tidegate` processes, workers and commands, forked from one that has done the imports."""

import multiprocessing
import os
import signal
import sys

from tests.support.cli import Result

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.faults.warm"])


class Workers:
    """The workers of one configuration."""

    def __init__(self, config, log):
        self._config, self._log = config, log
        self._processes = []
        self.killed = 0

    def start(self):
        arguments = (self._config, ["worker"], self._log, self._log)
        process = _FORKS.Process(target=_tidegate, args=arguments, daemon=True)
        process.start()
        self._processes.append(process)

    def kill_and_replace(self):
        self.killed += len(self._processes)
        self.stop()
        self.start()

    def freeze(self):
        self._signal(signal.SIGSTOP)

    def thaw(self):
        self._signal(signal.SIGCONT)

    def stop(self):
        self._signal(signal.SIGKILL)
        while self._processes:
            self._processes.pop().join()

    @property
    def have_polled(self):
        return self._log.exists() and b"worker_ready" in self._log.read_bytes()

    @property
    def crashed(self):
        return not all(process.is_alive() for process in self._processes)

    def _signal(self, number):
        for process in self._processes:
            if process.is_alive():
                os.kill(process.pid, number)


def run_command(config, *arguments, seconds):
    """Runs `tidegate ARGUMENTS`. One that outlasts `seconds` is killed."""
    out, err = config.with_suffix(".out"), config.with_suffix(".err")
    for path in (out, err):
        path.write_text("")
    process = _FORKS.Process(target=_tidegate, args=(config, arguments, out, err), daemon=True)
    process.start()
    process.join(seconds)
    process.kill()
    process.join()
    return Result(process.exitcode, out.read_text(), err.read_text())


def _tidegate(config, arguments, out, err):
    from starter.cli.app import main

    for number, path in enumerate((out, err), start=1):
        with path.open("ab") as file:
            os.dup2(file.fileno(), number)
    os.environ["TIDEGATE_CONFIG"] = str(config)
    sys.argv = ["tidegate", *arguments]
    main()
