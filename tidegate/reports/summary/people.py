"""Names the people who can take a step."""

from collections.abc import Iterable
from dataclasses import dataclass

from tidegate.catalog.impact.model import RequiredApproval
from tidegate.core.wording import listed
from tidegate.drift.burst import BurstRun
from tidegate.reports.names import people, person
from tidegate.runs.messages import Message
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run

OPERATOR = "Whoever runs tidegate"
NOBODY = "Nobody"
_APPROVER = "a configured approver"
_MOST_NAMED = 3


def maintainer(repository: str) -> str:
    """Name the role that can change a repository."""
    return f"A maintainer of {repository}"


@dataclass(frozen=True)
class People:
    """Says who is who in a run: by name where that is known, and otherwise by role."""

    run: Run
    plan: Plan | None

    def name(self, urn: str) -> str:
        """What a user or a group is called."""
        return person(self.run, urn, self.plan)

    def any_of(self, owners: Iterable[str]) -> str:
        """Name people of whom one will do: `Ann, Bob or Cy`. Empty if there are none."""
        names = people(self.run, owners, self.plan)
        if names[_MOST_NAMED + 1 :]:
            names = [*names[:_MOST_NAMED], f"one of {len(names) - _MOST_NAMED:,} others"]
        return " or ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))

    def who_may_agree(self, owners: Iterable[str]) -> str:
        """As `any_of`, without whoever asked for the change."""
        return self.any_of(e for e in owners if not self.run.is_own_request(Message(principal=e)))

    def table_owners(self) -> str:
        """Name the owners of the run's table."""
        return self.any_of(self.run.dataset.owners) or f"An owner of {self.run.dataset.table}"

    def requester(self) -> str:
        """Name whoever asked for the run, or else the table's owners."""
        return self.name(self.run.requested_by) if self.run.requested_by else self.table_owners()

    def any_approver(self) -> str:
        """Name those of whom any one can approve, or give one of the approvals."""
        if self.plan is None or self.run.burst:
            return "An owner of what it affects"
        if self.plan.assessment:
            owners = [owner for each in self.plan.assessment.seats for owner in each.owners]
        else:
            downstream = (owner for each in self.plan.impact.consumers for owner in each.owners)
            owners = [*self.run.dataset.owners, *downstream]
        return self.who_may_agree(owners) or _APPROVER.capitalize()

    def lacking_approvers(self) -> str:
        """Name those whose approval the plan still lacks."""
        names, plan = list(self.run.still_needed), self.plan
        if not names and isinstance(self.run, BurstRun):
            return f"An owner for each table with edits, or {_APPROVER}"
        if not names and plan and plan.assessment:
            names = [*dict.fromkeys(map(self._seat, plan.assessment.seats))]
        said = "; and ".join(names) if any(" or " in each for each in names) else listed(names)
        return said.capitalize() if said == _APPROVER else said or self.any_approver()

    def _seat(self, seat: RequiredApproval) -> str:
        return self.who_may_agree(seat.owners) or _APPROVER
