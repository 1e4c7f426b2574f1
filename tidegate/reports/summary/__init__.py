"""Sums a run up: what happened, what is true now, who must do what next, and how."""

from collections.abc import Iterable, Iterator
from typing import Any

from tidegate.change.evidence.model import EvidenceReport
from tidegate.change.model import ChangeRun
from tidegate.drift.rules import DriftRun
from tidegate.finops.model import FinOpsRun
from tidegate.incident.model import IncidentRun
from tidegate.reports.summary.change import ChangeSummarizer
from tidegate.reports.summary.common import Summarizer, sentence, wait
from tidegate.reports.summary.drift import DriftSummarizer
from tidegate.reports.summary.finops import FinOpsSummarizer
from tidegate.reports.summary.incident import IncidentSummarizer
from tidegate.reports.summary.model import NextStep, RunSummary, StepAction
from tidegate.reports.summary.outline import OutlineSummarizer
from tidegate.reports.summary.people import OPERATOR
from tidegate.runs.outline import RunOutline
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run, State

__all__ = ["NextStep", "RunSummary", "StepAction", "summary_of"]

_SUMMARIZERS: dict[type[Run], type[Summarizer[Any]]] = {
    DriftRun: DriftSummarizer,
    ChangeRun: ChangeSummarizer,
    FinOpsRun: FinOpsSummarizer,
    IncidentRun: IncidentSummarizer,
    RunOutline: OutlineSummarizer,
    Run: Summarizer,
}
_DOING = {
    State.OBSERVING: "tidegate is reading the table and its lineage from DataHub.",
    State.PLANNING: "tidegate is working out what is affected, and what to do about it.",
}
_ENDING = "tidegate is tidying up and recording the outcome."


def summary_of(
    run: Run,
    plan: Plan | None = None,
    evidence: EvidenceReport | None = None,
    test_commands: Iterable[str] = (),
) -> RunSummary:
    """Sum a run up.

    Its stored plan and evidence report add people's names, and a step for every finding and
    obligation. `test_commands` are the names of those that an approval can unlock.
    """
    kind = next(each for base, each in _SUMMARIZERS.items() if isinstance(run, base))
    of = kind(run, plan, evidence, tuple(test_commands))
    return RunSummary(
        happened=of.happened(),
        now=" ".join(filter(None, _now(of))) or "tidegate is checking what is left to do.",
        next=tuple(_steps(of)),
    )


def _now(of: Summarizer[Run]) -> Iterator[str]:
    run = of.run
    if run.state.is_end:
        yield of.outcome()
        return
    if run.trouble:
        yield f"The run cannot go on, and keeps trying: {sentence(run.trouble)}"
    if ending := run.ending or run.stop:
        yield ending.reason
    elif run.plan:
        yield from of.facts()
    elif not run.trouble:
        yield _DOING.get(run.state, "")


def _steps(of: Summarizer[Run]) -> list[NextStep]:
    run = of.run
    if run.state.is_end:
        return _steps_after_end(of)
    if run.trouble:
        return [
            _for_operator(
                "Mend that where the worker runs; a new variable or setting needs its restart. "
                "The run then goes on by itself."
            ),
            of.cancel_step("If it cannot be mended, cancel the run.", OPERATOR),
        ]
    if run.ending or run.stop:
        return [wait(_ENDING)]
    steps = [*_fault_steps(of), *(of.steps() if run.plan and not run.shadow else ())]
    if all(each.optional for each in steps):
        steps.insert(0, wait("tidegate goes on by itself."))
    return steps


def _steps_after_end(of: Summarizer[Run]) -> list[NextStep]:
    run = of.run
    untidied = (f"{sentence(str(each))} Do that by hand." for each in run.untidied)
    steps = [*of.steps_after_end(), *map(_for_operator, untidied)]
    if run.state == State.COMPLETED_WITH_ISSUES and not steps:
        what = "Look into the issues with which the run ended. tidegate does no more about them."
        return [NextStep(who=of.people.requester(), what=what, action="fix")]
    return steps


def _fault_steps(of: Summarizer[Run]) -> Iterator[NextStep]:
    for fault in of.run.faults:
        step = _for_operator(f"{sentence(str(fault))} Mend that; it is tried again by itself.")
        is_in_code = fault.part in of.run.policy.repositories
        yield step.replace(arguments={"repository": fault.part} if is_in_code else {})
    if of.run.faults:
        what = "If that takes a new setting, restart the worker, and then plan afresh."
        yield of.retry_step(what, optional=True, who=OPERATOR)


def _for_operator(what: str) -> NextStep:
    return NextStep(who=OPERATOR, what=what, action="fix")
