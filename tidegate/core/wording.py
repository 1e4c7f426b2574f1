"""Helpers for writing sentences, and for showing text safely."""

from collections.abc import Sequence
from datetime import UTC, datetime


def count(number: int, noun: str) -> str:
    """Write a number with its noun: `1 row`, `1,200 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str]) -> str:
    """Join items as in a sentence: `a`, `a and b`, or `a, b and c`."""
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def some_of(items: Sequence[str], most: int) -> str:
    """List the first `most` items and count the rest: `a, b and 3 more`."""
    rest = [f"{len(items) - most:,} more"] if len(items) > most else []
    return listed([*items[:most], *rest])


def in_utc(moment: datetime) -> str:
    """Write a time to the minute: `2026-03-01 08:30 UTC`."""
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"


def clipped(text: str, length: int) -> str:
    """Cut text to `length` characters, ending in an ellipsis if it was longer."""
    return text if len(text) <= length else text[: length - 1] + "…"
