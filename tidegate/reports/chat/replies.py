"""What only the person who clicked is told."""

from tidegate.core.urns import short_name
from tidegate.core.wording import listed
from tidegate.runs.messages import Action, JudgedMessage
from tidegate.runs.state import Run

NO_SUCH_RUN = "That did not count: the run is no longer known."
OUTDATED = "That did not count: the plan has changed. Read the updated message, and answer that."
NOT_PASSED_ON = (
    "That may not have reached the run, because a service did not answer. Click again in a "
    "moment; it cannot count twice."
)


def to_stranger(slack_user: str) -> str:
    return (
        "That did not count: no DataHub user is known to be you. Ask whoever runs tidegate to "
        f"add {slack_user} under [identities.slack]."
    )


def to_click(run: Run, action: Action, verdict: JudgedMessage | None) -> str:
    answer = "approval" if action == "approve" else "rejection"
    if verdict is None and run.state.is_end:
        return f"That did not count: the run has already ended {run.state}."
    if verdict is None:
        return (
            f"Your {answer} is queued, and will be judged as soon as a worker takes it up. The "
            "message will change if it counts; clicking again then tells you the verdict."
        )
    if verdict.refusal:
        return f"That did not count. {verdict.refusal}"
    counted = f"Your {answer} counted, as {short_name(verdict.message.principal)}."
    if action == "approve" and run.still_needed:
        return f"{counted} The plan still needs {listed(run.still_needed)}."
    return counted
