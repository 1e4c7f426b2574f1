import hashlib

import pytest
from pydantic import ValidationError

from tests.support.datahub import dataset_urn
from tests.unit.incident.builders import ENDPOINT, JOB, asset, grant, granted, receipt
from tidegate.config import Settings
from tidegate.config.incidents import endpoint_fault
from tidegate.core.errors import BadInput
from tidegate.incident.playbooks import grant_type, plan_controls
from tidegate.incident.receipts import (
    classify,
    idempotency_key,
    in_doubt,
    late_receipt,
    latest,
    may_send,
    token_matches,
)

TABLE, MODEL = dataset_urn("orders"), dataset_urn("orders", "dbt")
[CONTROL] = granted()[1]
UNKNOWN = in_doubt("INC-1", CONTROL)
ACCEPTED, REFUSED = classify(UNKNOWN, 202, b""), classify(UNKNOWN, 409, b"")
SUCCEEDED, FAILED = (classify(UNKNOWN, 200, receipt(each)) for each in ("succeeded", "failed"))


@pytest.mark.parametrize(
    "endpoint", ["https://erp.example.com?a=b@c", "http://localhost:1/a", "http://[::1]:9/a"]
)
def test_https_and_loopback_are_allowed(endpoint):
    assert endpoint_fault(endpoint) is None


@pytest.mark.parametrize(
    "endpoint",
    [
        "http://erp.example.com/a?key=hidden",
        "http://localhost.example.com/a",
        "http://127.0.0.1.example.com/a",
        "https://user:hidden@erp.example.com/a",
        "https://user:hidden/x@erp.example.com/a",
        "https://user:hidden?x@erp.example.com/a",
        "https://erp.example.com/a#hidden",
        "https://erp.example.com/a#",
        "https://erp.example.com\\@localhost/",
        "https://erp.example.com/a\nb",
        "https://erp.example.com:99999/",
        "https://[::1/",
        "ftp://erp.example.com/",
        "erp.example.com/a?key=hidden",
    ],
)
def test_a_bad_endpoint_is_refused_in_a_grant_and_in_a_playbook(endpoint):
    with pytest.raises(ValidationError, match="the endpoint"):
        Settings(grants=[grant(endpoint)])
    [control] = granted(playbook=("ISSUE_PO", endpoint))[1]
    assert control.objection.startswith("The playbook's endpoint")
    assert "hidden" not in repr(control)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"target_urn": JOB.lower().replace("datajob", "dataJob")}, "names this target"),
        ({"entity_type": "DATASET"}, "entity type, DATA_JOB"),
        ({"business_action": "issue_po"}, "business action"),
        ({"endpoint": f"{ENDPOINT}/"}, "endpoint"),
        ({"endpoint": f"{ENDPOINT}?all=1"}, "endpoint"),
    ],
)
def test_a_grant_must_match_in_all_four(change, words):
    grants = Settings(grants=[grant(**change)]).grants
    [control] = plan_controls([asset({JOB: ("ISSUE_PO", ENDPOINT)})], grants)
    assert CONTROL.granted
    assert words in control.objection


def test_entity_types_are_spelt_as_in_datahub():
    kinds = ("dataJob", "mlModel", "mlModelGroup", "mlPrimaryKey")
    spelt = [grant_type(f"urn:li:{kind}:x") for kind in kinds]
    assert spelt == ["DATA_JOB", "MLMODEL", "MLMODEL_GROUP", "MLPRIMARY_KEY"]


def test_the_same_grant_twice_is_refused():
    with pytest.raises(ValidationError, match="listed twice"):
        Settings(grants=[grant(), grant(requires_approval=True)])


@pytest.mark.parametrize(
    ("on_table", "on_model", "expected"),
    [
        ((None, None), (None, None), []),
        ((None, None), ("ISSUE_PO", ENDPOINT), [(TABLE, True)]),
        (("ISSUE_PO", ENDPOINT), ("ISSUE_PO", ENDPOINT), [(TABLE, True)]),
        (("ISSUE_PO", None), (None, ENDPOINT), [(TABLE, True)]),
        (("ISSUE_PO", ENDPOINT), ("REFUND", ENDPOINT), [(MODEL, False), (TABLE, True)]),
    ],
)
def test_siblings_are_one_system(on_table, on_model, expected):
    grants = Settings(grants=[grant(target_urn=TABLE, entity_type="DATASET")]).grants
    controls = plan_controls([asset({TABLE: on_table, MODEL: on_model})], grants)
    assert [(each.target_urn, each.granted) for each in controls] == expected


def test_the_key_is_the_documented_digest_of_incident_target_and_action():
    [moved] = granted(f"{ENDPOINT}/v2", honours_key=True)[1]
    documented = hashlib.sha256(f'["INC-1","{JOB}","ISSUE_PO"]'.encode()).hexdigest()
    assert idempotency_key("INC-1", CONTROL) == idempotency_key("INC-1", moved) == documented


def test_only_a_receiver_that_honours_the_key_is_asked_again_in_doubt():
    earlier = (None, REFUSED, FAILED, UNKNOWN, ACCEPTED, SUCCEEDED)
    honouring = CONTROL.replace(honours_key=True)
    assert [may_send(CONTROL, each) for each in earlier] == [True] * 3 + [False] * 3
    assert [may_send(honouring, each) for each in earlier] == [True] * 5 + [False]


def test_a_refused_resend_leaves_the_doubt():
    assert latest(UNKNOWN, REFUSED) == UNKNOWN
    assert latest(ACCEPTED, UNKNOWN) == ACCEPTED
    assert latest(UNKNOWN, FAILED) == FAILED
    assert latest(REFUSED, UNKNOWN) == UNKNOWN
    assert latest(SUCCEEDED, FAILED) == SUCCEEDED


def test_a_late_receipt_settles_an_open_control_once():
    settled = late_receipt(ACCEPTED, receipt("succeeded"))
    assert (settled.status, settled.receipt_id) == ("succeeded", "r-1")
    assert late_receipt(settled, receipt("succeeded")) == settled
    for earlier, body in [
        (settled, receipt("failed")),
        (REFUSED, receipt("succeeded")),
        (UNKNOWN, receipt("pending")),
        (UNKNOWN, b"\xff"),
    ]:
        with pytest.raises(BadInput):
            late_receipt(earlier, body)


def test_only_the_grants_own_token_matches():
    assert token_matches("abc", "abc")
    for presented, expected in [("abd", "abc"), ("äbc", "abc"), ("", ""), (None, None)]:
        assert not token_matches(presented, expected)
