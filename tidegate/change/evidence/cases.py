"""Reads what a case has in any format of report: its bindings, its time and its message."""

import re
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone

from tidegate.change.evidence.model import (
    Binding,
    Bindings,
)
from tidegate.core.wording import headline

_SPELLINGS: dict[Binding, tuple[str, ...]] = {
    "asset": ("asset", "asseturn", "consumer", "consumerurn"),
    "field": ("field", "fields", "fieldpath", "column", "columns"),
    "schema_hash": ("schemahash",),
    "revision": ("revision", "sourcerevision", "commit", "commitsha", "gitsha"),
    "environment": ("environment", "env"),
    "ci_run": ("cirun", "cirunid"),
}
_BY_SPELLING = {name: binding for binding, names in _SPELLINGS.items() for name in names}
NO_ZONE = timezone(timedelta(0), "unstated")
"""UTC, for a time that named no zone."""
_PREFIX = "tidegate"
_LONGEST_DETAIL = 200


def bindings_in(properties: Iterable[tuple[str, str]]) -> Bindings:
    """Find bindings among properties, in any case or punctuation. Those with our prefix win."""
    ours: dict[Binding, list[str]] = {}
    bare: dict[Binding, list[str]] = {}
    for name, value in properties:
        letters = re.sub(r"[\W_]", "", name).lower()
        if (binding := _BY_SPELLING.get(letters.removeprefix(_PREFIX))) and value.strip():
            found = ours if letters.startswith(_PREFIX) else bare
            found.setdefault(binding, []).append(value.strip())
    return {binding: tuple(dict.fromkeys(values)) for binding, values in (bare | ours).items()}


def parse_time(text: str | None) -> datetime | None:
    """Parse a time. One with no zone is taken as UTC, which is what jest-junit means by it."""
    try:
        read = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return read if read.tzinfo else read.replace(tzinfo=NO_ZONE)


def first_line(message: str | None) -> str:
    """Keep a message's first line alone: a trace is long, and may quote rows of data."""
    return headline((message or "").strip().partition("\n")[0], _LONGEST_DETAIL)
