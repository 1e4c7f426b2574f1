"""Where a change stands within its phase, and which steps a poll then takes."""

from datetime import UTC, datetime

import pytest

from tidegate.catalog.usage import ColumnReads
from tidegate.change.evidence.model import EvidenceSummary, PhaseEvidence, Readiness
from tidegate.change.model import ChangeAnalysisSummary, FinishedPhase, Migration
from tidegate.change.rules import Stage, Step, next_step, stage_of
from tidegate.kinds import RunRequest, read_run
from tidegate.runs.forge import PullRequest
from tidegate.runs.keys import RunKey
from tidegate.runs.messages import JudgedMessage, Message
from tidegate.runs.plan import PlanSummary
from tidegate.runs.repo_change import RepoAnalysisSummary, RepoChange

NOW = datetime(2026, 1, 1, tzinfo=UTC)
APPROVAL = JudgedMessage(action="approve", message=Message(principal="ann"), at=NOW)
RENAME, DROP = ("pin", "expand", "migrate", "contract"), ("migrate", "contract")
EDITS = RepoAnalysisSummary(
    base="main", commit="c", examination="", files_to_patch=1, files_for_people=0, offer="edits"
)
UNPROVED = PhaseEvidence(
    coverage=EvidenceSummary(
        dossier="",
        basis="",
        readiness=Readiness(met=0, total=1, failed=0),
        schema_hash="",
        revisions={"a/b": "c"},
    )
)
STILL_READ = ColumnReads(verdict="read", detail="")
APPROVED = {"approved": True}
RELEASED = APPROVED | {"released": "plan"}
MERGED = RELEASED | {"pull": "merged"}
IN_NOTICE = {"phase": "contract", "notice_ends": NOW}


def change(
    phase="expand",
    phases=RENAME,
    *,
    approved=False,
    pull=None,
    blocks=(),
    findings=0,
    lineage_findings=0,
    **migration,
):
    """A change with edits to one repository, as it comes back from the store."""
    proposal = RepoChange(repository="a/b", branch="b", latest=EDITS)
    if pull:
        opened = PullRequest(number=1, url="", state=pull)
        proposal = proposal.replace(offered=EDITS, head="h", pull_request=opened)
    finished = tuple(
        FinishedPhase(phase=each, plan_digest="", approvals=(APPROVAL,), proposals=())
        for each in phases[: phases.index(phase)]
    )
    summary = ChangeAnalysisSummary(appraisal="", score=1, level="low", blocks=blocks)
    plan = PlanSummary(
        address="",
        digest="plan",
        consumers=1,
        unowned=0,
        lineage_complete=True,
        open_findings=findings + lineage_findings,
        awaited_findings=findings + lineage_findings,
        lineage_findings=lineage_findings,
        first_findings=(),
    )
    key = RunKey(kind="change", name="t", fingerprint="f", version=1)
    run = RunRequest(key=key, dataset_urn="urn", table="t").new_run(NOW)
    run = run.replace(
        migration=Migration(outlook=summary, phases=phases, finished=finished, **migration),
        plan=plan,
        proposals=(proposal,),
        approval=APPROVAL if approved else None,
    )
    return read_run(run.model_dump_json())


def steps_of(run):
    """Those of one poll at which nothing changes, less the two that every poll takes."""
    steps, step = [], None
    while step := next_step(run, after=step):
        steps.append(step)
    steps.remove(Step.UPDATE_PLAN)
    steps.remove(Step.JUDGE_EVIDENCE)
    return steps


CASES = {
    "new": ({}, Stage.AWAITING_APPROVAL, []),
    "blocked": (APPROVED | {"blocks": ("No.",)}, Stage.BLOCKED, [Step.REANALYZE]),
    "block overridden": ({"blocks": ("No.",), "lifted": True}, Stage.AWAITING_APPROVAL, []),
    "approved": (APPROVED, Stage.APPROVED, [Step.RELEASE]),
    "approved again": (APPROVED | {"released": "an earlier plan"}, Stage.APPROVED, [Step.RELEASE]),
    "approval voided": ({"released": "an earlier plan"}, Stage.AWAITING_APPROVAL, []),
    "a finding holds expand back": (APPROVED | {"findings": 1}, Stage.AWAITING_CODE, []),
    "but not migrate": (
        APPROVED | {"findings": 1, "phase": "migrate"},
        Stage.APPROVED,
        [Step.RELEASE],
    ),
    "released": (RELEASED, Stage.RELEASED, [Step.PUBLISH]),
    "open": (RELEASED | {"pull": "open"}, Stage.AWAITING_CODE, []),
    "closed": (RELEASED | {"pull": "closed", "phase": "migrate"}, Stage.DECLINED, []),
    "a reader outside": (
        MERGED | {"phase": "migrate", "lineage_findings": 1},
        Stage.AWAITING_CODE,
        [Step.REANALYZE],
    ),
    "unproved": (MERGED | {"phase": "migrate", "evidence": UNPROVED}, Stage.AWAITING_EVIDENCE, []),
    "migrated": (MERGED | {"phase": "migrate"}, Stage.DONE, []),
    "merged": (MERGED, Stage.AWAITING_DEPLOYMENT, [Step.CHECK_DEPLOYMENT]),
    "deployed": (MERGED | {"deployed": True}, Stage.DONE, [Step.GIVE_NOTICE]),
    "notice given": (MERGED | {"deployed": True, "notice_ends": NOW}, Stage.DONE, []),
    "a drop gives notice once released": (
        RELEASED | {"phase": "migrate", "phases": DROP},
        Stage.RELEASED,
        [Step.PUBLISH, Step.GIVE_NOTICE],
    ),
    "in notice": (APPROVED | IN_NOTICE, Stage.AWAITING_NOTICE, [Step.CHECK_READS]),
    "still read": (
        APPROVED | IN_NOTICE | {"notice_passed": True, "reads": STILL_READ},
        Stage.AWAITING_NOTICE,
        [Step.CHECK_READS],
    ),
    "notice over": (
        APPROVED | IN_NOTICE | {"notice_passed": True},
        Stage.APPROVED,
        [Step.CHECK_READS, Step.RELEASE],
    ),
    "contracted": (MERGED | IN_NOTICE | {"deployed": True}, Stage.DONE, []),
}


@pytest.mark.parametrize(("facts", "stage", "steps"), CASES.values(), ids=CASES)
def test_the_stored_state_gives_the_stage_and_the_steps(facts, stage, steps):
    run = change(**facts)
    assert (stage_of(run), steps_of(run)) == (stage, steps)


def test_every_stage_has_a_case():
    assert {stage for _, stage, _ in CASES.values()} == set(Stage)


def test_a_step_follows_from_what_the_last_one_changed():
    assert next_step(change(**RELEASED), after=Step.RELEASE) is Step.PUBLISH
    assert next_step(change(), after=Step.RELEASE) is Step.JUDGE_EVIDENCE
    assert next_step(change(**APPROVED), after=Step.RELEASE) is Step.JUDGE_EVIDENCE, "not twice"
