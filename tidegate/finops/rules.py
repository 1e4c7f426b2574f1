"""A finops run's rules: what stops it, and how it ends."""

from tidegate.core.urns import short_name
from tidegate.core.wording import clipped, listed
from tidegate.finops.model import (
    FinOpsRun,
    Retirement,
    RetirementView,
    UsageAssessment,
    retirement_of,
)
from tidegate.runs import endings
from tidegate.runs.state import Ending, State

_MOST_KEPT = 10
_LONGEST_TEXT = 600
_NOT_BUILT = "dbt no longer builds the table: revert the merged pull request if it is to stay."


def with_assessment(
    earlier: Retirement | None, usage: UsageAssessment, statement: str | None
) -> Retirement:
    """Update the retirement with the gate's answer, cut to a size that a history can carry."""
    brief = usage.replace(
        reasons=tuple(clipped(each, _LONGEST_TEXT) for each in usage.reasons[:_MOST_KEPT]),
        consumers=usage.consumers[:_MOST_KEPT],
        after=usage.after[:_MOST_KEPT],
    )
    retirement = earlier or Retirement(judgement=brief)
    return retirement.replace(
        judgement=brief, producer=usage.producer or retirement.producer, statement=statement
    )


def blocked(run: FinOpsRun) -> Ending | None:
    """End the run if the gate refuses the table. Nothing that people send to a run counts here."""
    usage = retirement_of(run).judgement
    if usage.may_retire:
        return None
    if usage.verdict == "candidate":
        why = f"Retire {listed([*map(short_name, usage.after)])} first, downstream of it."
    else:
        why = " ".join(usage.reasons)
    return Ending(state=State.BLOCKED, reason=f"{run.dataset.table} may not be retired. {why}")


def is_cleared(run: FinOpsRun) -> bool:
    """Whether the retirement is approved, and its notice period has passed."""
    return run.approval is not None and retirement_of(run).notice_passed


def is_retired(run: RetirementView) -> bool:
    """Whether the table was deprecated. A stop that arrives during the deprecation still wins."""
    return bool(run.retirement and run.retirement.deprecations) and run.stop is None


def conclude(run: FinOpsRun) -> Ending:
    """Decide how a finops run ends, once it has no pull request open."""
    if is_retired(run) and (retirement := retirement_of(run)).deprecations:
        others = sorted(set(map(short_name, retirement.deprecations.theirs.values())))
        kept = f" The deprecation by {listed(others)} was left as it is." if others else ""
        return Ending(
            state=State.COMPLETED,
            reason=f"{run.dataset.table} is retired.{kept} No data was dropped: a person may do "
            f"that after {retirement.drop_after:%Y-%m-%d %H:%M} UTC.",
        )
    stop = run.stop or endings.ALL_DECLINED
    if not any(each.is_merged for each in run.proposals):
        return stop
    unbuilt = [] if any(each.latest.broken for each in run.proposals) else [_NOT_BUILT]
    if stop.state == State.BLOCKED:
        return stop.replace(reason=" ".join([stop.reason, *unbuilt]))
    return Ending(
        state=State.COMPLETED_WITH_ISSUES,
        reason=" ".join(["The table was not retired.", *endings.issues(run), *unbuilt]),
        merged_without_approval=endings.merged_without_approval(run),
    )
