"""Marks the activities that may move to workers of their own."""

from collections.abc import Callable
from typing import TypeVar

F = TypeVar("F", bound=Callable[..., object])

_MARK = "opens_repositories"


def opens_repositories(method: F) -> F:
    """The activity parses or runs a repository's code. No other is given a checkout."""
    setattr(method, _MARK, True)
    return method


def may_open_repositories(method: Callable[..., object]) -> bool:
    return hasattr(method, _MARK)
