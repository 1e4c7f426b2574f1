"""A finops run's state, and what it waits for."""

from tidegate.finops.model import Retirement
from tidegate.runs import endings
from tidegate.runs.forge import Ticket
from tidegate.runs.repo_change import RepoChange
from tidegate.runs.state import Ending, Run, RunHeader


class RetirementView(RunHeader):
    """The part of a finops run that checking the table and marking it in DataHub need."""

    retirement: Retirement | None = None
    """None until the table's usage has been checked once."""
    ticket: Ticket | None = None
    stop: Ending | None = None


class FinOpsRun(Run, RetirementView):
    """A run that retires a table which nobody uses."""

    @property
    def title(self) -> str:
        return f"{self.dataset.table}: retirement"

    def _awaited(self) -> list[str]:
        retirement = retirement_of(self)
        if endings.is_declined(self):
            return []
        awaited = self._awaited_approval()
        if not retirement.notice_passed:
            awaited.append(endings.notice_period(retirement.notice_ends))
        awaited += endings.merges_and_findings(self)
        return awaited + [
            f"{each.repository} to stop building the table"
            for each in self.proposals
            if _surely_builds(each, retirement) and not each.is_open
        ]

    def _awaited_approval(self) -> list[str]:
        return [] if self.approval else ["approval"]


def retirement_of(run: RetirementView) -> Retirement:
    """The retirement of a run that has checked the table's usage."""
    assert run.retirement, "the gate is asked before anything else"
    return run.retirement


def _surely_builds(proposal: RepoChange, retirement: Retirement) -> bool:
    """Read from the base branch, so neither a merge nor a waiver can stand in for it."""
    latest = proposal.latest
    return latest.broken if retirement.producer else latest.files_to_patch > 0
