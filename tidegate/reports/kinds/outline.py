"""What the outline of a large run, of any kind, says about itself."""

from typing import Any

from tidegate.core.prose import Prose, paragraph
from tidegate.reports.kinds.presenter import Rows, RunPresenter
from tidegate.runs.outline import LEFT_OUT, RunOutline


class OutlinePresenter(RunPresenter[RunOutline]):
    """Words an outline, and says what it lacks."""

    def heading(self) -> str:
        return self.run.title

    def subject(self) -> Prose:
        return (paragraph(self.run.title),)

    def rows(self) -> Rows:
        return [("About", [self.run.title]), ("Left out", [LEFT_OUT])]

    def status(self) -> dict[str, Any]:
        return {"left_out": LEFT_OUT}
