"""What the reports ask of a kind of run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Generic

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.core.prose import Prose
from tidegate.core.steps import ManualStep
from tidegate.reports.assessment import tally, who_may_approve
from tidegate.runs.plan import Plan
from tidegate.runs.state import RunT

Rows = list[tuple[str, list[str]]]
"""Labelled lines of plain text, for a terminal or a page."""


@dataclass(frozen=True)
class PullRequestText:
    """A pull request's title and aim, and what merging or closing it leads to."""

    title: str
    aim: str
    merging: str
    closing: str


@dataclass(frozen=True)
class RunPresenter(ABC, Generic[RunT]):
    """Words one kind of run for pull requests, tickets, chat and `show`."""

    run: RunT

    @abstractmethod
    def heading(self) -> str:
        """One line that names the run, as a ticket's summary does."""

    @abstractmethod
    def subject(self) -> Prose:
        """What the run is about."""

    @abstractmethod
    def rows(self) -> Rows:
        """The subject and where it stands, in brief."""

    def pull_request_text(self) -> PullRequestText:
        raise NotImplementedError(f"A run of the kind {self.run.key.kind} opens no pull request.")

    def is_guess(self) -> bool:
        """Whether the edits rest on a rename or a move that nobody has stated."""
        return False

    def details(self, plan: Plan) -> Prose:
        """What a reviewer should know beyond the edits, the findings and the consumers."""
        return ()

    def steps(self, repository: str | None = None) -> list[ManualStep]:
        """What people must do beyond approving and merging: for one repository, or for all."""
        return []

    def status(self) -> dict[str, Any]:
        """Further fields for programs."""
        return {}

    def grounds(self, plan: Plan) -> list[str]:
        """The sentences of the decision's rationale, between how it ended and who agreed."""
        if not (assessment := plan.assessment):
            return []
        risk = assessment.risk
        return [f"The risk was {risk.level}, {risk.score} of 100.", tally(assessment)]

    def evidence(self) -> tuple[ValidationCheck, ...]:
        """What the decision rests on, beside lineage, validation and the merged edits."""
        return ()

    def required_approvers(self, plan: Plan) -> list[str]:
        """One for each approval that the plan needed."""
        return [*map(who_may_approve, plan.assessment.seats)] if plan.assessment else []

    def sql(self) -> str:
        """The statements that the run leaves for a person to run."""
        return ""

    def phases_by_pull_request(self) -> dict[str, str]:
        """The phase that each pull request belongs to, by its label."""
        return {}

    def unscored_risk(self, plan: Plan) -> str:
        """What chat says of the risk where the plan has no assessment."""
        return ""
