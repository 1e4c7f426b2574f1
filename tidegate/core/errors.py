"""Errors, sorted by what the caller can do about them.

TidegateError
├── BadInput            correct the input
│   └── SetupError      correct the configuration, a token or a permission
├── Unavailable         try again; nothing was written
│   └── OutcomeUnknown  look before trying again; the write may have landed
├── Conflict            read again; somebody else wrote first
└── Refused             the service understood the request and said no
"""

from collections.abc import Iterable
from difflib import get_close_matches


class TidegateError(Exception):
    """A fault with a cause and a remedy, each a plain sentence."""

    def __init__(self, cause: str, remedy: str = "") -> None:
        super().__init__(f"{cause} {remedy}".strip())


class BadInput(TidegateError):
    pass


class SetupError(BadInput):
    pass


class Unavailable(TidegateError):
    def __init__(self, cause: str, remedy: str = "", *, retry_after: float | None = None) -> None:
        super().__init__(cause, remedy)
        self.retry_after = retry_after


class OutcomeUnknown(Unavailable):
    pass


class Conflict(TidegateError):
    pass


class Refused(TidegateError):
    pass


def did_you_mean(wanted: str, known: Iterable[str], otherwise: str = "") -> str:
    """A remedy that names the nearest known spellings, or `otherwise` if none is near."""
    by_folded = {name.casefold(): name for name in known}
    near = get_close_matches(wanted.casefold(), by_folded, n=3, cutoff=0.6)
    if not near:
        return otherwise
    return f"Did you mean {' or '.join(repr(by_folded[name]) for name in near)}?"
