"""Analyses one commit of a repository: prepare, patch, verify. Every call blocks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import structlog

from tidegate.clients.commands import CommandResult, run_repository_command
from tidegate.clients.forges.forge import Forge
from tidegate.clients.git.repository import GitRepository
from tidegate.config.settings import RepositorySettings
from tidegate.core.errors import SetupError
from tidegate.core.findings import Certainty, FindingKind
from tidegate.core.value import digest_of
from tidegate.patching.folder import patch_folder
from tidegate.patching.learning.applying import apply_lessons
from tidegate.patching.lessons import Lesson
from tidegate.patching.model import FilePatch, Finding, PatchReport, PatchRequest
from tidegate.runs.repo_change import Landing, RepoAnalysis, Verification

log = structlog.get_logger()


class PrepareFailed(SetupError):
    """The repository's `prepare` command failed."""


def git_repository(forge: Forge, data_dir: Path) -> GitRepository:
    """Return the forge's repository, with its cache under `data_dir`."""
    cache = data_dir / "git" / digest_of(forge.clone_url)[:16]
    return GitRepository(forge.clone_url, forge.git_authorization, cache)


@dataclass(frozen=True)
class RepoAnalyzer:
    """Works out edits in throwaway checkouts of one repository, and runs its commands there."""

    git: GitRepository
    repository: RepositorySettings
    secret_variables: Sequence[str]

    def repair(
        self,
        commit: str,
        request: PatchRequest,
        lessons: Sequence[Lesson],
        *,
        offered: PatchReport | None,
        verify: bool,
    ) -> RepoAnalysis:
        """Patch the commit for a schema change. `offered` is the patch that we proposed before."""

        def edit(folder: Path) -> RepoAnalysis:
            # A checkout holds only committed files, until `prepare` adds some.
            found = patch_folder(folder, request, honour_ignores=bool(self.repository.prepare))
            report = _without_our_own(found, offered, folder)
            return RepoAnalysis(report=_with_lessons(folder, request, report, lessons))

        analysis = self.examine(commit, edit, verify=verify)
        if analysis.objection and any(file.learned for file in analysis.report.patched):
            # A lesson must not hold back the edits that would have passed without it.
            return self.repair(commit, request, (), offered=offered, verify=verify)
        return analysis

    def examine(
        self, commit: str, edit: Callable[[Path], RepoAnalysis], *, verify: bool
    ) -> RepoAnalysis:
        """Ask `edit` for a checkout's edits and, with `verify`, run that command on the result.

        `edit` only says what it would change, and writes nothing.
        """
        with self.prepared(commit) as folder:
            analysis = edit(folder)
            if self.repository.prepare:
                files = tuple(self._if_committed(commit, analysis.report))
                analysis = analysis.replace(report=analysis.report.replace(files=files))
            if not (verify and self.repository.verify and analysis.may_be_offered):
                return analysis
            for file in analysis.report.patched:
                _write(folder / file.path, file.content_after)
            result = self._run(self.repository.verify, folder)
        verification = Verification(passed=result.ok, summary=result.summary, output=result.output)
        return analysis.replace(verification=verification)

    @contextmanager
    def prepared(self, commit: str) -> Iterator[Path]:
        """Check the commit out, and run the repository's `prepare` command in it."""
        with self.git.checkout(commit) as folder:
            self._prepare(folder)
            yield folder

    def landing(self, merge_commit: str, offered: PatchReport) -> Landing:
        """Say whether the files that we patched are, after the merge, byte for byte our own."""
        same = all(self.git.read(merge_commit, f.path) == f.content_after for f in offered.patched)
        return "unchanged" if same else "edited"

    def _prepare(self, folder: Path) -> None:
        if self.repository.prepare and not (ran := self._run(self.repository.prepare, folder)).ok:
            raise PrepareFailed(
                f"`prepare` failed in {self.repository.name}: {ran.summary}",
                "Run it in a fresh checkout to see why.",
            )

    def _run(self, command: Sequence[str], folder: Path) -> CommandResult:
        repository = self.repository
        return run_repository_command(
            command,
            folder,
            repository.command_timeout,
            repository.command_env,
            self.secret_variables,
        )

    def _if_committed(self, commit: str, report: PatchReport) -> list[FilePatch]:
        """Hand to a person each file that `prepare` wrote, since its edit cannot be committed."""
        reason = "`prepare` wrote this file, so the edit belongs in whatever it is made from."
        return [
            file
            if file.status == "manual" or self.git.read(commit, file.path) == file.content_before
            else FilePatch(
                path=file.path,
                status="manual",
                findings=tuple(
                    Finding(
                        line=edit.line,
                        reason=reason,
                        code=edit.before.strip(),
                        kind=FindingKind.UNSUPPORTED,
                        certainty=Certainty.BREAKS,
                    )
                    for edit in file.edits
                ),
            )
            for file in report.files
        ]


def _write(location: Path, content: bytes | None) -> None:
    if content is None:
        location.unlink()
    else:
        location.parent.mkdir(parents=True, exist_ok=True)
        location.write_bytes(content)


def _with_lessons(
    folder: Path, request: PatchRequest, report: PatchReport, lessons: Sequence[Lesson]
) -> PatchReport:
    try:
        return apply_lessons(folder, request, report, lessons)
    except Exception:  # the report is right without lessons, so no fault of theirs stops a run
        log.exception("lessons_not_applied")
        return report


def _without_our_own(report: PatchReport, offered: PatchReport | None, folder: Path) -> PatchReport:
    """Leave out files that hold our proved patch: they are right, even if two names swapped."""
    ours = {file.path: file.patched for file in offered.patched} if offered else {}
    return report.replace(
        files=tuple(
            file
            for file in report.files
            if file.path not in ours or (folder / file.path).read_bytes() != ours[file.path]
        )
    )
