"""A fault in one part of a run, such as a repository or the ticket, and how it is worded."""

from collections.abc import Sequence
from datetime import datetime

from tidegate.core.value import Value
from tidegate.core.wording import clipped

JIRA, DATAHUB, STORE = "Jira", "DataHub", "the store"
"""The parts that are not repositories. A repository's part has the repository's name."""
FOLLOW, REMIND = "look for changes", "post a reminder"
"""Tasks that the ticket and the repositories have in common."""
CLOSE = "close the pull request"
LAST_LOOK = "note what is still broken"

_TOLD = 3


class PartFault(Value):
    """One task that a run cannot do in one of its parts."""

    part: str
    task: str
    """In words that follow "could not", such as "close the pull request"."""
    why: str
    since: datetime
    not_before: datetime | None = None
    """When the service said that it may be asked again."""

    def is_about(self, part: str, task: str) -> bool:
        """Whether this is the fault of that task in that part."""
        return (self.part, self.task) == (part, task)

    def __str__(self) -> str:
        return f"Could not {self.task} in {self.part}: {self.why}"


def deleting(branch: str) -> str:
    """Word the task of deleting one of our branches."""
    return f"delete the branch {branch}"


def with_untidied(reason: str, untidied: Sequence[PartFault]) -> str:
    """Add what could not be tidied to the reason for a run's end."""
    told = [f"Could not {each.task} in {each.part}." for each in untidied]
    more = [f"{len(told) - _TOLD} more could not be tidied."] if len(told) > _TOLD else []
    return " ".join([reason, *told[:_TOLD], *more])


def briefly(why: str) -> str:
    """Shorten a fault's reason, since a run may keep one for each of many repositories."""
    return clipped(why, 400)
