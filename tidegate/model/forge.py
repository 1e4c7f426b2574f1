"""Pull requests and tickets, in words that fit every forge and tracker."""

from typing import Literal

from tidegate.model.base import Value


class PullRequest(Value):
    number: int
    url: str
    state: Literal["open", "closed", "merged"]
    head: str | None = None
    """The last commit of its branch, once it is merged."""
    merge_commit: str | None = None
    merged_by: str | None = None
    """A forge login, not a principal."""


class CommitStatus(Value):
    context: str
    """Its name, which branch protection can require."""
    state: Literal["pending", "success", "failure"]
    description: str
    url: str | None = None


class Ticket(Value):
    id: str
    key: str
    url: str
    done: bool = False
