"""Asks people what became of a column, in the ticket and in chat."""

import shlex

from tidegate.core.changes import Ambiguity, as_flags
from tidegate.core.prose import Code, Heading, Line, Link, Listing, Prose, paragraph
from tidegate.core.wording import count, some_of
from tidegate.drift.burst import by_table
from tidegate.drift.questions import why_undecided
from tidegate.drift.rules import DriftRun
from tidegate.reports import sections
from tidegate.runs.state import Run

_MOST_COLUMNS = 10
_MOST_IN_CHAT = 3
_WHY = "tidegate cannot tell which, and a wrong guess would feed readers the wrong values."


def question(run: Run, review_url: str | None) -> Prose:
    """List each column in doubt with its choices, and say how to make one."""
    if not (doubts := _doubts(run)):
        return ()
    rest = len(doubts) - _MOST_COLUMNS
    page: Line = (
        ("Choose on ", Link("the review page", review_url), ", or run") if review_url else ("Run",)
    )
    commands = [choice_command(table) for table in _in_doubt(run)[:_MOST_COLUMNS]]
    return (
        Heading("Somebody must say what was renamed"),
        *sections.bullets([_choices(*each) for each in doubts[:_MOST_COLUMNS]]),
        *([paragraph(f"The run lists {count(rest, 'more column')}.")] if rest > 0 else []),
        paragraph(f"{_WHY} The repair waits for somebody who knows the table."),
        paragraph(*page, " this, with the flag of your choice in place of each CHOICE:"),
        Listing("\n".join(commands)),
    )


def question_ticket(run: Run, review_url: str | None) -> Prose:
    """Write the description of the ticket of a run that ends on its doubts."""
    return (
        *question(run, review_url),
        paragraph("Nothing has been edited. Once you choose, this ticket points to the repair."),
        *sections.footer(run.replace(ticket=None)),
    )


def question_in_chat(run: Run) -> str:
    """Ask in a few plain sentences."""
    asked = [
        f"{table.dataset.table}.{each.column} is gone: was it renamed to "
        f"{some_of(each.candidates, _MOST_IN_CHAT).replace(' and ', ' or ')}, or dropped?"
        for table, each in _doubts(run)[:_MOST_IN_CHAT]
    ]
    how = f"Choose on the review page, or as `tidegate show {run.id}` says."
    return " ".join([*asked, "The repair waits for the answer.", how])


def pointer(run: Run) -> Prose:
    """Say on an earlier question's ticket where the work goes on."""
    if run.ticket:
        ticket = Link(run.ticket.key, run.ticket.url)
        return (paragraph("This goes on in ", ticket, ", with the run ", Code(run.id), "."),)
    outcome = f" {run.ending.reason}" if run.ending else ""
    return (paragraph("The run ", Code(run.id), f" has taken this over.{outcome}"),)


def choice_command(table: DriftRun) -> str:
    """The command that settles a table's doubts. A new run must be told the other changes too."""
    known = () if table.published else (*filter(None, [table.move]), *table.changes)
    flags = as_flags(known) if len(known) <= _MOST_COLUMNS else "OTHER_CHANGES"
    choices = ["CHOICE"] * min(len(table.ambiguities), _MOST_COLUMNS)
    words = ["tidegate drift", shlex.quote(table.dataset.table), flags, *choices]
    return " ".join(filter(None, words))


def _in_doubt(run: Run) -> list[DriftRun]:
    return [each for each in by_table(run) if each.ambiguities] if isinstance(run, DriftRun) else []


def _doubts(run: Run) -> list[tuple[DriftRun, Ambiguity]]:
    return [(table, each) for table in _in_doubt(run) for each in table.ambiguities]


def _choices(table: DriftRun, doubt: Ambiguity) -> Line:
    *renames, drop = doubt.choices
    line: Line = (Code(doubt.column), " is gone from ", Code(table.dataset.table), ". It was ")
    for name, flag in list(zip(doubt.candidates, renames, strict=True))[:_MOST_COLUMNS]:
        line += ("renamed to ", Code(name), " (", Code(flag), "), or ")
    return (*line, "dropped (", Code(drop), f"). {why_undecided(doubt)}".rstrip())
