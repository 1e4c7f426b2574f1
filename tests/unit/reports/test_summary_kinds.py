"""The summaries of guesses, bursts, direct changes and open retirements."""

import pytest

from tests.unit.change.test_rules import APPROVAL, NOW, change
from tests.unit.reports.test_summary import ANN, as_kind, due
from tidegate.change.direct.model import DirectSummary
from tidegate.core.changes import Ambiguity, Drop, Move, Rename, Supersede
from tidegate.core.place import Place
from tidegate.drift.burst import BurstRun
from tidegate.drift.rules import DriftRun
from tidegate.finops.model import FinOpsRun, Retirement, UsageAssessment
from tidegate.reports.summary import summary_of
from tidegate.runs.altered import TableProgress
from tidegate.runs.state import Ending, State

STATED = Rename(column="a", new_name="b")
GUESSED = Rename(column="x", new_name="y", inferred_because="same type")


def table(name, *changes, **fields):
    run = as_kind(DriftRun, "drift", changes=changes, **fields)
    dataset = run.dataset.replace(urn=name, table=name, owners=(ANN,))
    return run.replace(key=run.key.replace(name=name), dataset=dataset)


def burst(*tables):
    return as_kind(BurstRun, "drift", tables=()).with_tables(tables)


@pytest.mark.parametrize(
    ("run", "guess"),
    [
        (table("t", STATED, GUESSED, Drop(column="c")), "The rename of x is a guess"),
        (
            table("t", Supersede(column="x", new_name="y", inferred_because="it is empty")),
            "The replacement of x is a guess",
        ),
        (
            table("t", GUESSED, place=Place(move=Move(new_table="u"), inferred_because="alike")),
            "The move and the rename of x are guesses",
        ),
        (burst(table("t", STATED), table("u", GUESSED)), "The rename of u.x is a guess"),
    ],
)
def test_a_drift_says_which_of_its_changes_are_guesses(run, guess):
    assert guess in summary_of(run).happened


def test_a_burst_names_its_tables_and_asks_an_owner_of_each():
    run = burst(*(table(name, STATED) for name in "tuvwx"))
    summary = summary_of(run)
    assert summary.happened == "5 tables changed together: t, u, v and 2 more."
    assert due(run) == ["approve", "merge"]
    assert summary.next[0].who.startswith("An owner for each table")
    assert summary_of(run.replace(still_needed=("Bob Ray",))).next[0].who == "Bob Ray"


def test_a_doubt_in_a_burst_is_asked_of_its_own_table():
    doubt = Ambiguity(column="x", candidates=("y", "z"))
    step = summary_of(burst(table("t", STATED), table("u", ambiguities=(doubt,)))).next[0]
    assert step.what == "Say whether u.x was renamed to y or z, or dropped."
    assert step.command.startswith("tidegate drift u --rename x:y")


def direct(late_readers=None, **facts):
    tables = (TableProgress(urn="t", table="t", shown_in=2), TableProgress(urn="m", table="mart"))
    progress = DirectSummary(tables=tables, late_readers=late_readers)
    return change("direct", ("direct",), direct=progress, released="plan", **facts)


def test_a_direct_change_is_reviewed_merged_and_deployed():
    assert due(direct(pull="open")) == ["approve", "merge", "deploy"]
    assert "Phase" not in summary_of(direct(pull="open")).now
    [deploy] = summary_of(direct(pull="merged", approved=True)).next
    assert "let DataHub ingest mart." in deploy.what


def test_a_reader_that_came_during_a_direct_change_is_left_to_check():
    ending = Ending(state=State.COMPLETED_WITH_ISSUES, reason="A reader is new.")
    run = direct(("Sales",), pull="merged", approved=True)
    [step] = summary_of(run.replace(ending=ending, state=ending.state)).next
    assert step.what.startswith("Check Sales")


def retirement(*, notice_passed=False, **fields):
    run = as_kind(FinOpsRun, "finops", requested_by=ANN, **fields)
    usage = UsageAssessment(dataset=run.dataset, verdict="candidate", reasons=())
    progress = Retirement(
        judgement=usage, statement="drop table t;", notice_ends=NOW, notice_passed=notice_passed
    )
    return run.replace(retirement=progress)


def test_an_open_retirement_awaits_approval_notice_and_merge_and_offers_no_drop():
    summary = summary_of(retirement())
    assert "It is not retired yet." in summary.now
    assert [each.action for each in summary.next] == ["approve", "wait", "merge"]
    assert "ends on 2026-01-01" in summary.next[1].what
    assert "drop table" not in summary.model_dump_json()
    assert due(retirement(notice_passed=True, approval=APPROVAL)) == ["merge"]


def test_a_table_that_is_still_built_after_the_merge_has_a_step():
    merged = change(pull="merged").proposals
    run = retirement(notice_passed=True, approval=APPROVAL, proposals=merged)
    [step] = summary_of(run).next
    assert step.what == "Disable the model that builds t."
