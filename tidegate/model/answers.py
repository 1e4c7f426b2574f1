"""Approvals and rejections that people give in a pull request or a ticket."""

from datetime import datetime

from tidegate.model.approvals import Action, Message
from tidegate.model.base import Value


class Question(Value):
    """The plan that a run's pull requests and ticket put to people."""

    plan_digest: str
    since: datetime | None = None
    """When it took the place of another plan. What people did before answered that one."""
    heads: dict[str, str] = {}  # noqa: RUF012 - pydantic copies defaults
    """By repository, our commit, where a pull request holds this plan's edits."""
    heard: tuple[str, ...] = ()
    """The ids of the answers that have been judged, under any plan."""


class Answer(Value):
    action: Action
    message: Message
