"""Sums up a large run of which only the outline can be read."""

from collections.abc import Iterator

from tidegate.reports.summary.common import Summarizer, command
from tidegate.reports.summary.model import NextStep
from tidegate.reports.summary.people import OPERATOR
from tidegate.runs.outline import RunOutline
from tidegate.runs.state import State


class OutlineSummarizer(Summarizer[RunOutline]):
    """Guesses at no step, since an outline leaves out what most of them depend on."""

    def steps(self) -> Iterator[NextStep]:
        yield from self.approval_step("Read the plan, and approve or reject it.")
        yield self._read_step()

    def steps_after_end(self) -> Iterator[NextStep]:
        if self.run.state != State.COMPLETED:
            yield self._read_step()

    def _read_step(self) -> NextStep:
        return NextStep(
            who=OPERATOR,
            what="Open this large run where the store can be reached, to see all that is to do.",
            action="fix",
            command=command("show", self.run.id),
        )
