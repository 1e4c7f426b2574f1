"""The mark by which a comment on a topic is found again, and its copies too."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar
from urllib.parse import quote

T = TypeVar("T")


def topic_marker(topic: str) -> str:
    return f"tidegate:{quote(topic, safe='')}"


def is_marker(text: str) -> bool:
    return re.fullmatch(r"tidegate:[\w.~%-]+", text) is not None


def late_copies(oldest_first: Iterable[T], marker_of: Callable[[T], object]) -> list[T]:
    """All but the oldest of each topic. A post may land long after its retry has looked."""
    seen, copies = set(), []
    for each in oldest_first:
        if (marker := marker_of(each)) in seen:
            copies.append(each)
        seen.add(marker)
    return copies
