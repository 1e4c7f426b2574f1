"""What a blocked run advises, given the other runs, and when a doubt is announced."""

from datetime import timedelta

import pytest

from tests.unit.change.test_rules import NOW, change
from tests.unit.reports.test_summary import as_kind, ended
from tidegate.change.rules import blocked, conflict_reason
from tidegate.core.changes import Ambiguity
from tidegate.drift import doubts
from tidegate.drift.rules import DriftRun, blocked_before_planning
from tidegate.reports.summary import summary_of
from tidegate.reports.summary.relatives import with_relatives
from tidegate.runs.chat import ChatState, is_card_due, needs_people
from tidegate.runs.endings import CANCELLED
from tidegate.runs.messages import JudgedMessage, Message
from tidegate.runs.plan import SchemaProgress
from tidegate.runs.relatives import Relation, Relative, Relatives
from tidegate.runs.state import Ending, Policy, State

OPEN = change(blocks=("An assertion fails.",))
BLOCKED = ended(OPEN, blocked(OPEN))
RIVAL = change().replace(key=OPEN.key.replace(fingerprint="other"), state=State.WAITING)
CONFLICT = Ending(state=State.BLOCKED, reason=conflict_reason(RIVAL.id, OPEN.changes))
OUTDONE = ended(OPEN.replace(plan=None, rival=RIVAL.id), CONFLICT)


def overridden(run, refusal=None):
    message = Message(principal="urn:li:corpuser:ann")
    verdict = JudgedMessage(action="override", message=message, at=NOW, refusal=refusal)
    return run.replace(attempt=2, started_at=NOW + timedelta(hours=1), verdicts=(verdict,))


def advice(run, relation=None, other=None, **more):
    relatives = Relatives((Relative(relation, other),) if other else (), **more)
    summary = with_relatives(summary_of(run), run, relatives)
    return summary.now, [each.arguments.get("run", each.action) for each in summary.next]


def test_an_override_is_advised_only_while_it_can_work():
    assert advice(BLOCKED)[1] == ["retry", "override"]
    assert "tidegate override" not in BLOCKED.ending.reason

    later = overridden(change().replace(state=State.WAITING))
    now, steps = advice(BLOCKED, Relation.LATER_ATTEMPT, later)
    assert ("by ann, which counted" in now, steps) == (True, [later.id])

    now, steps = advice(BLOCKED, Relation.HOLDS_COLUMN, RIVAL)
    assert (CONFLICT.reason in now, steps) == (True, [RIVAL.id])

    now, steps = advice(BLOCKED, outdated="It has no such column.")
    assert ("no such column" in now, steps) == (True, ["fix"])


def test_what_stopped_a_later_attempt_is_shown_on_the_first():
    refused = overridden(OPEN, "Ann is no owner.")
    assert "Ann is no owner." in blocked(refused).reason
    later = ended(refused, blocked(refused))
    assert "Ann is no owner." in advice(BLOCKED, Relation.LATER_ATTEMPT, later)[0]
    assert CONFLICT.reason in advice(BLOCKED, Relation.LATER_ATTEMPT, overridden(OUTDONE))[0]


def test_a_run_that_lost_its_column_is_tried_again_only_once_the_rival_has_ended():
    assert advice(OUTDONE, Relation.HOLDS_COLUMN, RIVAL) == (CONFLICT.reason, [RIVAL.id])
    now, steps = advice(OUTDONE, Relation.HELD_COLUMN, ended(RIVAL, CANCELLED))
    assert ("has since ended cancelled" in now, steps) == (True, ["retry"])


def doubtful(*columns, **fields):
    gone = tuple(Ambiguity(column=each, candidates=("x", "y")) for each in columns)
    start = {"published": False, "may_write": True, "plan": None, "proposals": ()}
    return as_kind(DriftRun, "drift", ambiguities=gone, **start | fields)


def asking(*columns):
    run = doubtful(*columns)
    return ended(run.replace(announced=doubts.doubts_of(run)), blocked_before_planning(run))


@pytest.mark.parametrize("barrier", [{"may_write": False}, {"policy": Policy(shadow=True)}])
def test_no_doubt_is_announced_where_nothing_may_be_written(barrier):
    assert doubts.has_news(doubtful("a"))
    assert not doubts.has_news(doubtful("a", **barrier))


def test_a_doubt_is_announced_once_and_its_question_is_closed_once():
    first = asking("a", "b")
    assert needs_people(first)
    assert is_card_due(first, ChatState())
    progress = SchemaProgress(origin=1, questions=doubts.open_questions([first]))

    assert not doubts.has_news(doubtful("b", progress=progress))
    assert doubts.has_news(doubtful("b", "c", progress=progress))
    assert doubts.questions_to_close(doubtful("b", progress=progress)) == []
    repair = doubtful(progress=progress, published=True)
    assert [each.id for each in doubts.questions_to_close(repair)] == [first.id]
    assert doubts.open_questions([first, repair.replace(answered=(first.id,))]) == ()
