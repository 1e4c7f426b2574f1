"""What a run has said in chat, and what a button says back."""

from typing import Literal

from tidegate.core.value import Value


class SlackMessage(Value):
    channel: str
    ts: str


class ChatState(Value):
    """Kept beside the run, not in it: nothing that a run decides depends on chat."""

    message: SlackMessage | None = None
    in_doubt: bool = False
    """A post had an unknown outcome, so a second message may yet turn up."""
    reminders_in_thread: int = 0
    cards: int = 0
    plan_on_card: str | None = None
    trouble_on_card: str | None = None
    reminders_on_card: int = 0


class ButtonValue(Value):
    """A button's value. It binds a click to the plan that the message showed."""

    format_version: Literal[1] = 1
    run_id: str
    plan_digest: str
