import hashlib

import pytest

from starter.cli.views.evidence import _print_gap
from tests.unit.change.evidence.builders import (
    BOARD,
    BOUND,
    DEMAND,
    HEAD,
    OTHER,
    REVENUE,
    Desk,
    case,
    suite,
    urn,
)
from tidegate.change.evidence.judging import MOST_RULINGS
from tidegate.change.evidence.model import ResultHistory
from tidegate.change.evidence.obligations import readiness
from tidegate.core.markdown import to_markdown
from tidegate.reports.evidence import evidence_prose, status_line

FAILURE = '<failure message="off by 3"/>'


def test_ready_only_when_every_obligation_is_met():
    desk, report = Desk(), suite(case())
    desk.submit(report)
    assert status_line(readiness(desk.standings)) == "Not ready: 1 of 2 downstream checks passed"
    assert desk.standings[0].result.artifact.sha256 == hashlib.sha256(report.encode()).hexdigest()
    assert "It has no owner, so an owner of the changed table" in to_markdown(
        evidence_prose(desk.standings, DEMAND)
    )
    desk.submit(suite(case(asset=BOARD.asset)))
    assert readiness(desk.standings).ready
    assert "attest" not in to_markdown(evidence_prose(desk.standings, DEMAND))
    assert ResultHistory.model_validate_json(desk.ledger.model_dump_json()) == desk.ledger


@pytest.mark.parametrize(
    "given",
    [
        {"asset": REVENUE.siblings[0]},
        {"asset": "model.shop.revenue"},
        {"asset": "MARTS.Revenue"},
        {"field": "id, TOTAL"},
        {"revision": HEAD[:7]},
    ],
)
def test_other_names_for_the_same_thing_count(given):
    assert Desk().submit(suite(case(**given))).counts == {"accepted": 1}


@pytest.mark.parametrize(
    ("binding", "value"),
    [
        ("revision", OTHER),
        ("revision", HEAD[:3]),
        ("schema_hash", "0"),
        ("environment", "laptop"),
        ("field", "id"),
        ("asset", urn("elsewhere.revenue")),
        *((binding, "") for binding in BOUND),
    ],
)
def test_a_binding_that_differs_or_is_missing_is_named(binding, value):
    desk = Desk()
    [remark] = desk.submit(suite(case(**{binding: value}))).remarks
    assert remark.bindings == (binding,)
    assert value in remark.reason
    assert desk.statuses == ["missing", "missing"]


def test_a_name_that_two_consumers_share_meets_neither():
    desk = Desk(DEMAND.replace(obligations=(REVENUE, BOARD.replace(name="Revenue"))))
    assert desk.submit(suite(case(asset="revenue"))).counts == {"unmapped": 1}


@pytest.mark.parametrize("demand", [DEMAND.replace(ci_run="2"), DEMAND.replace(revisions={})])
def test_another_ci_run_or_no_revision_yet_refuses(demand):
    assert Desk(demand).submit(suite(case())).counts == {"refused": 1}


def test_a_flag_fills_a_binding_and_never_overrides_one():
    desk, unbound = Desk(), suite(case(revision=""))
    assert desk.submit(suite(case(revision=OTHER)), revision=HEAD).counts == {"refused": 1}
    assert desk.submit(unbound).counts == {"refused": 1}
    assert desk.submit(unbound, revision=HEAD, ci_run="9").counts == {"accepted": 1}
    result = desk.standings[0].result
    assert (result.claimed, result.submitted_by, result.ci_run) == (("revision",), "ada", "1")


def test_a_push_voids_its_own_obligations_and_no_flag_revives_the_file():
    desk, report = Desk(), suite(case(revision=""))
    desk.submit(report, revision=HEAD)
    desk.submit(suite(case(asset=BOARD.asset)))
    desk.demand = DEMAND.replace(revisions={"revenue": OTHER, "board": HEAD})
    assert desk.submit(report, revision=OTHER).counts == {"refused": 1}
    assert desk.statuses == ["voided", "met"]
    desk.demand = DEMAND.replace(schema_hash="new")
    assert desk.statuses == ["voided", "voided"]


def test_only_a_later_run_of_the_same_test_answers_a_failure():
    desk, passing = Desk(), suite(case(), hour=2)
    failing = suite(case(FAILURE, ci_run="2"), hour=3)
    desk.submit(passing)
    desk.submit(failing)
    for attempt in (
        passing,
        passing + "\n",
        suite(case()),
        suite(case(ci_run="0"), hour=1),
        suite(case(name="test_other", ci_run="3"), hour=4),
    ):
        desk.submit(attempt)
        assert desk.statuses[0] == "failed"
    desk.submit(suite(case(ci_run="2"), hour=5))
    assert desk.submit(failing).counts == {"duplicate": 1}
    assert desk.statuses[0] == "met"


def test_a_failure_undoes_its_pass_without_properties_but_not_from_another_revision():
    desk = Desk()
    desk.submit(suite(case()))
    desk.submit(suite(case(FAILURE, revision=OTHER)))
    assert desk.statuses[0] == "met"
    desk.submit(suite('<testcase name="test_it"><error/></testcase>'))
    assert desk.statuses[0] == "failed"


def test_every_case_is_accounted_for_and_a_test_listed_twice_counts_as_its_worse_self():
    desk = Desk()
    others = [case(name=f"t{n}", asset="") for n in range(MOST_RULINGS + 5)]
    receipt = desk.submit(
        suite(case(), case(FAILURE), case("<skipped/>", "s"), case("<flakyError/>", "f"), *others)
    )
    assert receipt.counts == {"failed": 1, "duplicate": 1, "skipped": 1, "flaky": 1, "unmapped": 25}
    assert sum(each.ruling == "unmapped" for each in receipt.remarks) == MOST_RULINGS
    assert desk.statuses == ["failed", "missing"]


def test_a_module_that_cannot_be_loaded_undoes_the_passes_of_its_tests():
    desk = Desk()
    desk.submit(suite(case(name="tests.test_orders::test_it")))
    desk.submit(suite('<testcase classname="" name="tests.test_order"><error/></testcase>'))
    assert desk.statuses[0] == "met"
    broken = suite('<testcase classname="" name="tests.test_orders"><error/></testcase>')
    assert desk.submit(broken).counts == {"failed": 1}
    assert desk.statuses[0] == "failed"


def test_a_gap_with_a_failed_test_names_it_and_proposes_no_other(capsys):
    desk = Desk()
    desk.submit(suite(case(FAILURE)))
    _print_gap(desk.standings[0])
    said = capsys.readouterr().out
    assert "test_it failed" in said
    assert "not written yet" not in said
