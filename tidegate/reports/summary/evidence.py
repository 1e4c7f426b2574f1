"""The next steps for the checks that a change's readers still work."""

from collections.abc import Iterator

from tidegate.change.evidence.model import ObligationStatus
from tidegate.change.model import ChangeRun
from tidegate.change.rules import unlocked
from tidegate.core.wording import count
from tidegate.reports.summary.common import Summarizer, command, wait
from tidegate.reports.summary.model import NextStep


def evidence_steps(of: Summarizer[ChangeRun]) -> Iterator[NextStep]:
    """Give each open obligation a step. Without the evidence report, they share one."""
    run, coverage = of.run, of.run.evidence.coverage
    # Until there is a commit to test, nobody can give any.
    if run.is_ready or not (coverage and coverage.revisions):
        return
    gaps = [each for each in of.evidence.standings if each.status != "met"] if of.evidence else []
    gaps.sort(key=lambda each: each.status != "failed")
    steps = [_attest(of, gap) if _is_for_an_owner(gap) else _test(of, gap) for gap in gaps]
    if not gaps:
        left = count(coverage.readiness.total - coverage.readiness.met, "check")
        steps = [_reports(of, f"Test the readers and send the reports, for the {left} still open.")]
    yield from steps
    if any(each.action == "evidence" for each in steps):
        yield from _command_steps(of)


def _is_for_an_owner(gap: ObligationStatus) -> bool:
    return gap.obligation.is_attestable and gap.status != "failed"


def _reports(of: Summarizer[ChangeRun], what: str) -> NextStep:
    return NextStep(
        who=of.people.requester(),
        what=what,
        action="evidence",
        command=command("evidence", of.run.id, "FILE..."),
    )


def _test(of: Summarizer[ChangeRun], gap: ObligationStatus) -> NextStep:
    name, field, result = gap.obligation.name, gap.obligation.field, gap.result
    if result is None:
        what = f"Test that {name} works with the change to {field}, and send the report."
    elif result.passed:
        what = (
            f"Run {result.test} again for {name}: it passed before the code or the table changed."
        )
    else:
        what = f"{result.test} failed for {name}. Fix that, run it again, and send the report."
    return _reports(of, what).replace(arguments=_about(gap))


def _attest(of: Summarizer[ChangeRun], gap: ObligationStatus) -> NextStep:
    run, obligation = of.run, gap.obligation
    return NextStep(
        who=of.people.who_may_agree(obligation.owners)
        or "An owner of the table, or a configured approver",
        what=f"No test can reach {obligation.name}. Check that it works with the change to "
        f"{obligation.field}, and attest to that.",
        action="attest",
        arguments=_about(gap),
        command=command("attest", run.id, obligation.asset, "--reason", "WHAT_YOU_CHECKED"),
        link=of.page(obligation.asset),
    )


def _command_steps(of: Summarizer[ChangeRun]) -> Iterator[NextStep]:
    run, last = of.run, of.run.evidence.last_command
    due = [each.message.command for each in unlocked(run)]
    for name in dict.fromkeys([*due, *of.test_commands, *([last.name] if last else [])]):
        if name in due:
            yield wait(f"tidegate runs the tests called {name}, once the plan is approved.")
        elif run.plan:
            times = "again" if last and last.name == name else "once"
            yield NextStep(
                who=of.people.any_approver(),
                what=f"Or have tidegate run the tests {name} {times}. That approves the plan.",
                action="unlock",
                arguments={"plan": run.plan.digest, "command": name},
                command=command("approve", run.id, "--plan", run.plan.digest[:12], "--run", name),
                optional=True,
            )


def _about(gap: ObligationStatus) -> dict[str, str]:
    return {"obligation": gap.obligation.id, "asset": gap.obligation.asset}
