"""Ends that every kind of run can come to."""

from datetime import datetime

from tidegate.core.wording import count, in_utc
from tidegate.runs.state import Ending, Run, State

CANCELLED = Ending(state=State.CANCELLED, reason="Cancelled.")
EXPIRED = Ending(state=State.EXPIRED, reason="Expired before people had finished with it.")
ALL_DECLINED = Ending(state=State.REJECTED, reason="Every pull request was closed unmerged.")


def off_the_allowlist(run: Run) -> Ending | None:
    if run.may_write or run.shadow:
        return None
    return Ending(
        state=State.BLOCKED,
        reason=f"{run.dataset.urn} is not on the write allow-list, so nothing was written. "
        "Add it to datahub.write_allowlist, restart the worker, and start again.",
    )


def shadow_ending(run: Run) -> Ending:
    if not run.key.shadow:
        # Completing would mark the live run as done, though nothing was.
        return Ending(
            state=State.BLOCKED,
            reason="The worker is in shadow mode, so nothing was written. "
            'Set mode = "live" for it, restart it, and start again.',
        )
    offers = sum(1 for each in run.proposals if each.latest.offer)
    findings = run.plan.open_findings if run.plan else 0
    return Ending(
        state=State.COMPLETED,
        reason=f"Shadow run: nothing was written. A live run would open "
        f"{count(offers, 'pull request')} and hand {count(findings, 'finding')} to people.",
    )


def closes_ticket(ending: Ending) -> bool:
    """A done run is never started again, so its ticket must carry whatever work it leaves."""
    return ending.repaired or not ending.state.is_done


def all_declined(run: Run) -> bool:
    offered = [each for each in run.proposals if each.pull_request]
    return all(each.is_closed for each in offered) and any(each.declined for each in offered)


def is_declined(run: Run) -> bool:
    """Where what follows needs every pull request, one that is closed ends the run."""
    proposals = run.proposals
    return any(each.declined for each in proposals) and not any(each.is_open for each in proposals)


def merges_and_findings(run: Run) -> list[str]:
    """What people have yet to do in the repositories."""
    awaited = [f"the merge of {each.label}" for each in run.proposals if each.is_open]
    if run.plan and run.plan.awaited_findings:
        awaited.append(f"{count(run.plan.awaited_findings, 'finding')} to be fixed or waived")
    return awaited


def notice_period(ends: datetime | None) -> str:
    return "the notice period to end" + (f" on {in_utc(ends)}" if ends else "")


def merged_without_approval(run: Run) -> bool:
    return run.approval is None and any(each.is_merged for each in run.proposals)


def issues(run: Run) -> list[str]:
    """What keeps a run that has merged something from ending `completed`."""
    found = [f"{run.stop.reason} What was merged stays."] if run.stop else []
    if merged_without_approval(run):
        found.append("It was merged without approval.")
    found += [
        f"The pull request in {each.repository} was closed unmerged."
        for each in run.proposals
        if each.declined
    ]
    if run.plan and run.plan.open_findings:
        first = run.plan.first_findings[0].place
        found.append(f"Still open: {count(run.plan.open_findings, 'finding')}, from {first}.")
    return found
