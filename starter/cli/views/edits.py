"""A run's edits on a terminal."""

from starter.cli.output import note
from starter.cli.views.layout import print_diff, print_diff_text
from starter.client.edits import Edits
from tidegate.reports.branches import branch_warning


def print_pull_request(edits: Edits) -> None:
    """Print the diff, and beside it who has made it differ from what we offered."""
    note(f"\n{edits.heading}", style="bold")
    if edits.differing:
        note(branch_warning(edits.differing) or "", style="yellow")
    for commit in edits.commits:
        note(f"  {commit.id[:8]}  {commit.author}: {commit.subject}")
    for line in edits.notes:
        note(line, style="yellow")
    for file in edits.others:
        note(f"{file.path}: not proved", style="yellow")
        print_diff_text(file.diff)
    if edits.others and edits.ours:
        note("As tidegate offered them:", style="bold")
    print_diff(edits.ours)
