"""Checks each of a repository's last commits as if it were a branch, outside the working tree."""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tidegate.checking.folder import check_folder
from tidegate.checking.policy import acceptances_in, decide
from tidegate.checking.results import CheckedCommit, FailOn
from tidegate.clients.git.history import Commit, Export
from tidegate.clients.git.working_tree import path_in_repository, read_messages
from tidegate.code.cache import in_use, use
from tidegate.code.dbt.project import find_projects
from tidegate.code.files import FileView
from tidegate.core.cores import allow_forking

_MOST_PROCESSES = 4


def backtest(
    root: Path, commits: Sequence[Commit], dialect: str | None, fail_on: FailOn | None
) -> Iterator[CheckedCommit]:
    """Check the folder `root` at each commit against that commit's parent, in the given order."""
    processes = min(len(commits), os.cpu_count() or 1, _MOST_PROCESSES)
    with tempfile.TemporaryDirectory(prefix="tidegate-backtest-") as scratch:
        checker = _Checker(root, Path(scratch).resolve(), dialect, fail_on)
        pool = ProcessPoolExecutor(processes, initializer=_start, initargs=(in_use(),))
        try:
            yield from pool.map(checker.check, commits)
        finally:
            pool.shutdown(cancel_futures=True)


def _start(cache_folder: Path | None) -> None:
    """Set up a process of the pool, which shares the cache and has no core to spare."""
    use(cache_folder)
    allow_forking(False)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends it, and not just its present commit


@dataclass(frozen=True)
class _Checker:
    """Checks commits in any process, each of which has a folder of its own under `scratch`."""

    root: Path
    scratch: Path
    dialect: str | None
    fail_on: FailOn | None

    def check(self, commit: Commit) -> CheckedCommit:
        export, folder = _export_for(self.root, self.scratch / str(os.getpid()))
        export.show(commit.id)
        folder.mkdir(parents=True, exist_ok=True)
        base = export.differences(commit.parent)
        in_folder = {each: old for each, old in base.items() if each.is_relative_to(folder)}
        acceptances = acceptances_in(read_messages(self.root, commit.parent, commit.id))
        report = decide(check_folder(folder, in_folder, self.dialect), self.fail_on, acceptances)
        return CheckedCommit(
            commit=commit.id, date=commit.date, subject=commit.subject, report=report
        )


@cache
def _export_for(root: Path, scratch: Path) -> tuple[Export, Path]:
    """An export, and `root`'s place in it. It gets the dbt packages that are installed today."""
    export, folder = Export(root, scratch), scratch / path_in_repository(root)
    for project in find_projects(FileView.of(root)):
        for installed in (each.folder for each in project.packages):
            if project.is_generated(installed) and installed.is_relative_to(root):
                shutil.copytree(installed, folder / installed.relative_to(root), symlinks=True)
    return export, folder
