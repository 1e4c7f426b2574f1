"""Keeps repositories' code away from work that was not set apart for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_barred: ContextVar[str | None] = ContextVar("barred", default=None)


@contextmanager
def barred_from_repositories(work: str) -> Iterator[None]:
    """Forbid checkouts and repository commands in this block, and in its threads and tasks."""
    before = _barred.set(work)
    try:
        yield
    finally:
        _barred.reset(before)


def require_repository_permit() -> None:
    """Raise if called inside `barred_from_repositories`."""
    if work := _barred.get():
        raise RuntimeError(f"{work} reached a repository's code, but is not marked as doing so")
