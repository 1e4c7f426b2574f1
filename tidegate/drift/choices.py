"""The rules for choosing what becomes of a dropped column's uses."""

from collections.abc import Iterable, Sequence

from tidegate.core.changes import Change, Drop
from tidegate.core.value import digest_of
from tidegate.runs.choices import Choice
from tidegate.runs.messages import JudgedMessage, Message
from tidegate.runs.state import Run


def dropped_columns(changes: Iterable[Change]) -> dict[str, str]:
    """The names of the whole columns that are dropped, by their lower case."""
    drops = (each.column for each in changes if isinstance(each, Drop))
    return {name.lower(): name for name in drops if "." not in name}


def in_force(choices: Sequence[Choice], changes: Iterable[Change]) -> tuple[Choice, ...]:
    """The last choice for each column that is still dropped."""
    dropped = dropped_columns(changes)
    last = {each.column.lower(): each for each in choices}
    return tuple(last[name] for name in sorted(last) if name in dropped)


def digest_of_choices(choices: Sequence[Choice]) -> str:
    """Digest what the edits depend on. Empty if nothing is chosen."""
    return digest_of([[e.column.lower(), e.fill] for e in choices])[:16] if choices else ""


def with_choice(run: Run, choices: Sequence[Choice], judged: JudgedMessage) -> tuple[Choice, ...]:
    """Put an accepted choice in the place of an earlier one for its column."""
    message, name = judged.message, judged.message.finding.lower()
    choice = Choice(
        column=dropped_columns(run.changes).get(name, message.finding),
        fill=message.fill,
        by=message.principal,
        claimed=message.claimed,
        at=judged.at,
    )
    return (*(each for each in choices if each.column.lower() != name), choice)


def why_not_chosen(run: Run, choices: Sequence[Choice], message: Message) -> str | None:
    """Say why the run cannot take this choice, whoever makes it."""
    column = dropped_columns(run.changes).get(message.finding.lower())
    if column is None:
        return f"This run has no dropped column {message.finding[:80]!r}. State it with --drop."
    earlier = next((each for each in choices if each.column == column), None)
    has_landed = any(each.is_merged for each in run.all_repo_changes)
    is_settled = has_landed and not any(each.latest.broken for each in run.proposals)
    if earlier and is_settled and earlier.fill != message.fill:
        return f"The choice to {earlier} has been merged. Edit the code to change it."
    for repo in () if message.fill else run.proposals:
        for each in repo.latest.options:
            if (each.column, each.way) == (column, "remove") and each.obstacle:
                where = f"{column} cannot be removed in {repo.repository}."
                return f"{where} {each.obstacle} Change that code first, or fill the column."
    return None
