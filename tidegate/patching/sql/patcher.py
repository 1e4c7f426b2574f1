"""The SQL patcher's interface."""

from collections.abc import Callable, Iterator, Mapping

from tidegate.model.patches import PatchRequest
from tidegate.patching.sql.outcome import Candidate, Problem, SqlOutcome


class SqlPatcher:
    def __init__(
        self,
        request: PatchRequest,
        lookup: Callable[[str], Mapping[str, str] | None] | None = None,
    ) -> None:
        self._request = request
        self._lookup = lookup

    def patch(self, text: str) -> SqlOutcome:
        raise NotImplementedError

    def candidates(self, text: str) -> Iterator[Candidate]:
        raise NotImplementedError

    def prove(self, original: str, patched: str) -> Problem | None:
        raise NotImplementedError

    def is_target(self, dotted_name: str) -> bool:
        raise NotImplementedError

    def output_columns(self, text: str) -> tuple[str, ...] | None:
        raise NotImplementedError
