"""What each kind of run says about itself. The reports supply all that the kinds share."""

from typing import Any

from tidegate.drift.burst import BurstRun
from tidegate.reports.kinds.burst import BurstPresenter
from tidegate.reports.kinds.change import ChangePresenter
from tidegate.reports.kinds.direct import DirectPresenter
from tidegate.reports.kinds.drift import DriftPresenter
from tidegate.reports.kinds.finops import FinOpsPresenter
from tidegate.reports.kinds.incident import IncidentPresenter
from tidegate.reports.kinds.outline import OutlinePresenter
from tidegate.reports.kinds.presenter import RunPresenter
from tidegate.runs.keys import Kind
from tidegate.runs.outline import RunOutline
from tidegate.runs.state import Run

_PRESENTERS: dict[Kind, type[RunPresenter[Any]]] = {
    "drift": DriftPresenter,
    "change": ChangePresenter,
    "finops": FinOpsPresenter,
    "incident": IncidentPresenter,
}


def presenter_of(run: Run) -> RunPresenter[Run]:
    """Make the presenter for the run's kind."""
    presenter: type[RunPresenter[Any]] = _PRESENTERS[run.key.kind]
    if isinstance(run, RunOutline):
        presenter = OutlinePresenter
    elif isinstance(run, BurstRun):
        presenter = BurstPresenter
    elif run.is_direct:
        presenter = DirectPresenter
    return presenter(run)
