"""An incident's receipts, as the page lists them."""

from typing import Any

from tidegate.core.urns import short_name
from tidegate.incident.model import IncidentRun
from tidegate.reports.undo import OUTCOMES, request_words, worst_first
from tidegate.runs.state import Run


def receipts_view(run: Run) -> list[dict[str, Any]]:
    """List what became of each undo request, the worst first."""
    if not isinstance(run, IncidentRun):
        return []
    return [
        each.model_dump()
        | {
            "target": short_name(each.target_urn),
            "request": request_words(run.response, each),
            "outcome": OUTCOMES[each.status],
        }
        for each in worst_first(run.response)
    ]
