"""How a run looks from outside: its memo, search attributes and live details."""

from temporalio import workflow
from temporalio.common import RawValue, SearchAttributeKey

from tidegate.core.markdown import to_markdown
from tidegate.reports.status import live_details
from tidegate.runs.outline import WHOLE_KEY, RunOutline, memo_of
from tidegate.runs.sizes import FOR_SHOWING
from tidegate.runs.state import MEMO_KEY, Run

KIND = SearchAttributeKey.for_keyword("TidegateKind")
STATE = SearchAttributeKey.for_keyword("TidegateState")
TABLE = SearchAttributeKey.for_keyword("TidegateTable")
SEARCH_ATTRIBUTES = (KIND, STATE, TABLE)
_LONGEST_KEYWORD = 255
_LONGEST_DETAILS = 50_000
"""In characters, of up to four bytes each."""


class Display:
    """Keeps what Temporal shows of a run (memo, search attributes, details) in step with it."""

    def __init__(self) -> None:
        self._shown: Run | None = None
        self._indexed: tuple[str, ...] = ()

    def show(self, run: Run) -> None:
        """Update whatever differs from what was last shown."""
        if run == self._shown:
            return
        self._shown = run
        # The server keeps the memo, so `show` and `runs` need no worker.
        workflow.upsert_memo(_memo(run))
        workflow.set_current_details(_details(run))
        values = (run.key.kind, run.state.value, run.dataset.table[-_LONGEST_KEYWORD:])
        if run.policy.search_attributes and values != self._indexed:
            self._indexed = values
            workflow.upsert_search_attributes(
                [key.value_set(value) for key, value in zip(SEARCH_ATTRIBUTES, values, strict=True)]
            )


def _details(run: Run) -> str:
    """Of a large run only the outline, since wording all of it would hold up the workflow task."""
    shown = RunOutline.of(run) if len(run.model_dump_json()) > _LONGEST_DETAILS else run
    return to_markdown(live_details(shown), limit=_LONGEST_DETAILS)


def _memo(run: Run) -> dict[str, object]:
    """The run, or else its outline and the whole, which the converter takes to the store.

    A start's memo never points to the store: a replay decodes that memo, but none of these.
    """
    memo: dict[str, object] = {**memo_of(run)}
    if isinstance(memo[MEMO_KEY], RunOutline):
        whole = workflow.payload_converter().to_payload(run)
        whole.metadata[FOR_SHOWING] = b"true"
        memo[WHOLE_KEY] = RawValue(whole)
    return memo
