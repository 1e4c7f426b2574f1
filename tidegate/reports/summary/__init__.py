"""Sums a run up: what happened, what is true now, who must do what next, and how."""

from tidegate.change.evidence.model import EvidenceReport
from tidegate.core.wording import listed
from tidegate.reports.kinds import presenter_of
from tidegate.reports.summary.model import NextStep, RunSummary, StepAction
from tidegate.runs.plan import Plan
from tidegate.runs.state import Run

__all__ = ["NextStep", "RunSummary", "StepAction", "summary_of"]


def summary_of(
    run: Run, plan: Plan | None = None, evidence: EvidenceReport | None = None
) -> RunSummary:
    """Sum a run up. Its stored plan and evidence report add names, and a step for each gap."""
    awaited = f"Waiting for {listed(run.waiting_for)}." if run.waiting_for else "Working."
    steps = []
    if run.plan and run.awaits_approval:
        digest = run.plan.digest
        steps.append(
            NextStep(
                who="An owner",
                what="Read the plan and approve it.",
                action="approve",
                arguments={"plan": digest},
                command=f"tidegate approve {run.id} --plan {digest[:12]}",
            )
        )
    steps += [
        NextStep(who="A maintainer", what=f"Merge {repo.label}.", action="merge", link=pull.url)
        for repo, pull in run.pull_requests
        if repo.is_open and not run.ending
    ]
    return RunSummary(
        happened=f"{presenter_of(run).heading()}.",
        now=run.ending.reason if run.ending else awaited,
        next=tuple(steps),
    )
