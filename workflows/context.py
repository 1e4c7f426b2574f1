"""What every step works with: the run's state, its audit chain, and calls to activities."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, Generic, TypeVar, Unpack

from temporalio import workflow
from temporalio.exceptions import ActivityError

from activities.runs import Checkpoint, RunActivities
from activities.runtime import DATA_LOST, IMPOSSIBLE
from tidegate.core.wording import clipped
from tidegate.runs.audit import LAST_EVENT, AuditEntry, next_entry
from tidegate.runs.endings import CANCELLED, EXPIRED
from tidegate.runs.faults import PartFault, briefly
from tidegate.runs.state import Ending, Run, State
from workflows import retries
from workflows.fields import SharedFields
from workflows.patience import Abandoned, Patience, part_in_hand, working_on
from workflows.retries import CALL, CREATE, Profile, Trouble, asked_pause, explain, retry_pause
from workflows.visibility import Display

A = TypeVar("A")
R = TypeVar("R")
RunT_co = TypeVar("RunT_co", bound=Run, covariant=True)
Activity = Callable[[Any, A], Awaitable[R]]


class Stopped(Exception):
    """The run was rejected or cancelled, or has expired: go to its end."""


class StartOver(Exception):
    """The run is to be retried, or the store has lost its data: plan afresh, and go on."""


class GaveUp(Exception):
    """A service stayed unusable for so long that the run cannot even end properly."""


class RunContext(Generic[RunT_co]):
    """One run's state, and the ways to change it, wait, and call activities.

    Steps run side by side, so read `run` again after every `await`.
    """

    def __init__(self, run: RunT_co) -> None:
        self.run = run
        self.planned_for: tuple[object, ...] | None = None
        """The `plan_inputs` that the plan reflects."""
        self.carried_interval: timedelta | None = None
        """How far the polls had backed off when the run continued as new."""
        self.posting_in: set[str] = set()
        """The chats that are being told something just now."""
        self.is_woken = False
        """Something has asked for a poll since the last pause."""
        self.is_retry_asked = False
        self.has_lost_data = False
        self.needs_new_history = False
        """The policy has changed, and some of it is only read when a workflow starts."""
        self.patience = Patience()
        self._display = Display()
        self._unsaved: list[AuditEntry] = []
        self._troubles: list[Trouble] = []
        self._give_up_at: datetime | None = None

    def update(self, **fields: Unpack[SharedFields]) -> None:
        self.run = self.run.replace(**fields)

    def log(self, event: str, **facts: object) -> None:
        """Extend the audit chain, unless it has had its last entry."""
        if self._unsaved and self._unsaved[-1].event == LAST_EVENT:
            return
        entry = next_entry(self.run.chain, self.run.id, workflow.now(), event, facts)
        self._unsaved.append(entry)
        self.update(chain=entry.head, updated_at=workflow.now())

    def enter(self, state: State) -> None:
        """Move to a state, note that in the audit chain, and show it."""
        if self.run.state != state:
            self.update(state=state)
            self.log(state.value)
        self.show()

    def show(self) -> None:
        """Publish the state in the memo, the search attributes and the live details."""
        self._display.show(self.run)

    async def save(self) -> None:
        """Copy the run and its new audit entries to the store."""
        if entries := tuple(self._unsaved):
            await self.call(RunActivities.save_run, Checkpoint(run=self.run, entries=entries))
            saved = {each.digest for each in entries}
            self._unsaved = [each for each in self._unsaved if each.digest not in saved]

    @property
    def is_at_rest(self) -> bool:
        """Whether nothing is left to save or act on, and no post to a working chat is under way."""
        posting = any(place not in self.run.chat_faults for place in self.posting_in)
        return not (self._unsaved or self.is_woken or self.run.stop or posting)

    def stop(self, why: Ending) -> None:
        """Tell the run to go to its end. Only the first reason counts."""
        if self.run.stop is None and self._give_up_at is None:
            self.update(stop=why)

    def cancel(self) -> None:
        """Tell the run to end within minutes, even if it is already on its way there."""
        self.stop(CANCELLED)
        self.patience.cancel(ending=self.is_ending)

    @property
    def is_ending(self) -> bool:
        """Whether the run has left its process, and is tidying up or recording."""
        return self._give_up_at is not None

    def check_stop(self) -> None:
        """Raise if the run must go to its end, or has spent too long in getting there."""
        if self._give_up_at is None:
            if workflow.now() >= self.run.expires_at:
                self.stop(EXPIRED)
            if self.run.stop:
                raise Stopped
        elif workflow.now() >= self._give_up_at:
            raise GaveUp(self.run.trouble)

    def check_start_over(self) -> None:
        """Raise if the run must plan afresh. Call it only between two whole steps."""
        if self.is_retry_asked or self.has_lost_data:
            raise StartOver

    def begin_ending(self) -> None:
        """Start the time limit for tidying up. From here on nothing else interrupts the run."""
        self._give_up_at = workflow.now() + self.run.policy.timing.give_up

    def wake(self) -> None:
        """Cut the present or the next pause short."""
        self.is_woken = True

    async def pause(self, longest: timedelta, why: str) -> bool:
        """Sleep until the run is woken, or for `longest`. Returns whether it was woken."""
        await self._wait(lambda: self.is_woken, longest, why)
        woken, self.is_woken = self.is_woken, False
        self.check_stop()
        return woken

    async def sleep(self, duration: timedelta, why: str) -> None:
        """Sleep for the whole duration, unless the run must go to its end."""
        await self._wait(lambda: False, duration, why)
        self.check_stop()

    async def call(
        self, activity: Activity[A, R], argument: A, profile: Profile = CALL, about: str = ""
    ) -> R:
        """Run an activity. If it keeps failing, say why and keep trying until that is fixed.

        Raises `Abandoned` if the fault lasts, within `in_part` or once the run is cancelled.
        `about` is its summary in Temporal's web UI, by default the table's name.
        """
        try:
            return await self.attempt(activity, argument, profile, about)
        except ActivityError as error:
            failure = error
        timing = self.run.policy.timing
        with self.held_up() as trouble:
            while True:  # in rounds, so that the reason stays current
                self._end_if_impossible(failure)
                self.abandon_if_due(trouble, failure)
                await self.report_trouble(trouble, explain(failure))
                duration = self.retry_interval(trouble)
                pause = max(retry_pause(timing, duration), asked_pause(failure))
                await self.sleep(pause, "before retrying")
                if self.patience.is_hurried and asked_pause(failure):
                    self.abandon_if_due(trouble, failure)
                trying = self._start(
                    activity, argument, about, profile.for_a_while(timing, duration)
                )
                await self._wait(trying.done, timedelta.max, "until the fault is fixed")
                trying.cancel()
                try:
                    return await trying
                except ActivityError as error:
                    self.check_stop()
                    failure = failure if retries.was_interrupted(error) else error
                except asyncio.CancelledError:
                    self.check_stop()
                    raise

    async def attempt(
        self, activity: Activity[A, R], argument: A, profile: Profile = CALL, about: str = ""
    ) -> R:
        """Run an activity, and raise once the profile's attempts are spent."""
        if (part := part_in_hand()) and self.run.fault_in(part) and not self.is_ending:
            profile = replace(profile, attempts=1)  # the next poll is its retry
        running = self._start(activity, argument, about, profile.at_first(self.run.policy.timing))
        try:
            with self.patience.watching(running, profile.grace):
                return await running
        except ActivityError as error:
            if retries.was_interrupted(error):
                self.check_stop()
            raise

    async def in_part(self, part: str, task: str, step: Callable[[], Awaitable[object]]) -> bool:
        """Do a task in a repository or in Jira. Returns False if that part is unusable just now.

        A passing fault is ridden out. One that lasts is noted in `run.faults`, and stays there
        until the same task succeeds. Once the run is ending, it is noted in `run.untidied` too.
        """
        waits = (each.not_before for each in self.run.faults if each.part == part)
        if (until := max(filter(None, waits), default=None)) and workflow.now() < until:
            asked = next(e for e in self.run.faults if (e.part, e.not_before) == (part, until))
            self._note_fault(part, task, Abandoned(asked.why))
            return False
        try:
            with working_on(part):
                await step()
        except Abandoned as fault:
            self._note_fault(part, task, fault)
            return False
        self.clear_faults(part, task)
        return True

    @contextmanager
    def unless_cancelled(self, part: str, task: str) -> Iterator[None]:
        """Insist on a task of the run's end, unless the run is cancelled or its data is lost."""
        try:
            yield
        except Abandoned as fault:
            self._note_fault(part, task, fault)

    def clear_faults(self, part: str, task: str | None = None) -> None:
        """Forget the fault of a task, or all in a part: it is mended, or no longer matters."""
        kept = tuple(each for each in self.run.faults if not each.is_about(part, task or each.task))
        if kept != self.run.faults:
            untidied = (e for e in self.run.untidied if not e.is_about(part, task or e.task))
            self.update(faults=kept, untidied=tuple(untidied))
            self.log("resumed", part=part, task=task)
            self.show()

    def _end_if_impossible(self, failure: ActivityError) -> None:
        if retries.kind_of(failure) == IMPOSSIBLE:
            self.stop(Ending(state=State.BLOCKED, reason=explain(failure)))
            self.check_stop()
            raise Abandoned(explain(failure))  # the run is ending already

    def abandon_if_due(
        self, trouble: Trouble, failure: ActivityError, pause: timedelta = timedelta(0)
    ) -> None:
        """Raise if the run has borne with this fault for long enough, or no retry can help."""
        if retries.kind_of(failure) == DATA_LOST:
            self.has_lost_data = True
            self.wake()
            # Publishing is not taken up again from the top, so its other parts must go on.
            goes_on = self.is_ending or (part_in_hand() and self.run.published)
            raise Abandoned(explain(failure)) if goes_on else StartOver
        if self.patience.is_spent(self.run, failure, trouble.since, ending=self.is_ending):
            raise Abandoned(explain(failure), max(pause, asked_pause(failure)), trouble.since)

    def _note_fault(self, part: str, task: str, error: Abandoned) -> None:
        now, known = workflow.now(), self.run.fault_in(part, task)
        fault = PartFault(
            part=part,
            task=task,
            why=briefly(str(error)),
            since=known.since if known else error.since or now,
            not_before=now + error.pause if error.pause else known and known.not_before,
        )
        faults = tuple(fault if each is known else each for each in self.run.faults)
        self.update(faults=faults if known else (*faults, fault))
        if self.is_ending and not any(each.is_about(part, task) for each in self.run.untidied):
            self.update(untidied=(*self.run.untidied, fault))
            self.log("left_untidied", part=part, task=task, reason=fault.why)
        elif not known:
            self.log("held_up", part=part, task=task, reason=fault.why)
        self.show()

    @contextmanager
    def held_up(self) -> Iterator[Trouble]:
        """Track one fault. What is reported of it within the block is cleared when that ends."""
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

    async def report_trouble(self, trouble: Trouble, why: str) -> None:
        """Say why the run cannot go on, wherever people look."""
        is_new = trouble.why is None
        if why != trouble.why:
            trouble.why = why
            self._note_troubles()
            self.log("held_up", reason=why)
            self.show()
        if is_new:
            await self.try_to_save()

    def retry_interval(self, trouble: Trouble) -> timedelta:
        """How long to go on with one round of retries. It grows as the fault lasts."""
        held_for = workflow.now() - trouble.since
        return retries.retry_interval(held_for, self.run.policy.timing, len(self._troubles))

    def _note_troubles(self) -> None:
        why = next((each.why for each in self._troubles if each.why), None)
        if why != self.run.trouble:
            self.update(trouble=why)

    async def try_to_save(self) -> None:
        """Try once to save, since the store may be the trouble. The next `save` repeats it."""
        checkpoint = Checkpoint(run=self.run, entries=tuple(self._unsaved))
        with suppress(ActivityError):
            await self.attempt(RunActivities.save_run, checkpoint, CREATE)

    async def _wait(self, condition: Callable[[], bool], longest: timedelta, why: str) -> None:
        """Wait no longer than until `check_stop` would raise."""
        ending, was_hurried = self._give_up_at, self.patience.is_hurried
        timeout = min(longest, (ending or self.run.expires_at) - workflow.now())
        if timeout > timedelta(0):
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: (
                        condition()
                        or (ending is None and self.run.stop is not None)
                        or self.patience.is_hurried != was_hurried
                    ),
                    # Timers count whole milliseconds, and must not fire short of a deadline.
                    timeout=timeout + timedelta(milliseconds=1),
                    timeout_summary=why,
                )

    def _start(
        self, activity: Activity[A, R], argument: A, about: str, options: workflow.ActivityConfig
    ) -> workflow.ActivityHandle[R]:
        options["summary"] = clipped(about or self.run.dataset.table, 100)
        if self.patience.cancelled_at:
            options["schedule_to_close_timeout"] = retries.AFTER_CANCELLATION
        return workflow.start_activity_method(activity, argument, **options)


async def together(steps: Iterable[Awaitable[R]]) -> list[R]:
    """Run steps side by side. All of them end before the first error is raised."""
    results = await asyncio.gather(*steps, return_exceptions=True)
    for result in results:
        if isinstance(result, BaseException):
            raise result
    return [result for result in results if not isinstance(result, BaseException)]
