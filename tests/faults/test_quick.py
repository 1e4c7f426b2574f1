"""A seeded handful of the trials that `python -m tests.faults` plays in full."""

import asyncio

from tests.faults import sweep
from tests.faults.plan import (
    DELAYED,
    KILL_AFTER,
    REPLY_LOST,
    WRITE_FAULTS,
    Fault,
    Trial,
    Write,
    matrix,
)
from tests.faults.report import Report
from tests.faults.stage import Outcome, Stage

STORIES = ("drift-merged", "change-blocked", "finops-retired", "incident-replayed")
SEED = 1
FAULTS_PER_RUN = 4


def a_trial_with_a_kill(reference):
    # Whether Slack is told a passing state depends on how busy the machine is.
    writes = sorted(each for each in reference.writes if each.name != "slack chat.update")
    runs = len(writes) * len(WRITE_FAULTS) // FAULTS_PER_RUN
    trials = matrix(reference.trial.story, writes, runs, SEED)
    trial = next(each for each in trials if KILL_AFTER in (fault.kind for fault in each.faults))
    # The gate is asked again on a retry, and must not take the run's own deprecation for another's.
    again = [Fault(each, REPLY_LOST) for each in writes if "deprecation" in each.name]
    return trial._replace(faults=tuple({e.write: e for e in (*trial.faults, *again)}.values()))


async def test_every_kind_keeps_its_promises_but_not_without_compare_and_set(
    tmp_path, temporal, gitea
):
    stage = Stage(tmp_path, temporal.address, gitea, lanes=5)
    references = await asyncio.gather(*map(stage.rehearse, STORIES))
    assert [each.violations for each in references] == [[]] * len(STORIES)
    trials = [a_trial_with_a_kill(each) for each in references]
    report = Report(trials)
    tag_on = next(e for e in references[0].writes if e.step == "start" and "globalTags" in e.name)
    late_tag = Trial(STORIES[0], (Fault(tag_on, DELAYED),), without_cas=True)

    _, unguarded = await asyncio.gather(
        sweep.perform_all(stage, trials, report.add), stage.perform(late_tag)
    )

    assert not report.failures(), "\n".join(report.failures())
    assert any(each.kills for each in report.outcomes)
    assert "the table still has urn:li:tag:pending-migration" in unguarded.violations


def test_the_plan_has_each_fault_at_each_write_once_and_one_that_never_fired_is_a_failure():
    writes = [Write("start", f"datahub {number}") for number in range(9)]
    trials = matrix("drift-merged", writes, 12, SEED)

    planned = sorted((fault.write, fault.kind) for each in trials for fault in each.faults)
    assert planned == sorted((write, kind) for write in writes for kind in WRITE_FAULTS)
    assert all(len({fault.write for fault in each.faults}) == len(each.faults) for each in trials)
    assert [Trial.from_json(each.to_json()) for each in trials] == trials

    report = Report(trials)
    for each in trials[1:]:
        report.add(Outcome(each, fired=list(each.faults)))
    assert len(report.failures()) == len(trials[0].faults)
