"""What a run says of its sick parts, and what a retry may change."""

from datetime import UTC, datetime

import pytest

from tidegate.catalog.model import Dataset
from tidegate.reports.status import headline
from tidegate.runs.faults import PartFault, with_untidied
from tidegate.runs.forge import Ticket
from tidegate.runs.keys import RunKey
from tidegate.runs.state import Policy, Run, State

NOW = datetime(2026, 1, 1, tzinfo=UTC)
RUN = Run(
    key=RunKey(kind="drift", name="orders", fingerprint="0" * 10, version=1),
    dataset=Dataset(urn="urn:li:dataset:x", table="orders", platform="postgres"),
    started_at=NOW,
    updated_at=NOW,
)


def fault(part, task="close the pull request"):
    return PartFault(part=part, task=task, why="It is down.", since=NOW)


def test_an_ending_names_the_first_few_things_that_were_not_tidied():
    assert with_untidied("Cancelled.", []) == "Cancelled."
    told = with_untidied("Cancelled.", [fault(f"acme/{name}") for name in "abcde"])
    assert told.startswith("Cancelled. Could not close the pull request in acme/a.")
    assert told.endswith("in acme/c. 2 more could not be tidied.")


def test_a_sick_part_is_told_without_saying_that_the_run_cannot_go_on():
    run = RUN.replace(state=State.PUBLISHING, faults=(fault("Jira", "open the ticket"),))
    assert headline(run) == "Publishing the plan. Could not open the ticket in Jira: It is down."
    assert (run.fault_in("Jira", "post a reminder"), run.fault_in("acme/a")) == (None, None)


@pytest.mark.parametrize(("lost", "is_replaced"), [(0, True), (1, True), (2, False)])
def test_a_deleted_ticket_is_replaced_only_once(lost, is_replaced):
    gone = (Ticket(id="1", key="DATA-1", url="https://jira.example/browse/DATA-1"),) * lost
    run = RUN.replace(policy=Policy(tickets=True), published=True, lost_tickets=gone)
    assert run.lacks_ticket is is_replaced


def test_a_new_policy_never_makes_a_shadow_run_live():
    run = RUN.replace(policy=Policy(shadow=True)).with_policy(Policy(repositories=("acme/a",)))
    assert (run.shadow, run.policy.repositories) == (True, ("acme/a",))
