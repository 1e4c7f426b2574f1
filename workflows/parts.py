"""Keeps a fault in one part of a run, such as a repository or Jira, from holding up the rest."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from temporalio import workflow

from tidegate.runs.faults import PartFault, briefly
from tidegate.runs.state import Run
from workflows.errors import Abandoned
from workflows.state import WorkflowState

_current: ContextVar[str | None] = ContextVar("part", default=None)


class Parts:
    """Runs the tasks of a run's parts, and keeps `Run.faults` and `Run.untidied`."""

    def __init__(self, state: WorkflowState[Run]) -> None:
        self._state = state

    @property
    def current(self) -> str | None:
        """The part that the calling task works in, if any."""
        return _current.get()

    async def run(self, part: str, task: str, step: Callable[[], Awaitable[object]]) -> bool:
        """Do a task in a repository or in Jira. Returns False if that part is unusable just now.

        A passing fault is retried. One that lasts is noted in `run.faults`, and stays there
        until the same task succeeds. Once the run is ending, it is noted in `run.untidied` too.
        """
        if paused := self._longest_pause(part):
            self._note_fault(part, task, Abandoned(paused.why))
            return False
        try:
            with _working_in(part):
                await step()
        except Abandoned as error:
            self._note_fault(part, task, error)
            return False
        self.clear_faults(part, task)
        return True

    @contextmanager
    def unless_cancelled(self, part: str, task: str) -> Iterator[None]:
        """Insist on a task of the run's end, unless the run is cancelled or its data is lost."""
        try:
            yield
        except Abandoned as error:
            self._note_fault(part, task, error)

    def clear_faults(self, part: str, task: str | None = None) -> None:
        """Forget the fault of a task, or all in a part: it is mended, or no longer matters."""
        state, run = self._state, self._state.run
        if run.fault_in(part, task):
            state.update(
                faults=_without(run.faults, part, task), untidied=_without(run.untidied, part, task)
            )
            state.log("resumed", part=part, task=task)
            state.show()

    def leave_untidied(self, fault: PartFault) -> None:
        """Record a task that the run leaves undone for good."""
        self._state.update(untidied=(*self._state.run.untidied, fault))
        self._state.log("left_untidied", part=fault.part, task=fault.task, reason=fault.why)

    def _longest_pause(self, part: str) -> PartFault | None:
        """The fault for which the part must be left alone the longest, if that is not over."""
        now, faults = workflow.now(), self._state.run.faults
        paused = (each for each in faults if each.part == part and (each.not_before or now) > now)
        return max(paused, key=lambda each: each.not_before or now, default=None)

    def _note_fault(self, part: str, task: str, error: Abandoned) -> None:
        state, now = self._state, workflow.now()
        known = state.run.fault_in(part, task)
        fault = PartFault(
            part=part,
            task=task,
            why=briefly(str(error)),
            since=known.since if known else error.since or now,
            not_before=now + error.pause if error.pause else known and known.not_before,
        )
        faults = tuple(fault if each is known else each for each in state.run.faults)
        state.update(faults=faults if known else (*faults, fault))
        if state.is_ending and not any(each.is_about(part, task) for each in state.run.untidied):
            self.leave_untidied(fault)
        elif not known:
            state.log("held_up", part=part, task=task, reason=fault.why)
        state.show()


def _without(faults: tuple[PartFault, ...], part: str, task: str | None) -> tuple[PartFault, ...]:
    return tuple(each for each in faults if not each.is_about(part, task or each.task))


@contextmanager
def _working_in(part: str) -> Iterator[None]:
    """Count the calls made within the block, and in tasks that it starts, as that part's."""
    token = _current.set(part)
    try:
        yield
    finally:
        # A workflow that a worker has dropped is closed later, in another context.
        with suppress(ValueError):
            _current.reset(token)
