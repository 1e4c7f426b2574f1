"""The table for the docs, and what went wrong."""

from collections import Counter

from tests.faults.moving.moves import COMMANDS, MOVES
from tests.faults.moving.script import MOMENTS


def explain(outcome):
    """A story as it was played, and how to play it again."""
    story = outcome.script
    return "\n  ".join(
        [
            f"{story}" + f" (logs in {outcome.folder})" * bool(outcome.violations),
            f"planned: {'; '.join(map(str, story.moves))}",
            *outcome.told,
            f'make stories ARGS="--seed {story.seed} --only {story.number}"',
        ]
    )


def table(outcomes):
    """How often each move was really played. The change that opens a story is not counted."""
    planned = Counter(each.move for outcome in outcomes for each in outcome.script.moves[1:])
    played = Counter((e.move, e.moment) for outcome in outcomes for e in outcome.played[1:])
    rows = [["Move", *map(str.capitalize, MOMENTS), "Played of planned", "Broken stories with it"]]
    rows.append(["---"] * len(rows[0]))
    for move in (*MOVES, *COMMANDS):
        counts = [played[move, moment] for moment in MOMENTS]
        met = [e for e in outcomes if any(each.move == move for each in e.played[1:])]
        broken = sum(bool(each.violations) for each in met)
        rows.append([move, *counts, f"{sum(counts)} of {planned[move]}", broken])
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def summary(outcomes):
    endings = Counter(state for each in outcomes for state in each.endings)
    ended = ", ".join(f"{number} {state}" for state, number in endings.most_common())
    return (
        f"{len(outcomes)} stories, {sum(len(each.played[1:]) for each in outcomes)} of "
        f"{sum(len(each.script.moves[1:]) for each in outcomes)} moves played, "
        f"{sum(each.merges for each in outcomes)} merges, {endings.total()} runs ended ({ended}), "
        f"{sum(bool(each.violations) for each in outcomes)} stories broken."
    )
