"""What a run says has happened, is true now, and is to be done next."""

from datetime import timedelta

import pytest

from tests.unit.change.test_rules import (
    APPROVED,
    CASES,
    IN_NOTICE,
    MERGED,
    NOW,
    RELEASED,
    STILL_READ,
    UNPROVED,
    change,
)
from tests.unit.incident.builders import granted
from tidegate.catalog.impact.model import Assessment, ConsumerVerdict, RequiredApproval
from tidegate.catalog.lineage import Consumer, Impact
from tidegate.change.evidence.model import EvidenceReport, Obligation, ObligationStatus
from tidegate.change.rules import blocked, with_phase_finished
from tidegate.core.changes import Ambiguity, parse_changes
from tidegate.drift.rules import DriftRun, blocked_before_planning
from tidegate.finops.model import FinOpsRun
from tidegate.incident.model import ControlStep, IncidentReport, IncidentRun, IncidentState
from tidegate.incident.receipts import receipt_for
from tidegate.incident.rules import conclude
from tidegate.reports.assessment import tally
from tidegate.reports.summary import summary_of
from tidegate.reports.summary.answers import worth_of
from tidegate.reports.summary.consumers import settled_consumers
from tidegate.runs.approval import judge_message
from tidegate.runs.endings import CANCELLED
from tidegate.runs.faults import PartFault
from tidegate.runs.messages import Authorization, Message, Waiver
from tidegate.runs.outline import RunOutline
from tidegate.runs.plan import Plan, RunFinding
from tidegate.runs.planning import lineage_findings
from tidegate.runs.state import Ending, Run, State

ANN, BOB, CY = (f"urn:li:corpuser:{name}" for name in ("a1", "b2", "c3"))
MODEL, BOARD, SHEET = "urn:li:dataset:m", "urn:li:dashboard:(looker,7)", "urn:li:chart:(looker,8)"
DIGEST = "0123456789abcdef"


def consumer(name, *route, owners=()):
    about = {"entity_type": "", "platform": "", "precision": "column", "owners": owners}
    return Consumer(urn=route[-1], name=name, route=("urn", *route), direct=not route[1:], **about)


IMPACT = Impact(
    dataset="urn",
    consumers=(
        consumer("model", MODEL),
        consumer("Sales", MODEL, BOARD),
        consumer("Churn", SHEET, owners=(BOB,)),
    ),
)
(OUTSIDE,) = lineage_findings(IMPACT, {MODEL})
IN_CODE = RunFinding(id="f-1", reason="It is built at run time", repository="a/b", path="m", line=3)


def plan(*findings):
    assessment = Assessment.model_construct(
        consumers=[
            ConsumerVerdict(urn=urn, verdict="breaks", why="", places=("a/b:m:3",) * (urn == MODEL))
            for urn in (MODEL, BOARD, SHEET)
        ],
        seats=[RequiredApproval(owners=each, assets=()) for each in ((ANN, CY), (BOB,))],
    )
    names = {ANN: "Ann Lee", BOB: "Bob Ray", CY: "Cy Oh"}
    found = Plan(digest=DIGEST, impact=IMPACT, affected=(), covered=(), findings=findings)
    return found.model_copy(update={"assessment": assessment, "people": names})


def as_kind(kind, name, **fields):
    run = change(pull="open")
    shared = {field: getattr(run, field) for field in Run.model_fields}
    return kind(**shared | {"key": run.key.replace(kind=name), "state": State.WAITING} | fields)


def ended(run, ending):
    return run.replace(ending=ending, state=ending.state)


def due(run, *more):
    return [each.action for each in summary_of(run, *more).next if not each.optional]


@pytest.mark.parametrize(
    ("facts", "actions"),
    [
        ({}, ["approve", "wait"]),
        (APPROVED | {"blocks": ("No.",)}, ["fix", "wait"]),
        (RELEASED | {"pull": "open"}, ["merge", "deploy"]),
        (MERGED, ["deploy"]),
        (MERGED | {"phase": "migrate", "evidence": UNPROVED}, ["evidence"]),
        (
            RELEASED | {"pull": "open", "phase": "migrate", "evidence": UNPROVED},
            ["evidence", "merge"],
        ),
        (APPROVED | IN_NOTICE, ["wait", "wait"]),
        (APPROVED | IN_NOTICE | {"notice_passed": True, "reads": STILL_READ}, ["fix", "wait"]),
    ],
)
def test_a_change_says_what_is_next(facts, actions):
    assert due(change(**facts)) == actions


@pytest.mark.parametrize("facts", [each[0] for each in CASES.values()], ids=CASES)
def test_every_stage_and_its_outline_answer_all_three_questions(facts):
    for run in (change(**facts), RunOutline.of(change(**facts))):
        summary = summary_of(run)
        assert all((summary.happened, summary.now, due(run)))


def test_statements_are_offered_only_once_they_are_safe_to_run():
    def commands(**facts):
        run = change("contract", **facts)
        outlook = run.migration.outlook.replace(statements={"contract": "alter table t"})
        run = run.replace(migration=run.migration.replace(outlook=outlook), proposals=())
        return [each.command for each in summary_of(run).next]

    assert "alter table t" in commands(**RELEASED)
    assert "alter table t" not in commands(**APPROVED)
    assert "alter table t" not in commands(**RELEASED, evidence=UNPROVED)


def test_approvers_are_named_without_the_requester_and_those_who_have_approved():
    def who(run):
        return summary_of(run, plan()).next[0].who

    assert who(change()) == "Ann Lee or Cy Oh; and Bob Ray"
    assert who(change().replace(requested_by=CY)) == "Ann Lee and Bob Ray"
    assert who(change().replace(still_needed=("Bob Ray",))) == "Bob Ray"


def test_every_finding_has_a_step_with_its_owner_until_the_end_and_after_it():
    run, findings = change("migrate", findings=2), plan(IN_CODE, OUTSIDE)
    code, chart = summary_of(run, findings).next[:2]
    assert (code.who, code.arguments["finding"]) == ("A maintainer of a/b", "f-1")
    assert code.command == f"tidegate waive {run.id} f-1 --plan plan --reason WHY"
    assert (chart.who, "Churn (Looker chart)" in chart.what) == ("Bob Ray", True)
    over = ended(run, Ending(state=State.COMPLETED_WITH_ISSUES, reason="Expired."))
    assert due(over, findings) == ["fix", "fix"]
    assert "2 places" in summary_of(run).next[0].what


def test_every_open_obligation_has_a_step():
    def status(asset, state):
        obligation = Obligation(id=asset, asset=asset, name="n", field="f", owners=(BOB,))
        return ObligationStatus(obligation=obligation, status=state)

    standings = (status(MODEL, "missing"), status(BOARD, "missing"), status(SHEET, "met"))
    report = EvidenceReport.model_construct(standings=standings)
    run = change("migrate", **MERGED, evidence=UNPROVED)
    test, attest, unlock = summary_of(run, plan(), report, ["ci"]).next
    assert (test.action, test.arguments["asset"]) == ("evidence", MODEL)
    assert (attest.action, attest.who) == ("attest", "Bob Ray")
    assert f"'{BOARD}'" in attest.command
    assert (unlock.action, unlock.optional, unlock.command[-8:]) == ("unlock", True, "--run ci")


def test_a_blocked_change_names_its_block_and_keeps_commands_out_of_its_words():
    run = change(blocks=("A test fails",))
    summary = summary_of(ended(run, blocked(run)))
    assert summary.now.endswith("A test fails.")
    assert [each.action for each in summary.next] == ["retry", "override"]
    assert "override" not in [
        e.action for e in summary_of(change(blocks=("No.",), lifted=True)).next
    ]


def test_a_drift_is_approved_and_then_merged():
    run = as_kind(DriftRun, "drift", changes=parse_changes(["a:b"]))
    summary = summary_of(run)
    assert summary.happened == "In t, a was renamed to b."
    assert "The pull request a/b#1 is open. The plan needs approval." in summary.now
    assert due(run) == ["approve", "merge"]
    assert due(run.replace(stop=CANCELLED)) == ["wait"]
    assert due(ended(run, CANCELLED)) == []
    assert due(run.replace(trouble="No token.")) == ["fix"]
    fault = PartFault(part="Jira", task="open the ticket", why="It is down.", since=NOW)
    assert due(run.replace(faults=(fault,))) == ["fix", "approve", "merge"]


def test_a_doubtful_rename_asks_for_a_choice_that_repeats_the_other_changes():
    doubt = Ambiguity(column="x", candidates=("y", "z"))
    run = as_kind(DriftRun, "drift", changes=parse_changes(["a:b"]), ambiguities=(doubt,))
    summary = summary_of(ended(run, blocked_before_planning(run)))
    assert "--" not in summary.now
    assert summary.next[0].command.splitlines() == [
        "tidegate drift t --rename a:b --rename x:y",
        "# Or, for x: --rename x:z or --drop x",
    ]
    many = run.replace(ambiguities=(doubt,) * 2000)
    assert len(summary_of(ended(many, blocked_before_planning(many))).model_dump_json()) < 1000


def test_a_run_with_issues_never_says_that_nothing_is_left():
    issues = Ending(state=State.COMPLETED_WITH_ISSUES, reason="It stopped in the expand phase.")
    assert due(ended(change(), issues)) == ["fix"]


def test_a_change_that_a_rival_ended_says_so_and_offers_no_override():
    run = ended(change(blocks=("No.",)), Ending(state=State.BLOCKED, reason="Another run has it."))
    summary = summary_of(run)
    assert summary.now == "Another run has it."
    assert "override" not in [each.action for each in summary.next]


def test_a_retirement_that_was_refused_is_not_asked_for_again():
    run = as_kind(FinOpsRun, "finops", plan=None, requested_by=ANN)
    summary = summary_of(ended(run, Ending(state=State.BLOCKED, reason="It is used.")))
    assert (summary.now, [each.optional for each in summary.next]) == ("It is used.", [True])


@pytest.mark.parametrize(
    ("status", "words", "actions"),
    [
        ("succeeded", "1 done", []),
        ("failed", "1 failed", ["fix", "replay"]),
        ("outcome_unknown", "1 with an unknown outcome", ["fix"]),
    ],
)
def test_an_incident_says_undo_and_replays_only_what_is_safe(status, words, actions):
    _, (control,) = granted()
    step = ControlStep(control=control, key="k", receipt=receipt_for("I-1", control, status, "So."))
    response = IncidentState(alarm=IncidentReport(incident_id="I-1"), steps=(step,))
    run = as_kind(IncidentRun, "incident", response=response, proposals=())
    summary = summary_of(ended(run, conclude(run)))
    assert "undo" in summary.happened
    assert summary.now.endswith(f"Requests to undo: {words}.")
    assert [each.action for each in summary.next] == actions


def verdicts(run, *findings):
    return {urn: word for urn, (word, _) in settled_consumers(run, plan(*findings)).items()}


def test_migrated_consumers_no_longer_break():
    assert verdicts(change("expand")) == verdicts(change("migrate", pull="open")) == {}
    for run in (change("migrate", **MERGED), change("contract")):
        assert verdicts(run) == dict.fromkeys((MODEL, BOARD, SHEET), "migrated")
    settled = settled_consumers(change("contract"), plan())
    assert "3 migrated or waived, 0 would break" in tally(plan().assessment, settled)
    assert verdicts(with_phase_finished(change("contract", **MERGED)))[BOARD] == "migrated"


def test_a_consumer_with_an_open_or_waived_finding_is_not_called_migrated():
    def waiving(finding):
        waiver = Waiver(finding_ids=(finding.id,), by=ANN, reason="")
        return change("contract").replace(waivers=(waiver,))

    assert verdicts(change("contract"), OUTSIDE) == {MODEL: "migrated"}
    assert MODEL not in verdicts(change("contract"), IN_CODE)
    assert verdicts(waiving(OUTSIDE))[SHEET] == "waived"
    assert verdicts(waiving(IN_CODE))[MODEL] == "migrated or waived"


def approved(run, *people, still_needed=()):
    for each in people:
        message = Message(principal=each, plan_digest=run.plan.digest)
        at = NOW + timedelta(minutes=len(run.verdicts))
        run, _ = judge_message(
            run, "approve", message, Authorization(still_needed=still_needed), at
        )
    return run


def replanned(run, digest):
    return run.replace(plan=run.plan.replace(digest=digest), approval=None, approvals=())


def outcomes(run):
    return [worth_of(run, each).outcome for each in run.verdicts]


def test_an_approval_is_void_only_if_its_plan_has_gone():
    run = replanned(change(), DIGEST)
    assert outcomes(approved(run, ANN, ANN, still_needed=("b",))) == ["repeated", "counted"]
    assert outcomes(approved(run, ANN, ANN, BOB)) == ["counted", "repeated", "counted"]
    assert outcomes(approved(replanned(approved(run, ANN), "f" * 16), ANN)) == ["void", "counted"]
    finished = with_phase_finished(approved(run, ANN, ANN))
    assert outcomes(finished) == ["earlier phase"] * 2
    assert outcomes(approved(replanned(finished, "f" * 16), ANN))[1:] == [
        "earlier phase",
        "counted",
    ]
