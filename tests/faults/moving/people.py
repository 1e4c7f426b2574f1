"""What a story's people do: only what a user would, and only through the public surface."""

import asyncio
import time
import uuid
from asyncio import to_thread
from dataclasses import dataclass, field

from tests.faults.moving import script, truth
from tests.faults.moving.table import flag_for
from tests.faults.play import Stuck
from tests.faults.workers import run_command
from tidegate.reports.status import headline, status_of
from tidegate.runs.messages import Message
from tidegate.runs.state import State

_MOST_COMMANDS = 20
_SECOND_LOOK_SECONDS = 3


@dataclass
class Watch:
    """What people remember of a run that they follow."""

    run_id: str
    since: int
    """The oldest of the world's snapshots that the run's last look may have seen."""
    repositories: list
    """Those that were configured when it was started or retried."""
    was_resolved: bool = False
    run: object = None
    events: tuple = ()
    woken_for: int = 0
    said: tuple = ()
    said_at: float = field(default_factory=time.monotonic)
    done: set = field(default_factory=set)
    """What people have tried since the run last said something new."""
    is_cancelled: bool = False

    @property
    def trouble(self):
        return status_of(self.run)["trouble"]

    def first_time(self, action):
        is_first = action not in self.done
        self.done.add(action)
        return is_first


class People:
    def __init__(self, play):
        self.play, self.world = play, play.world
        self.watches, self.ended = [], []
        self.answered = None
        """The snapshot since which nothing is broken, as the last answer said."""
        chance = play.script.chance("people")
        self._style = chance.choice(["merge", "squash", "rebase"])
        self._approves_first = chance.random() < 0.7
        self._commands = 0

    async def run(self, *arguments):
        """Runs a command, and follows the run that it names. None if it printed no result."""
        self._commands += 1
        if self._commands > _MOST_COMMANDS:
            raise Stuck(f"{_MOST_COMMANDS} commands did not bring the story to an end")
        world, play = self.world, self.play
        since, repositories = len(world.history) - 1, list(world.configured)
        config, seconds = world.company.folder / "people.toml", 2 * play.patience
        done = await to_thread(run_command, config, *arguments, "--json", seconds=seconds)
        if "Traceback" in done.stderr or done.code < 0:
            raise Stuck(f"`{' '.join(arguments)}` crashed or hung: {done.stderr[-600:]}")
        answer = done.json if done.stdout else {"error": done.stderr.strip().rpartition("\n")[2]}
        told = answer.get("error") or answer.get("run_id") or answer.get("summary")
        play.note(f"`tidegate {' '.join(arguments)}`: {told}")
        if "error" in answer:
            return None
        run = answer.get("run_id") and await play.client.get(answer["run_id"])
        if run and run.id not in (each.run_id for each in (*self.watches, *self.ended)):
            self.follow(run, since, repositories)
        elif arguments[0] == "drift" and not self.watches:
            await self._take_answer(run, since)
        return answer

    def follow(self, run, since, repositories):
        resolved = any(e.was_resolved and e.run.key == run.key for e in self.ended)
        self.watches.append(Watch(run.id, since, repositories, resolved, run, woken_for=since))
        self.answered = None

    async def drift(self, *flags):
        """Flags that are refused, as after a revert, are left out the next time."""
        stated = flags or self.world.known_flags
        if not await self.run("drift", self.world.company.table, *stated) and not flags:
            await self._mend()

    async def retry(self, watch):
        repositories = list(self.world.configured)
        answer = await self.run("retry", watch.run_id)
        if answer and await self.play.is_waiting(watch):
            watch.repositories = repositories
        watch.said_at = time.monotonic()

    async def cancel(self, watch):
        watch.is_cancelled, watch.said_at = True, time.monotonic()
        await self.run("cancel", watch.run_id)

    async def attend(self, watch):
        """Does the next thing that the run asks for, if there is one."""
        play = self.play
        async with play.standstill:
            is_closed, at_rest = await play.look(watch)
            if is_closed:
                return await self._see_the_end(watch)
            if at_rest and not watch.is_cancelled and await self._take_turn(watch):
                watch.said_at = time.monotonic()
                return None
        if not watch.is_cancelled and (at_rest or watch.trouble):
            return await self._follow_remedy(watch)
        if time.monotonic() - watch.said_at > 4 * play.patience:
            how = "was cancelled, and " * watch.is_cancelled
            raise Stuck(f"{watch.run_id} {how}stays {watch.run.state}: {headline(watch.run)}")
        return None

    async def _take_turn(self, watch):
        """The run waits, and none of its requests gets through until this returns."""
        play, run = self.play, watch.run
        is_current = watch.woken_for == len(self.world.history) - 1
        acted = not is_current or (
            await play.move(script.WAITING, most=1)
            or self._answer_doubts(watch)
            or (self._approves_first and await self._approve(watch))
            or await self._merge(watch)
            or await self._remove_what_lost_its_column(run)
            or await self._approve(watch)
        )
        now = len(self.world.history) - 1
        if not watch.trouble:
            watch.since = now
        if watch.woken_for != now:
            watch.woken_for = now
            await play.client.signal(run.id, "wake")
        return acted

    def _answer_doubts(self, watch):
        run = watch.run
        if not run.ambiguities or not watch.first_time("flags"):
            return False
        names = dict.fromkeys(each.column for each in (*run.ambiguities, *run.changes))
        flags = [word for name in names for word in flag_for(name, self.world.schema)]
        self.world.wishes.append(("drift", *flags))
        return True

    async def _approve(self, watch):
        run = watch.run
        if not run.awaits_approval or not watch.first_time("approve"):
            return False
        self.play.note("people approve")
        message = Message(id=uuid.uuid4().hex, principal="dev", plan_digest=run.plan.digest)
        await self.play.client.signal(run.id, "approve", message)
        return True

    async def _merge(self, watch):
        for offer, pull in watch.run.pull_requests:
            repository = self.world.repository_called(offer.repository)
            if pull.state != "open" or repository not in self.world.in_use:
                continue
            if not watch.first_time(("merge", repository, watch.woken_for)):
                continue
            merged = await to_thread(repository.files_after_merging, offer.branch)
            if merged is None or merged == repository.files:
                continue
            needless = self.world.oracle.needless_edits
            faults = await to_thread(needless, self.world.schema, repository.files, merged)
            # One that is held up cannot keep its pull request current, and says so.
            if faults and not watch.trouble:
                if watch.first_time(("second look", repository)):
                    return await self._allow_a_second_look(watch, repository)
                for path, how in sorted(faults.items()):
                    self.play.complain(f"the pull request in {repository.label} {how} {path}")
            return await self._press_merge(repository, offer.branch, pull.number)
        return False

    async def _allow_a_second_look(self, watch, repository):
        """A run closes a needless pull request only after `timing.settle`."""
        await asyncio.sleep(_SECOND_LOOK_SECONDS)
        watch.done.remove(("merge", repository, watch.woken_for))
        return await self.play.client.signal(watch.run_id, "wake")

    async def _press_merge(self, repository, branch, number):
        play = self.play
        if await play.move(script.BEFORE_MERGE) and (
            repository.is_deleted or not await to_thread(repository.files_after_merging, branch)
        ):
            return True
        if not await to_thread(repository.merge, number, self._style):
            play.note(f"Gitea does not merge {repository.label}#{number}")
            return False
        play.note(f"people merge {repository.label}#{number} ({self._style})")
        self.world.remember()
        play.count_requests_from(script.MERGE)
        await play.move(script.AFTER_MERGE)
        return True

    async def _remove_what_lost_its_column(self, run):
        """The only work that people do for a run, and only for the files that it names."""
        world = self.world
        if run.chosen and run.is_unanalyzed:
            return False  # the findings are from before the choice
        places = " ".join(each.place for each in run.plan.first_findings) if run.plan else ""
        for repository in world.in_use:
            readers = [each for each in map(world.oracle.readers.get, repository.files) if each]
            lost = [each for each in readers if not each.fits(world.schema)]
            if paths := [each.path for each in lost if _root(each).path in places]:
                await to_thread(repository.commit, dict.fromkeys(paths))
                self.play.note(f"people remove {', '.join(paths)}")
                world.remember()
                return True
        return False

    async def _follow_remedy(self, watch):
        """The run can get no further, and nothing that it offers is left to do."""
        play, said = self.play, headline(watch.run)
        said += "".join(f" {each}" for each in getattr(watch.run.plan, "first_findings", ()))
        waited = time.monotonic() - watch.said_at
        if waited < _SECOND_LOOK_SECONDS:
            return
        if await self._mend():
            watch.said_at = time.monotonic()
        elif "tidegate retry" in said and watch.first_time("retry"):
            await self.retry(watch)
        elif watch.first_time("wake"):
            await play.client.signal(watch.run_id, "wake")
        elif waited > play.patience:
            play.complain(f"people did all that {watch.run_id} asked, and it still says: {said}")
            await self.cancel(watch)

    async def _mend(self):
        async with self.play.standstill:
            if done := await to_thread(self.world.mend):
                self.play.note(f"people {', and '.join(done)}")
                self.world.remember()
        return done

    async def _see_the_end(self, watch):
        run, world = watch.run, self.world
        self.watches.remove(watch)
        self.ended.append(watch)
        self.play.note(f"{run.id} ends {run.state}: {run.ending.reason}")
        resolved = await to_thread(truth.is_resolved, world.company, run.key.incident_urn)
        if run.ending.repaired or (resolved and not watch.was_resolved):
            answerable = [each for each in watch.repositories if each in world.configured]
            await self._check(f"{run.id} says repaired", watch.since, answerable)
        watch.was_resolved = resolved
        if run.state == State.FAILED:
            self.play.complain(f"{run.id} failed: {run.ending.reason}")
        covers_all = set(world.in_use) <= set(watch.repositories)
        self.answered = watch.since if run.ending.repaired and covers_all else None
        if run.state == State.BLOCKED:
            watch.done.clear()
            self._answer_doubts(watch)

    async def _take_answer(self, run, since):
        """`drift` has started nothing: it sees no change, or names a run that has ended."""
        if run and not run.state.is_end:
            return
        if run and not run.ending.repaired:
            if not await self._mend():
                raise Stuck(f"`drift` only names {run.id}, which ended unrepaired")
            return
        await self._check("`drift` has nothing to do", since, self.world.in_use)
        self.answered = since

    async def _check(self, claim, since, repositories):
        world = self.world
        faults = truth.claim_of_repair(world.oracle, world.history[since:], repositories)
        if wrong := await to_thread(list, faults):
            self.play.complain(f"{claim}, but {len(wrong)} wrong, such as {wrong[0]}")


def _root(reader):
    return _root(reader.upstream) if reader.upstream else reader
