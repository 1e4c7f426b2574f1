"""Pull requests and tickets, in words that fit every forge and tracker."""

from typing import Literal

from tidegate.model.base import Value


class PullRequest(Value):
    number: int
    url: str
    state: Literal["open", "closed", "merged"]
    merge_commit: str | None = None
    merged_by: str | None = None
    """A forge login, not a principal."""


class Ticket(Value):
    id: str
    key: str
    url: str
    done: bool = False
