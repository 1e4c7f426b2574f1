"""A finops run's rules: what stops it, and how it ends."""

from collections.abc import Sequence
from datetime import datetime
from typing import Literal

from tidegate.core.urns import short_name
from tidegate.core.wording import clipped, listed
from tidegate.finops.model import (
    Deprecations,
    FinOpsRun,
    Retirement,
    RetirementView,
    UsageAssessment,
    retirement_of,
)
from tidegate.runs import endings
from tidegate.runs.decisions.model import Decision, Staleness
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
    if earlier and earlier.producer and not usage.producer:  # DataHub forgets a disabled node
        warning = earlier.judgement.rebuild_warning
        reasons = (warning if each == usage.rebuild_warning else each for each in brief.reasons)
        brief = brief.replace(rebuild_warning=warning, reasons=tuple(filter(None, reasons)))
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
    retirement = run.retirement
    if retirement is None or retirement.since == "restored":
        return False
    return bool(retirement.deprecations) and run.stop is None


def as_it_stands(
    run: FinOpsRun, present: Deprecations | None, uses: Sequence[str] = ()
) -> FinOpsRun:
    """Bring a run that retired its table up to date. `present` is None if DataHub did not say."""
    retirement, table = retirement_of(run), run.dataset.table
    assert run.ending, "only a finished run is brought up to date"
    assert retirement.deprecations, "it retired the table"
    since: Literal["restored", "unknown"] | None
    if present is None:
        since = "unknown"
        reason = (
            f"{table} was retired, but DataHub cannot be asked whether it has been restored or "
            "used since. Do not drop it until that is known."
        )
    elif present.lifts(retirement.deprecations):
        since, reason, uses = "restored", restored_reason(table), ()
    elif uses:
        since, reason = None, used_reason(table, uses)
    else:
        return run
    return run.replace(
        retirement=retirement.replace(since=since, statement=None, later_uses=tuple(uses)),
        ending=run.ending.replace(reason=reason),
    )


def decision_as_it_stands(decision: Decision, present: Deprecations, now: datetime) -> Decision:
    """Have a decision to retire a table say so if that has been undone. Others stay as they are."""
    if not is_retirement(decision) or stands(decision, present):
        return decision
    stale = decision.stale or Staleness(at=now, reasons=("Its deprecation was lifted.",))
    return decision.replace(rationale=restored_reason(decision.table), advisory=None, stale=stale)


def is_retirement(decision: Decision) -> bool:
    """Whether the decision is that of a run which retired its table."""
    return decision.kind == "finops" and decision.verdict == State.COMPLETED


def stands(retirement: Decision, present: Deprecations) -> bool:
    """Whether the table is still deprecated as that run left it, or is gone."""
    return retirement.run_id in present.ours.values() or not (present.ours or present.unmarked)


def used_reason(table: str, uses: Sequence[str]) -> str:
    """Say that a retired table has been used."""
    return f"Do not drop {table}: it has been used since it was retired. {uses[0]}"


def restored_reason(table: str) -> str:
    """Say that a retirement no longer holds."""
    return f"{table} has been restored since this run: its deprecation is lifted. Do not drop it."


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
