"""The one view of a run: what happened, what is true now, and who must do what next."""

from typing import Literal

from tidegate.core.value import Value

StepAction = Literal[
    "approve",
    "merge",
    "waive",
    "override",
    "retry",
    "cancel",
    "evidence",
    "attest",
    "unlock",
    "replay",
    "choose",
    "receipt",
    "deploy",
    "fix",
    "wait",
]


class NextStep(Value):
    """One thing that somebody must or may do, with every way to do it."""

    who: str
    """People by name where they are known, or else their role."""
    what: str
    """In whole sentences that name no command and no flag."""
    action: StepAction
    arguments: dict[str, str] = {}
    """What the action is about, under the names of the command's arguments."""
    command: str = ""
    """The command line, or the SQL, that does it. Words in capitals are to be filled in."""
    link: str | None = None
    """Where it is done or seen, outside tidegate."""
    optional: bool = False
    """It is another way on, and the run does not wait for it."""


class RunSummary(Value):
    """What the page, `show`, pull requests, tickets and chat all say of a run."""

    happened: str
    now: str
    next: tuple[NextStep, ...] = ()
    """In the order in which to do them. Empty if nobody has anything to do."""

    def repeats(self, label: str) -> bool:
        """Whether the next steps already say all that a presenter's row of this name does."""
        return label == "Steps" and any(each.action == "deploy" for each in self.next)
