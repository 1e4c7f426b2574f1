"""What is wrong at a place in code, and how sure that is. Decide by these, never by a message."""

from enum import StrEnum


class Certainty(StrEnum):
    """How sure a finding is."""

    BREAKS = "breaks"
    """The code will fail, take the wrong column, or lose stored data."""
    CHANGES = "changes"
    """The code still runs, and gives other values or rows. Only `check` says this."""
    UNKNOWN = "unknown"
    """It cannot be decided. That is never taken for safe."""


class FindingKind(StrEnum):
    """What a finding is about."""

    COLUMN = "column"
    """A use of a column that is renamed, dropped, retyped or redefined."""
    STAR = "star"
    """A `*`, a macro or a frame that passes on whichever columns there are."""
    CLASH = "clash"
    """A name that is, or would become, ambiguous or captured by another column."""
    TABLE = "table"
    """A table that is gone or has other rows, or a name that may be the table's."""
    STORED = "stored"
    """What the next run does to an incremental model's or a snapshot's table. Only in `check`."""
    RUNTIME = "runtime"
    """Code that is only put together when it runs."""
    UNREADABLE = "unreadable"
    """Code that cannot be read, parsed or rendered, or that is past a limit."""
    UNSUPPORTED = "unsupported"
    """Code that is read, but that tidegate does not follow or cannot edit."""
