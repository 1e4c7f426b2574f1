"""A run's next steps on a terminal."""

from collections import Counter
from collections.abc import Sequence
from textwrap import indent

from starter.cli.output import say
from tidegate.core.wording import count
from tidegate.reports.summary import NextStep

_MOST_ALIKE = 3
_ONE_EACH = ("waive", "evidence", "attest", "choose", "receipt", "fix")
"""A run can have any number of these. No step of a deployment is ever left out."""


def print_steps(steps: Sequence[NextStep]) -> None:
    """Print who must do what, and how. Of many steps of one kind, only the first are printed."""
    if steps:
        say("\nNext", style="bold")
    seen: Counter[str] = Counter()
    left_out = 0
    for step in steps:
        seen[step.action] += 1
        if step.action in _ONE_EACH and seen[step.action] > _MOST_ALIKE:
            left_out += 1
            continue
        who = "" if step.action == "wait" else f"{step.who}{' (optional)' * step.optional}: "
        say(f"  - {who}{step.what}")
        if how := step.command or step.link:
            say(indent(how, " " * 6), style="cyan")
    if left_out:
        say(f"  - And {count(left_out, 'more step')}, which --json lists.", style="dim")
