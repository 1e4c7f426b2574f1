"""Where a hazard can reach into a play."""

import asyncio
from contextlib import suppress

from tidegate.runs.state import State

CHAT = ("slack", "teams")


class Hazard:
    """No trouble at all, and the hooks that the others override."""

    name = ""
    same_outcome = True
    """Whether the run must leave what its reference left."""
    hides_a_ticket = False

    def __init__(self, play):
        self.play, self.detail = play, play.trial.detail
        self.fired = False
        self.complaints = []
        self.entries = []
        """What other people added to DataHub meanwhile."""

    @classmethod
    def details(cls, reference, chance):
        """One for each trial of a story."""
        return [""]

    async def set_up(self):
        pass

    async def start(self, begin):
        return (await begin()).run_id

    async def signal(self, action, message):
        await self.play.handle.signal(action, message)

    async def wake(self):
        await self.play.handle.signal("wake")

    async def on_request(self, service, request):
        return request

    async def on_write(self, write, land):
        return await land()

    async def at_rest(self, step):
        pass

    def cuts_story_short(self):
        return False

    def later(self, coroutine):
        task = asyncio.create_task(coroutine)
        self.play.resources.callback(task.cancel)

    async def until_noticed(self):
        """Faults of chat, and of an incident's write-back, never count as the run's trouble."""
        with suppress(TimeoutError):
            async with asyncio.timeout(15):
                while not (await self.play.look())[0].trouble:
                    await asyncio.sleep(1)

    def outlast_the_write_back(self):
        """An incident gives up on DataHub after `timing.settle`."""
        self.play.company.timing["settle"] = "40s"


class Watching(Hazard):
    """For references: notes the states in which a run can be held, by holding a request."""

    def __init__(self, play):
        super().__init__(play)
        self.states = set()

    async def on_request(self, service, request):
        if service not in CHAT:
            await self.play.started.wait()
            await self.in_state((await self.play.look())[0].state)
        return request

    async def at_rest(self, step):
        await self.in_state(State.WAITING)

    async def in_state(self, state):
        self.states.add(state)


class AtOneWrite(Hazard):
    trials = 2

    @classmethod
    def details(cls, reference, chance):
        writes = sorted(str(each) for each in reference.writes if each.service not in CHAT)
        return chance.sample(writes, cls.trials)

    async def on_write(self, write, land):
        if str(write) != self.detail or self.fired:
            return await land()
        self.fired = True
        return await self.strike(land)
