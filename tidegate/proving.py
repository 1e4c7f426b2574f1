"""Runs an allow-listed command in a throwaway checkout, and collects the reports that it wrote."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tidegate.assurance.evidence.reading import MAX_BYTES
from tidegate.checkouts import Examiner
from tidegate.clients.commands import CommandResult, run_repository_command
from tidegate.config.evidence import EvidenceCommand


def run_for_reports(
    examiner: Examiner, commit: str, command: EvidenceCommand, variables: Mapping[str, str]
) -> tuple[CommandResult, list[tuple[str, bytes]]]:
    """Blocks. Reports that were committed, or that `prepare` left, are deleted first."""
    repository = examiner.repository
    with examiner.prepared(commit) as folder:
        for stale in _matches(folder, command.reports):
            stale.unlink(missing_ok=True)
        result = run_repository_command(
            command.run,
            folder,
            repository.command_timeout,
            repository.command_env,
            examiner.secret_variables,
            variables,
        )
        fresh = (path for path in _matches(folder, command.reports) if not path.is_symlink())
        return result, [(path.relative_to(folder).as_posix(), read_bounded(path)) for path in fresh]


def read_bounded(path: Path) -> bytes:
    """No more than it takes to tell that a report is too large."""
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1)


def _matches(folder: Path, patterns: Sequence[str]) -> list[Path]:
    found = {path for pattern in patterns for path in folder.glob(pattern)}
    return sorted(
        path for path in found if path.is_file() and path.resolve().is_relative_to(folder)
    )
