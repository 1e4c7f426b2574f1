"""Which faults go into which run. The same seed and the same writes give the same plan."""

import json
import random
from typing import NamedTuple

KILL_BEFORE = "SIGKILL before"
KILL_AFTER = "SIGKILL after"
REPLY_LOST = "reply lost"
DELAYED = "delayed past its retry"
WRITE_FAULTS = (KILL_BEFORE, KILL_AFTER, REPLY_LOST, DELAYED, "429", "500", "503")


class Write(NamedTuple):
    step: str
    name: str

    @property
    def service(self):
        return self.name.partition(" ")[0]

    def __str__(self):
        return f"{self.name} (in {self.step})"


class Fault(NamedTuple):
    write: Write
    kind: str
    lands: bool = False
    """A 500 or 503 comes after the write has landed."""


class Trial(NamedTuple):
    """One run. With neither faults nor a hazard it is its story's reference."""

    story: str
    faults: tuple[Fault, ...] = ()
    hazard: str = ""
    detail: str = ""
    """The hazard's argument."""
    without_cas: bool = False
    """The proxy strips the precondition from every write to DataHub."""

    def to_json(self):
        return json.dumps(self)

    @classmethod
    def from_json(cls, text):
        story, faults, *rest = json.loads(text)
        return cls(story, tuple(Fault(Write(*write), *how) for write, *how in faults), *rest)


def writes_to_fault(stories, references):
    """By story. A write that an earlier story of the kind makes at the same step is left to it."""
    seen, chosen = set(), {}
    for story in stories:
        given = {fault.write for fault in story.given}
        chosen[story.name] = [
            write
            for write in sorted(references[story.name].writes)
            if (story.kind, write) not in seen
            and write not in given
            and write.step not in story.unfaulted
        ]
        seen |= {(story.kind, write) for write in chosen[story.name]}
    return chosen


def matrix(story, writes, runs, seed):
    """Each fault at each write exactly once, spread evenly over about `runs` trials."""
    chance = random.Random(f"{seed} {story}")
    trials = [[] for _ in range(max(runs, len(WRITE_FAULTS)))]
    for write in writes:
        chance.shuffle(trials)
        trials.sort(key=len)
        for faults, kind in zip(trials, WRITE_FAULTS, strict=False):
            faults.append(Fault(write, kind, kind in ("500", "503") and chance.random() < 0.5))
    return [Trial(story, tuple(faults)) for faults in trials if faults]
