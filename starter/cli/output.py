"""Results go to stdout and everything else to stderr. Users' text is never read as markup."""

import json
import re
import sys
from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

QUEUED = "No verdict yet, so it is queued: the run will judge it when a worker gets to it."
# Control characters other than newline and tab, and those that reorder text on screen.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class Exit(IntEnum):
    """The exit statuses."""

    FINE = 0
    FAILURE = 1
    BAD_INPUT = 2
    NEEDS_PERSON = 3


def console(*, stderr: bool = False) -> "Console":
    """A console that reads no markup."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def printable(text: str) -> str:
    """The text with every character that could steer a terminal spelt out."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def say(text: str = "", style: str | None = None) -> None:
    """Print a result on stdout."""
    console().print(printable(text), style=style)


def note(text: str, style: str = "dim") -> None:
    """Print a remark on stderr."""
    console(stderr=True).print(printable(text), style=style)


def print_json(result: object) -> None:
    """Print a result as JSON on stdout."""
    from pydantic_core import to_jsonable_python

    sys.stdout.write(json.dumps(to_jsonable_python(result), indent=2) + "\n")


def print_result(result: object, text: str, style: str | None = None, *, as_json: bool) -> None:
    """Print a result as JSON, or else the text that tells of it."""
    if as_json:
        print_json(result)
    else:
        say(text, style)
