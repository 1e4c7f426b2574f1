"""Spares a change that is appraised at every poll from reading all its code and data each time."""

from datetime import datetime, timedelta

from tidegate.change.rules import is_only_watching
from tidegate.change.service import AnalysisCache
from tidegate.runs.state import Run

# What `prepare` fetches, and the warehouse's rows, can change under the same commit.
_KEPT_FOR = timedelta(hours=6)
_MOST_RUNS = 50


class AnalysisCaches:
    """In one worker's memory, so that no other version or configuration can have made it."""

    def __init__(self) -> None:
        self._by_run: dict[tuple[str, datetime], tuple[datetime, AnalysisCache]] = {}

    def of(self, run: Run, now: datetime) -> AnalysisCache:
        """Empty for a run that is about to act on the appraisal."""
        key = (run.id, run.started_at)
        kept = self._by_run.pop(key, None)
        if not is_only_watching(run):
            return AnalysisCache()
        if kept is None or now - kept[0] > _KEPT_FOR:
            kept = (now, AnalysisCache())
        if len(self._by_run) >= _MOST_RUNS:
            del self._by_run[next(iter(self._by_run))]
        self._by_run[key] = kept
        return kept[1]
