"""Writes a run's summary for pull requests, tickets and chat: where it stands, and what is next."""

from collections.abc import Callable, Iterable

from tidegate.core.prose import Listing, Prose, paragraph
from tidegate.reports.one_repository import OneRepository
from tidegate.reports.summary import NextStep, RunSummary, summary_of
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run

_MOST_STEPS = 20
_THIS_ONE = "this pull request"
_REVIEW = NextStep(who="A maintainer", what=f"Review {_THIS_ONE}.", action="merge")


def in_a_ticket(run: Run, plan: Plan) -> Prose:
    """Say where an open run stands, and who must do what."""
    if run.ending or run.stop:
        return ()
    summary = _lasting_summary(run, plan)
    return _prose(summary.now, filter(_is_told_here, summary.next), str)


def in_a_pull_request(run: Run, plan: Plan, repository: str) -> Prose:
    """Say the same to the readers of one repository, who learn nothing of another."""
    if run.ending or run.stop:
        return ()
    here, own = OneRepository.of(run, repository), run.repo_change(repository)
    summary = _lasting_summary(run.replace(proposals=(own,)), plan)
    steps = [*filter(_is_told_here, summary.next)]
    if own.pull_request is None:  # the text is written before the pull request has a number
        steps = [*(each for each in steps if each.action != "wait"), _REVIEW]

    def word(text: str) -> str:
        if own.pull_request:
            text = text.replace(f" The pull request {own.label} is open.", "")
            text = text.replace(own.label, _THIS_ONE)
        return here.text(text)

    return _prose(summary.now, steps, word)


def step_line(step: NextStep) -> str:
    """Say who must do what."""
    if step.action == "wait":
        return step.what
    return f"{step.who}{' (optional)' * step.optional}: {step.what}"


def _lasting_summary(run: Run, plan: Plan) -> RunSummary:
    """A description is not rewritten when a passing fault ends, so it tells of none."""
    return summary_of(run.replace(trouble=None, faults=()), plan)


def _is_told_here(step: NextStep) -> bool:
    """Findings, deployment and a dropped column's choices have fuller passages of their own."""
    is_choice = step.arguments.get("between") == "repairs"
    return not (step.action == "deploy" or "finding" in step.arguments or is_choice)


def _prose(now: str, steps: Iterable[NextStep], word: Callable[[str], str]) -> Prose:
    prose: Prose = (paragraph(word(now)),)
    for step in [*steps][:_MOST_STEPS]:
        prose += (paragraph(word(step_line(step))),)
        prose += (Listing(step.command),) if step.command else ()
    return prose
