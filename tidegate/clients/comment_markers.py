"""Marks a comment with its topic, so that Jira's, Slack's and forges' clients find it again."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar
from urllib.parse import quote

T = TypeVar("T")


def topic_marker(topic: str) -> str:
    """Return the text that marks our comment on this topic."""
    return f"tidegate:{quote(topic, safe='')}"


def is_marker(text: str) -> bool:
    """Whether the text is a marker of any topic."""
    return re.fullmatch(r"tidegate:[\w.~%-]+", text) is not None


def late_copies(oldest_first: Iterable[T], marker_of: Callable[[T], object]) -> list[T]:
    """Return all but the oldest of each topic. A post may land long after its retry has looked."""
    seen, copies = set(), []
    for each in oldest_first:
        if (marker := marker_of(each)) in seen:
            copies.append(each)
        seen.add(marker)
    return copies
