"""Real `tidegate worker` processes, forked from one that has done the imports."""

import multiprocessing
import os
import signal
import sys

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.faults.warm"])


class Workers:
    """The workers of one configuration."""

    def __init__(self, config, log):
        self._config, self._log = config, log
        self._processes = []
        self.killed = 0

    def start(self):
        process = _FORKS.Process(target=_work, args=(self._config, self._log), daemon=True)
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
    def crashed(self):
        return not all(process.is_alive() for process in self._processes)

    def _signal(self, number):
        for process in self._processes:
            if process.is_alive():
                os.kill(process.pid, number)


def _work(config, log):
    from starter.cli.app import main

    with log.open("ab") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    os.environ["TIDEGATE_CONFIG"] = str(config)
    sys.argv = ["tidegate", "worker"]
    main()
