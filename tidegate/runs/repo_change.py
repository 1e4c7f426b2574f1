"""A run's work in one repository, from the first analysis to the merge."""

from datetime import datetime
from functools import partial
from typing import Literal

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.core.findings import Certainty, FindingKind
from tidegate.core.value import Value
from tidegate.patching.model import FilePatch, Finding, PatchReport
from tidegate.runs.forge import PullRequest

Landing = Literal["unchanged", "edited"]


class Verification(Value):
    """The result of the operator's `verify` command on the patched checkout."""

    passed: bool
    summary: str
    output: str = ""


class RepoAnalysis(Value):
    """The result of searching and patching one repository. It holds code, so it stays stored."""

    report: PatchReport
    verification: Verification | None = None
    checks: tuple[ValidationCheck, ...] = ()
    """Of a migration package."""

    @property
    def objection(self) -> str | None:
        """Why the edits must be held back."""
        if failed := next((each for each in self.checks if each.outcome == "failed"), None):
            return f'the check "{failed.name}" failed: {failed.detail}'
        if self.verification and not self.verification.passed:
            return f"`verify` failed: {self.verification.summary}"
        return None

    @property
    def may_be_offered(self) -> bool:
        return bool(self.report.patched) and not self.objection


class RepoAnalysisSummary(Value):
    """An analysis of the base branch at one commit, in brief."""

    base: str
    commit: str
    examination: str
    """The address of the whole analysis in the store."""
    files_to_patch: int
    files_for_people: int
    offer: str | None
    """A digest of the patched files before and after; None if there is nothing to offer."""
    lessons: str | None = None
    """The address of the lessons that it drew on. A run keeps those that it began with."""

    @property
    def broken(self) -> bool:
        return bool(self.files_to_patch or self.files_for_people)


class PollResult(Value):
    """What the forge showed at one poll."""

    base_commit: str
    branch_head: str | None = None
    pull_request: PullRequest | None = None


class RepoChange(Value):
    """A run's work in one repository: its analysis, branch and pull request."""

    repository: str
    branch: str
    latest: RepoAnalysisSummary
    offered: RepoAnalysisSummary | None = None
    """The analysis whose edits are on our branch."""
    head: str | None = None
    """The commit that we last pushed."""
    pull_request: PullRequest | None = None
    taken_over: bool = False
    """A person has committed to the branch, so it is no longer ours to change."""
    their_head: str | None = None
    """The last commit that a person was seen to have put there."""
    landed: Landing | None = None
    superseded_since: datetime | None = None

    @property
    def label(self) -> str:
        """What people call its pull request: `acme/analytics#7`."""
        assert self.pull_request, "only a pull request has a number"
        return f"{self.repository}#{self.pull_request.number}"

    @property
    def is_open(self) -> bool:
        return self.pull_request is not None and self.pull_request.state == "open"

    @property
    def is_merged(self) -> bool:
        return self.pull_request is not None and self.pull_request.state == "merged"

    @property
    def is_closed(self) -> bool:
        return self.pull_request is not None and self.pull_request.state == "closed"

    @property
    def last_commit(self) -> str | None:
        """The head of the pull request, whoever pushed it."""
        return (self.pull_request and self.pull_request.head) or self.their_head or self.head

    @property
    def declined(self) -> bool:
        """Closed unmerged while the base still needs its edits."""
        return self.is_closed and self.latest.files_to_patch > 0

    @property
    def is_ours(self) -> bool:
        """Whether we may still write to the branch."""
        return not (self.taken_over or self.is_merged or self.is_closed)

    @property
    def needs_push(self) -> bool:
        """The branch is missing, or the base has moved under the files that it edits."""
        if self.latest.offer is None or not self.is_ours:
            return False
        return self.offered is None or self.offered.offer != self.latest.offer

    @property
    def superseded(self) -> bool:
        """Still open, though the base needs none of its edits."""
        return self.is_open and not self.taken_over and not self.latest.files_to_patch

    def with_poll(self, polled: PollResult) -> "RepoChange":
        """Take in what a poll showed, and note if a person has committed to the branch."""
        moved = self.is_open and polled.branch_head not in (None, self.their_head or self.head)
        return self.replace(
            pull_request=polled.pull_request or self.pull_request,
            taken_over=self.taken_over or moved,
            their_head=polled.branch_head if moved else self.their_head,
        )


def edits_as_findings(file: FilePatch, reason: str, kind: FindingKind) -> tuple[Finding, ...]:
    """Hand each edit of a file to a person, as a finding that breaks."""
    breaks = partial(Finding, reason=reason, kind=kind, certainty=Certainty.BREAKS)
    return tuple(breaks(line=edit.line, code=edit.before.strip()) for edit in file.edits)
