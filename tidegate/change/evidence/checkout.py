"""Works out a report's bindings from the checkout and the CI job that it was made in."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import PurePosixPath
from typing import NamedTuple

from tidegate.change.evidence.cases import NO_ZONE
from tidegate.change.evidence.ci import CiJob
from tidegate.change.evidence.model import Bindings, TestReport
from tidegate.change.model import ChangeRun
from tidegate.core.wording import some_of

_ROUNDING = timedelta(seconds=1)
_WESTMOST_ZONE = timedelta(hours=12)
_CLOCK_SKEW = timedelta(seconds=30)
# Setting a job up rewrites these.
_SET_UP_FILES = ("profiles.yml", ".user.yml", "package-lock.yml", "package-lock.json")


class ReportFile(NamedTuple):
    """A report, and what the disk and git say of its file."""

    report: TestReport
    written_at: datetime
    is_committed: bool = False


@dataclass(frozen=True)
class Checkout:
    """The working copy in which the tests ran, and the job that ran them."""

    job: CiJob
    commit: str
    committed_at: datetime
    parents: tuple[str, ...] = ()
    branch: str = ""
    moves: tuple[tuple[datetime, str], ...] = ()
    """When HEAD was set to which commit, the latest first."""
    edited: tuple[str, ...] = ()
    """The tracked files that differ from the commit."""

    def is_on_branch_of(self, run: ChangeRun) -> bool:
        """Whether this is a branch of the phase in hand."""
        return any(each.branch == self.branch for each in run.proposals)

    def revision_for(self, run: ChangeRun) -> str:
        """The commit that was tested: HEAD, or the pull request's head if CI merged it to test."""
        if self.commit in _revisions(run) or len(self.parents) != 2:
            return self.commit
        heads = {
            each.last_commit
            for each in run.proposals
            if each.is_open and self.job.is_pull_request and self.branch in ("", each.branch)
        }
        # Forges merge the head into the base, and Jenkins the base into the head.
        merged = self.parents if self.branch else self.parents[1:]
        return next((each for each in merged if each in heads), self.commit)

    def is_tested_for(self, run: ChangeRun) -> bool:
        """Whether the run's evidence is bound to this code."""
        return self.revision_for(run) in _revisions(run)

    def may_be_ahead_of(self, run: ChangeRun) -> bool:
        """Whether this is the run's base, on which it may not have seen a merge or a push yet."""
        on_base = any(each.latest.base == self.branch for each in run.proposals)
        return on_base and bool(_revisions(run)) and not run.is_ready

    def why_not_its_reports(self, files: Sequence[ReportFile]) -> str | None:
        """Say why a report that names no revision cannot be taken for a test of this commit."""
        unbound = [e for e in files if any("revision" not in c.bindings for c in e.report.cases)]
        edited = [
            path
            for path in self.edited
            if PurePosixPath(path).name not in _SET_UP_FILES and not path.endswith(".lock")
        ]
        for file in unbound:
            name = file.report.artifact.name
            if file.is_committed:
                return f"{name} is committed, so it is no test of this commit. Give a new report."
            if self._is_earlier(_made_by(file)):
                return (
                    f"{name} was made before {self.commit[:12]} was checked out. "
                    "Run the tests again."
                )
        if unbound and edited:
            return (
                f"The checkout differs from {self.commit[:12]} in {some_of(edited, 3)}. Commit "
                "that and test again, or give --revision if it has no bearing on the tests."
            )
        return None

    def bindings_for(
        self, run: ChangeRun, reports: Sequence[TestReport], variables: Mapping[str, str]
    ) -> Bindings:
        """The bindings for cases that lack them. Only a report can say which asset it tested."""
        targets = {each.target for each in reports}
        environment = variables.get("TIDEGATE_ENVIRONMENT") or self._environment(
            run.policy.evidence.environment, targets, is_ci=bool(self.job.id or variables.get("CI"))
        )
        coverage = run.evidence.coverage
        return {
            "field": tuple(sorted({change.column for change in run.changes})),
            "schema_hash": (coverage.schema_hash,) if coverage else (),
            "revision": (self.revision_for(run),),
            "environment": (environment,),
            # Never a new id each time, with which an old pass would clear a failure.
            "ci_run": (variables.get("TIDEGATE_CI_RUN") or self.job.id or "local",),
        }

    def _environment(self, wanted: str | None, targets: Collection[str], *, is_ci: bool) -> str:
        """Of the names that are true of the job, the one that policy asks for, or the first."""
        target = next(iter(targets)) if len(targets) == 1 else ""
        place = self.job.environment or ("ci" if is_ci else "local")
        names = [each for each in (target, place) if each]
        return next((e for e in names if e.casefold() == (wanted or "").casefold()), names[0])

    def _is_earlier(self, made: datetime) -> bool:
        """A report from before the clone was handed on by another job, or else is stale."""
        then = next((commit for at, commit in self.moves if at <= made), self.commit)
        return then != self.commit or made < self.committed_at - _CLOCK_SKEW


def _made_by(file: ReportFile) -> datetime:
    """The latest time at which the tests can have run. Copying a file renews only its own time."""
    stated = [
        case.ran_at + (_WESTMOST_ZONE if case.ran_at.tzinfo is NO_ZONE else _ROUNDING)
        for case in file.report.cases
        if case.ran_at and case.ran_at.year <= file.written_at.year
    ]
    return min([file.written_at, *stated])


def _revisions(run: ChangeRun) -> Collection[str]:
    return run.evidence.coverage.revisions.values() if run.evidence.coverage else ()
