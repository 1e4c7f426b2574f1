"""What the reports ask of a kind of run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from tidegate.model.plans import Plan
from tidegate.model.prose import Prose
from tidegate.model.runs import Run

Rows = list[tuple[str, list[str]]]
"""Labelled lines of plain text, for a terminal or a page."""


@dataclass(frozen=True)
class Pitch:
    """A pull request's own words."""

    title: str
    aim: str
    merging: str
    closing: str


@dataclass(frozen=True)
class Voice(ABC):
    run: Run

    @abstractmethod
    def heading(self) -> str:
        """One line that names the run, as a ticket's summary does."""

    @abstractmethod
    def subject(self) -> Prose:
        """What the run is about."""

    @abstractmethod
    def rows(self) -> Rows:
        """The subject and where it stands, in brief."""

    def pitch(self) -> Pitch:
        raise NotImplementedError(f"A run of the kind {self.run.key.kind} opens no pull request.")

    def particulars(self, plan: Plan) -> Prose:
        """What a reviewer should know beyond the edits, the findings and the consumers."""
        return ()

    def status(self) -> dict[str, Any]:
        """Further fields for programs."""
        return {}
