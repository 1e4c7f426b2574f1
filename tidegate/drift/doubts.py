"""Decides when people are told of a doubtful rename, and which earlier questions are still open."""

from collections.abc import Sequence

from tidegate.core.value import digest_of
from tidegate.drift.burst import BurstRun, by_table
from tidegate.drift.rules import DriftRun
from tidegate.runs.plan import OpenQuestion


def doubts_of(run: DriftRun) -> tuple[str, ...]:
    """A digest for each column in doubt, which is the same in every run that has this doubt."""
    return tuple(
        digest_of([table.dataset.table, each.column, sorted(each.candidates)])[:10]
        for table in by_table(run)
        for each in table.ambiguities
    )


def has_news(run: DriftRun) -> bool:
    """Whether the run may write, and has a doubt of which nobody has been told."""
    earlier = () if run.published else questions_before(run)
    told = {*run.announced, *(doubt for each in earlier for doubt in each.doubts)}
    return run.may_write and not run.shadow and not told.issuperset(doubts_of(run))


def open_questions(ended: Sequence[DriftRun]) -> tuple[OpenQuestion, ...]:
    """The questions that these runs left, and that none of them has taken over."""
    answered = {run_id for run in ended for run_id in run.answered}
    return tuple(
        OpenQuestion(id=run.id, doubts=run.announced, ticket=run.ticket)
        for run in ended
        if run.leaves_question and run.id not in answered
    )


def questions_before(run: DriftRun) -> list[OpenQuestion]:
    """The questions that were open for the run's tables when it read them."""
    tables = run.tables if isinstance(run, BurstRun) else (run,)
    return [each for table in tables if table.progress for each in table.progress.questions]


def questions_to_close(run: DriftRun) -> list[OpenQuestion]:
    """The earlier questions that the run takes over, once there is something to point people to."""
    is_done = run.ending is not None and run.ending.state.is_done
    if not (is_done or ((run.published or run.leaves_question) and not run.lacks_ticket)):
        return []
    return [each for each in questions_before(run) if each.id not in run.answered]
