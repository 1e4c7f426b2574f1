"""What the readers of every format share."""

from datetime import UTC, datetime

from tidegate.plaintext import headline

_LONGEST_DETAIL = 200


def moment(text: str | None) -> datetime | None:
    """A time with no zone is taken as UTC, which is what jest-junit means by it."""
    try:
        read = datetime.fromisoformat(text or "")
    except ValueError:
        return None
    return read if read.tzinfo else read.replace(tzinfo=UTC)


def detail(message: str | None) -> str:
    """The first line alone: a trace is long, and may quote rows of data."""
    return headline((message or "").strip().partition("\n")[0], _LONGEST_DETAIL)
