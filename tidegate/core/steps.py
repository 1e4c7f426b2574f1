"""What a person must do, apart from approving and merging, for a run to go on."""

from collections.abc import Iterable

from tidegate.core.prose import Listing, Prose, paragraph
from tidegate.core.value import Value


class ManualStep(Value):
    """One thing for a person to do, with the command or the SQL that does it, if there is any."""

    text: str
    command: str = ""


def steps_prose(steps: Iterable[ManualStep]) -> Prose:
    """Write the steps in their order, each with its command."""
    return tuple(
        block
        for number, step in enumerate(steps, 1)
        for block in (paragraph(f"Step {number}: {step.text}"), Listing(step.command))
        if block != Listing("")
    )


def steps_lines(steps: Iterable[ManualStep]) -> list[str]:
    """Write the steps as lines of plain text."""
    return [
        line
        for number, step in enumerate(steps, 1)
        for line in (f"{number}. {step.text}", *step.command.splitlines())
    ]
