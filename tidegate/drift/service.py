"""Keeps the store's lessons in step with what people commit during a run. Every call blocks."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from tidegate.clients.git.repository import GitRepository
from tidegate.patching.learning.review import FileReader, reverted_lessons, shapes_learned
from tidegate.patching.lessons import LearningResult, Lesson, LessonOrigin
from tidegate.patching.model import PatchReport, PatchRequest
from tidegate.runs.repo_change import RepoAnalysisSummary, RepoChange
from tidegate.runs.state import RunHeader
from tidegate.store.lessons import LessonBook


@dataclass(frozen=True)
class LessonRecorder:
    """Records lessons from people's edits to one repository, and retires reverted ones."""

    git: GitRepository
    book: LessonBook
    run: RunHeader

    def review(
        self,
        repo: RepoChange,
        earlier: RepoAnalysisSummary,
        reports: Mapping[str, PatchReport],
        request: PatchRequest,
    ) -> LearningResult:
        """Learn from new commits; safe to repeat. `reports` are the analyses', by their address."""
        latest, offered, pull = repo.latest, repo.offered, repo.pull_request
        undone: set[str] = set()
        # The base's head, since the latest analysis may be from before the merge.
        commit = self.git.head(latest.base) if repo.is_merged else repo.their_head
        if offered and commit:
            undone = reverted_lessons(reports[offered.examination], self._files_at(commit))
            self.book.retire(undone, f"reverted in {repo.repository}, run {self.run.id}")
        # Only what reaches the base branch teaches: until then it is a draft.
        shapes = shapes_learned(
            request,
            reports[earlier.examination],
            reports[latest.examination],
            self._files_at(earlier.commit),
            self._files_at(latest.commit),
        )
        origin = LessonOrigin(
            run_id=self.run.id,
            repository=repo.repository,
            pull_request=pull.number if pull else None,
            url=pull.url if pull else None,
        )
        for shape in shapes:
            self.book.add(Lesson(shape=shape, origin=origin), self.run.updated_at)
        return LearningResult(
            taught=tuple(shape.id for shape in shapes), reverted=tuple(sorted(undone))
        )

    def _files_at(self, commit: str) -> FileReader:
        return partial(self.git.read, commit)
