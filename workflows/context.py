"""What every step works with: the run's state, its audit chain, and calls to activities."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.exceptions import ActivityError

from activities.runs import Checkpoint, RunActivities
from tidegate.core.wording import clipped
from tidegate.runs import backoff
from tidegate.runs.audit import LAST_EVENT, AuditEntry, next_entry
from tidegate.runs.endings import EXPIRED
from tidegate.runs.repo_change import RepoChange
from tidegate.runs.state import Ending, Run, State
from workflows.profiles import CALL, CREATE, Profile, retry_pause
from workflows.trouble import Trouble, asked_pause, explain
from workflows.visibility import Display

A = TypeVar("A")
R = TypeVar("R")
Activity = Callable[[Any, A], Awaitable[R]]


class Stopped(Exception):
    """The run was rejected or cancelled, or has expired: go to its end."""


class GaveUp(Exception):
    """A service stayed unusable for so long that the run cannot even end properly."""


class RunContext:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.planned_for: Run | None = None
        """The state that the plan reflects."""
        self.carried_interval: timedelta | None = None
        """How far the polls had backed off when the run continued as new."""
        self.speaking_in: set[str] = set()
        """The chats that are being told something just now."""
        self._display = Display()
        self._unsaved: list[AuditEntry] = []
        self._troubles: list[Trouble] = []
        self._woken = False
        self._give_up_at: datetime | None = None

    def update(self, **fields: Any) -> None:
        self.run = self.run.replace(**fields)

    def update_proposal(self, repository: str, **fields: Any) -> RepoChange:
        proposal = self.run.proposal(repository).replace(**fields)
        self.run = self.run.with_proposal(proposal)
        return proposal

    def log(self, event: str, **facts: object) -> None:
        """Extend the audit chain, unless it has had its last entry."""
        if self._unsaved and self._unsaved[-1].event == LAST_EVENT:
            return
        entry = next_entry(self.run.chain, self.run.id, workflow.now(), event, facts)
        self._unsaved.append(entry)
        self.update(chain=entry.head, updated_at=workflow.now())

    def enter(self, state: State) -> None:
        if self.run.state != state:
            self.update(state=state)
            self.log(state.value)
        self.show()

    def show(self) -> None:
        self._display.show(self.run)

    async def save(self) -> None:
        """Copy the run and its new audit entries to the store."""
        if entries := tuple(self._unsaved):
            await self.call(RunActivities.save_run, Checkpoint(run=self.run, entries=entries))
            self._unsaved = [each for each in self._unsaved if each not in entries]

    @property
    def is_woken(self) -> bool:
        return self._woken

    @property
    def is_at_rest(self) -> bool:
        """Nothing is left to save or act on, and no post is in flight, unless its chat is down."""
        speaking = any(place not in self.run.chat_faults for place in self.speaking_in)
        return not (self._unsaved or self._woken or self.run.stop or speaking)

    def stop(self, why: Ending) -> None:
        if self.run.stop is None and self._give_up_at is None:
            self.update(stop=why)

    def check_stop(self) -> None:
        """Raise if the run must go to its end, or has spent too long in getting there."""
        if self._give_up_at is None:
            if workflow.now() >= self.run.expires_at:
                self.stop(EXPIRED)
            if self.run.stop:
                raise Stopped
        elif workflow.now() >= self._give_up_at:
            raise GaveUp(self.run.trouble)

    def begin_ending(self) -> None:
        """From here on nothing interrupts the run."""
        self._give_up_at = workflow.now() + self.run.policy.timing.give_up

    def wake(self) -> None:
        self._woken = True

    async def pause(self, longest: timedelta, why: str) -> bool:
        """Sleep. True if something woke the run early."""
        await self._wait(lambda: self._woken, longest, why)
        woken, self._woken = self._woken, False
        self.check_stop()
        return woken

    async def sleep(self, duration: timedelta, why: str) -> None:
        """Only the end of the run cuts it short."""
        await self._wait(lambda: False, duration, why)
        self.check_stop()

    async def ask(self, activity: Activity[Run, R], profile: Profile = CALL) -> R:
        """`call`, for the many activities that take the run itself."""
        return await self.call(activity, self.run, self.run.dataset.table, profile)

    async def call(
        self, activity: Activity[A, R], argument: A, about: str = "", profile: Profile = CALL
    ) -> R:
        """Run an activity. If it keeps failing, say why and keep trying until that is fixed."""
        try:
            return await self.attempt(activity, argument, about, profile)
        except ActivityError as error:
            failure = error
        timing = self.run.policy.timing
        with self.enduring() as trouble:
            while True:  # in rounds, so that the reason stays current
                await self.own_up(trouble, explain(failure))
                duration = self.next_look(trouble)
                pause = max(retry_pause(timing, duration), asked_pause(failure))
                await self.sleep(pause, "before retrying")
                trying = _start(activity, argument, about, profile.for_a_while(timing, duration))
                await self._wait(trying.done, timedelta.max, "until the fault is fixed")
                trying.cancel()
                try:
                    return await trying
                except ActivityError as error:
                    self.check_stop()
                    failure = error
                except asyncio.CancelledError:
                    self.check_stop()
                    raise

    async def attempt(
        self, activity: Activity[A, R], argument: A, about: str, profile: Profile
    ) -> R:
        return await _start(activity, argument, about, profile.at_first(self.run.policy.timing))

    @contextmanager
    def enduring(self) -> Iterator[Trouble]:
        """Whatever is owned up to within the block ends with it."""
        trouble = Trouble()
        self._troubles.append(trouble)
        try:
            yield trouble
        finally:
            self._troubles.remove(trouble)
            self._note_troubles()
        if trouble.why:
            self.log("resumed")
            self.show()

    async def own_up(self, trouble: Trouble, why: str) -> None:
        """Say why the run cannot go on, wherever people look."""
        is_new = trouble.why is None
        if why != trouble.why:
            trouble.why = why
            self._note_troubles()
            self.log("held_up", reason=why)
            self.show()
        if is_new:
            await self.try_to_save()

    def next_look(self, trouble: Trouble) -> timedelta:
        held_for = workflow.now() - trouble.since
        return backoff.next_look(held_for, self.run.policy.timing, len(self._troubles))

    def _note_troubles(self) -> None:
        why = next((each.why for each in self._troubles if each.why), None)
        if why != self.run.trouble:
            self.update(trouble=why)

    async def try_to_save(self) -> None:
        """Once, since the store may be the trouble. The next `save` repeats it."""
        checkpoint = Checkpoint(run=self.run, entries=tuple(self._unsaved))
        with suppress(ActivityError):
            await self.attempt(RunActivities.save_run, checkpoint, "", CREATE)

    async def _wait(self, condition: Callable[[], bool], longest: timedelta, why: str) -> None:
        """Wait no longer than until `check_stop` would raise."""
        ending = self._give_up_at
        timeout = min(longest, (ending or self.run.expires_at) - workflow.now())
        if timeout > timedelta(0):
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: condition() or (ending is None and self.run.stop is not None),
                    # Timers count whole milliseconds, and must not fire short of a deadline.
                    timeout=timeout + timedelta(milliseconds=1),
                    timeout_summary=why,
                )


def _start(
    activity: Activity[A, R], argument: A, about: str, options: workflow.ActivityConfig
) -> workflow.ActivityHandle[R]:
    options["summary"] = clipped(about, 100) or None
    return workflow.start_activity_method(activity, argument, **options)


async def together(steps: Iterable[Awaitable[R]]) -> list[R]:
    """Run steps side by side. All of them end before the first error is raised."""
    results = await asyncio.gather(*steps, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if not isinstance(result, BaseException)]
