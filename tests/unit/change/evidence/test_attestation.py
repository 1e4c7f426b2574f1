import pytest

from tests.unit.change.evidence.builders import (
    BOARD,
    DEMAND,
    HEAD,
    NOW,
    OTHER,
    REVENUE,
    Desk,
    case,
    read,
    suite,
    urn,
)
from tidegate.change.evidence.attestation import attestation_results, why_not_attester
from tidegate.change.evidence.judging import judge_report
from tidegate.change.evidence.model import EvidenceReport, ResultHistory
from tidegate.change.evidence.obligations import readiness
from tidegate.core.errors import BadInput
from tidegate.core.markdown import to_markdown
from tidegate.reports.evidence import evidence_prose, status_line
from tidegate.runs.messages import Message

SAID = Message(principal="urn:li:corpuser:bo", finding="board", comment="Fine", revision=HEAD[:12])


def attest(desk, **fields):
    report = EvidenceReport(demand=desk.demand, heads={}, standings=desk.standings)
    results = attestation_results(report, SAID.replace(**fields), NOW)
    desk.ledger = ResultHistory(results=(*desk.ledger.results, *results))


def test_an_attestation_is_labelled_and_a_push_voids_it():
    desk = Desk()
    attest(desk)
    assert status_line(readiness(desk.standings)).endswith(
        "1 of 2 downstream checks passed, 1 on a person's word"
    )
    text = to_markdown(evidence_prose(desk.standings, DEMAND))
    assert f"`bo's attestation` at {HEAD[:12]}, not a test: Fine" in text
    assert "A draft for `shop.marts.revenue`" in text
    desk.demand = DEMAND.replace(revisions={"board": OTHER})
    assert desk.statuses == ["missing", "voided"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"finding": "revenue"}, "A test can reach"),
        ({"finding": "bored"}, "does not single out"),
        ({"revision": OTHER}, "not the current revision"),
        ({"revision": HEAD[:2]}, "not the current revision"),
        ({"revision": ""}, "not the current revision"),
        ({"comment": " "}, "needs a reason"),
    ],
)
def test_an_attestation_that_is_not_bound_is_refused(fields, words):
    with pytest.raises(BadInput, match=words):
        attest(Desk(), **fields)


def test_an_attestation_does_not_clear_a_failed_test():
    desk = Desk()
    desk.submit(suite(case("<failure/>", asset=BOARD.asset)))
    with pytest.raises(BadInput, match="has failed"):
        attest(desk)


@pytest.mark.parametrize(
    ("owners", "entitled"),
    [(["bo", "asker"], ["bo"]), (["asker"], ["deputy"]), ([], ["deputy"])],
)
def test_an_owner_attests_or_else_a_deputy_and_never_the_requester(owners, entitled):
    facts = {"requester": "Asker", "owners": owners, "deputies": ["deputy", "asker"]}
    users = ("asker", "bo", "deputy", "stranger")
    assert [each for each in users if not why_not_attester(each, "Board", **facts)] == entitled


def test_the_requesters_report_passes_only_for_what_a_test_can_reach():
    report = read(suite(case(), case(name="I opened it", asset=BOARD.asset)))
    history, summary = judge_report(
        ResultHistory(), DEMAND, report, claims={}, by="ada", at=NOW, by_requester=True
    )
    assert summary.counts == {"accepted": 1, "refused": 1}
    assert [each.obligation for each in history.results] == [REVENUE.id]


def test_a_bi_tools_dataset_is_attested_unless_its_code_is_in_a_repository():
    explore = BOARD.replace(asset=urn("shop.explore.orders", "looker"))
    assert explore.is_attestable
    assert not explore.replace(repositories=("acme/looker",)).is_attestable


def test_a_refusal_calls_people_by_their_names():
    name = {"u1": "Ann Lee", "u2": "Bob Ray"}.get
    said = why_not_attester("u1", "Board", requester=None, owners=["u2"], deputies=[], name=name)
    assert said == "Ann Lee is not an owner of Board in DataHub. Those who can: Bob Ray."
