"""What a run still waits for, and how it ends."""

from tidegate.model.changes import as_flags
from tidegate.model.runs import Ending, Run, State
from tidegate.wording import count

CANCELLED = Ending(state=State.CANCELLED, reason="Cancelled.")
EXPIRED = Ending(state=State.EXPIRED, reason="Expired before people had finished with it.")


def waiting_for(run: Run) -> tuple[str, ...]:
    """What people have yet to do. Empty once the run can end."""
    if run.plan is None or run.ending or _all_declined(run):
        return ()
    awaited = []
    if run.approval is None and any(each.is_open or each.is_merged for each in run.proposals):
        awaited.append("approval")
    awaited += [
        f"the merge of {each.repository}#{each.pull_request.number}"
        for each in run.proposals
        if each.pull_request and each.is_open
    ]
    if run.plan.awaited_findings:
        awaited.append(f"{count(run.plan.awaited_findings, 'finding')} to be fixed or waived")
    return tuple(awaited)


def needs_people(run: Run) -> bool:
    """Whether the plan holds anything to merge or to fix."""
    findings = run.plan.open_findings if run.plan else 0
    return findings > 0 or any(each.latest.offer for each in run.proposals)


def blocked_before_planning(run: Run) -> Ending | None:
    if run.ambiguities:
        choices = " ".join(f"For {a.column}: {' or '.join(a.choices)}." for a in run.ambiguities)
        others = f" Repeat the other changes: {as_flags(run.changes)}." if run.changes else ""
        reason = f"The schema does not tell what was renamed. Start again with flags. {choices}"
        return Ending(state=State.BLOCKED, reason=reason + others)
    if not (run.may_write or run.shadow):
        return Ending(
            state=State.BLOCKED,
            reason=f"{run.dataset.urn} is not on the write allow-list, so nothing was written. "
            "Add it to datahub.write_allowlist and start again.",
        )
    return None


def shadow_ending(run: Run) -> Ending:
    if not run.key.shadow:
        # Completing would mark the live run as done, though nothing was.
        return Ending(
            state=State.BLOCKED,
            reason="The worker is in shadow mode, so nothing was written. "
            'Set mode = "live" for it and start again.',
        )
    offers = sum(1 for each in run.proposals if each.latest.offer)
    findings = run.plan.open_findings if run.plan else 0
    return Ending(
        state=State.COMPLETED,
        reason=f"Shadow run: nothing was written. A live run would open "
        f"{count(offers, 'pull request')} and hand {count(findings, 'finding')} to people.",
    )


def conclude(run: Run) -> Ending:
    """The end of a run that has no pull request open any more."""
    unoffered = any(e.latest.offer and e.is_ours and not e.pull_request for e in run.proposals)
    repaired = run.plan is not None and run.plan.open_findings == 0 and not unoffered
    if not run.published:
        nothing = "Nothing that reads the dataset is broken by the change."
        return run.stop or Ending(state=State.COMPLETED, reason=nothing, repaired=True)
    merged = any(each.is_merged for each in run.proposals)
    if run.stop and not merged:
        return run.stop.replace(repaired=repaired)
    if _all_declined(run):
        return Ending(state=State.REJECTED, reason="Every pull request was closed unmerged.")
    unapproved = merged and run.approval is None
    issues = _issues(run, unapproved)
    return Ending(
        state=State.COMPLETED_WITH_ISSUES if issues else State.COMPLETED,
        reason=" ".join(issues) or _success(run, merged),
        repaired=repaired,
        merged_without_approval=unapproved,
    )


def closes_ticket(ending: Ending) -> bool:
    """A done run is never started again, so its ticket must carry whatever work it leaves."""
    return ending.repaired or not ending.state.is_done


def _all_declined(run: Run) -> bool:
    offered = [each for each in run.proposals if each.pull_request]
    return all(each.is_closed for each in offered) and any(each.declined for each in offered)


def _issues(run: Run, unapproved: bool) -> list[str]:
    issues = [f"{run.stop.reason} What was merged stays."] if run.stop else []
    if unapproved:
        issues.append("It was merged without approval.")
    issues += [
        f"The pull request in {each.repository} was closed unmerged."
        for each in run.proposals
        if each.declined
    ]
    if run.plan and run.plan.open_findings:
        first = run.plan.first_findings[0].place
        issues.append(f"Still open: {count(run.plan.open_findings, 'finding')}, from {first}.")
    return issues


def _success(run: Run, merged: bool) -> str:
    how = "The repair was merged, and no" if merged else "No"
    waived = len({finding for waiver in run.waivers for finding in waiver.finding_ids})
    but = f", apart from {count(waived, 'waived finding')}" if waived else ""
    return f"{how} broken reference remains{but}."
