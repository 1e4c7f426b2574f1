"""Which reports of an incident are answered, and what makes one well formed."""

from datetime import UTC, datetime
from typing import get_args

from tidegate.errors import BadInput, did_you_mean
from tidegate.model.incidents import Severity, Window
from tidegate.model.responses import Alarm

_LONGEST_ID = 500


def is_critical(severity: str) -> bool:
    """A misspelt severity is refused, since ignoring it could ignore a critical incident."""
    word, known = severity.strip().lower(), get_args(Severity)
    if word not in known:
        choices = f"Choose from: {', '.join(known)}."
        raise BadInput(
            f"There is no severity {severity[:40]!r}.", did_you_mean(word, known, choices)
        )
    return word == "critical"


def alarm_of(
    incident_id: str,
    since: datetime | None,
    until: datetime | None,
    *,
    needs_approval: bool = False,
) -> Alarm:
    """A time without a zone is in UTC."""
    incident_id = incident_id.strip()
    if not 0 < len(incident_id) <= _LONGEST_ID or not incident_id.isprintable():
        raise BadInput(
            f"{incident_id[:40]!r} cannot be an incident's id.",
            f"Give 1 to {_LONGEST_ID} printable characters.",
        )
    try:
        since, until = (
            each and each.replace(tzinfo=each.tzinfo or UTC).astimezone(UTC)
            for each in (since, until)
        )
    except OverflowError:
        raise BadInput(
            "The bad-data window lies outside the calendar.", "Check the year."
        ) from None
    if since and until and until < since:
        raise BadInput("The bad-data window ends before it begins.", "Swap --since and --until.")
    window = Window(since=since, until=until)
    return Alarm(incident_id=incident_id, window=window, needs_approval=needs_approval)
