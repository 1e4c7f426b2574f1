"""A drift run's state, and what it waits for."""

from tidegate.runs import endings
from tidegate.runs.state import Run


class DriftRun(Run):
    """A run that repairs the readers of columns which have already changed."""

    def _awaited(self) -> list[str]:
        if endings.all_declined(self):
            return []
        return [*self._awaited_approval(), *endings.merges_and_findings(self)]

    def _awaited_approval(self) -> list[str]:
        offered = any(each.is_open or each.is_merged for each in self.proposals)
        return ["approval"] if offered and self.approval is None else []
