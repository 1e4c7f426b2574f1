"""Adds a run's relatives to its view, and takes out the forms that they have made useless."""

from typing import Any

from tidegate.reports.summary import RunSummary
from tidegate.reports.summary.relatives import related_runs, with_relatives
from tidegate.runs.relatives import Relatives
from tidegate.runs.state import Run

Json = dict[str, Any]

_START_AGAIN = ("override", "retry", "settle", "correct")


def among_relatives(view: Json, run: Run, relatives: Relatives) -> Json:
    """The view with links to the other runs, and with only such advice as can work."""
    summary = RunSummary(**{name: view[name] for name in RunSummary.model_fields})
    view = view | with_relatives(summary, run, relatives).model_dump()
    view["related"] = related_runs(relatives)
    if relatives.bar_new_attempt:
        view["summary"] = view["now"]
        if actions := view.get("actions"):
            forms = [each for each in actions["forms"] if each.action not in _START_AGAIN]
            view["actions"] = actions | {"forms": forms}
    return view
