"""A drift run: what it waits for, whether it has anything to publish, and how it ends."""

from collections.abc import Mapping

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.core.changes import Ambiguity, Change, Rename, as_flags
from tidegate.core.wording import count
from tidegate.runs import endings
from tidegate.runs.state import Ending, Run, RunT, State

REVERTED = Ending(
    state=State.CANCELLED,
    reason="The change was reverted: DataHub shows the columns as they were before.",
    repaired=True,
)


class DriftRun(Run):
    """A run that repairs the readers of columns which have already changed."""

    def _awaited(self) -> list[str]:
        if endings.all_declined(self):
            return []
        return [*self._awaited_approval(), *endings.merges_and_findings(self)]

    def _awaited_approval(self) -> list[str]:
        offered = any(each.is_open or each.is_merged for each in self.proposals)
        return ["approval"] if offered and self.approval is None else []


def needs_people(run: Run) -> bool:
    """Whether the plan holds anything to merge or to fix."""
    findings = run.plan.open_findings if run.plan else 0
    return findings > 0 or any(each.latest.offer for each in run.proposals)


def with_confirmations(run: RunT, checks: Mapping[str, ValidationCheck]) -> RunT:
    """Apply the warehouse's checks. A person decides an inferred rename that they contradict."""
    changes: list[Change] = []
    doubts = []
    for change in run.changes:
        check = checks.get(change.column)
        if check is None or not isinstance(change, Rename):
            changes.append(change)
        elif check.outcome == "failed":
            doubts.append(Ambiguity(column=change.column, candidates=(change.new_name,)))
        else:
            guess = (change.inferred_because or "").rstrip(".")
            changes.append(change.replace(inferred_because=f"{guess}. Measured: {check.detail}"))
    return run.replace(changes=tuple(changes), ambiguities=(*run.ambiguities, *doubts))


def blocked_before_planning(run: Run) -> Ending | None:
    """End the run if a rename is ambiguous, or the dataset is off the allow-list."""
    if run.ambiguities:
        choices = " ".join(f"For {a.column}: {' or '.join(a.choices)}." for a in run.ambiguities)
        others = f" Repeat the other changes: {as_flags(run.changes)}." if run.changes else ""
        reason = f"What was renamed is not certain. Start again with flags. {choices}"
        return Ending(state=State.BLOCKED, reason=reason + others)
    return endings.off_the_allowlist(run)


def conclude(run: Run) -> Ending:
    """Decide how a drift run ends, once it has no pull request open."""
    unoffered = any(e.latest.offer and e.is_ours and not e.pull_request for e in run.proposals)
    repaired = run.plan is not None and run.plan.open_findings == 0 and not unoffered
    if not run.published:
        nothing = "Nothing that reads the dataset is broken by the change."
        return run.stop or Ending(state=State.COMPLETED, reason=nothing, repaired=True)
    merged = any(each.is_merged for each in run.proposals)
    if run.stop and not merged:
        return run.stop.replace(repaired=repaired or run.stop.repaired)
    if endings.all_declined(run):
        return endings.ALL_DECLINED
    issues = endings.issues(run)
    how = "The repair was merged, and no" if merged else "No"
    waived = len({finding for waiver in run.waivers for finding in waiver.finding_ids})
    but = f", apart from {count(waived, 'waived finding')}" if waived else ""
    return Ending(
        state=State.COMPLETED_WITH_ISSUES if issues else State.COMPLETED,
        reason=" ".join(issues) or f"{how} broken reference remains{but}.",
        repaired=repaired,
        merged_without_approval=endings.merged_without_approval(run),
    )
