import pytest

from tests.unit.incident.builders import granted, receipt
from tidegate.incident.model import Exposure, IncidentReport
from tidegate.incident.receipts import classify, in_doubt
from tidegate.incident.rules import plan_steps

[CONTROL] = granted()[1]
FAILED = classify(in_doubt("INC-1", CONTROL), 200, receipt("failed"))


@pytest.mark.parametrize(
    "controls", [[CONTROL.replace(objection="No grant.")], []], ids=["no grant", "no playbook"]
)
def test_a_failed_receipt_outlives_its_grant_and_its_playbook(controls):
    report = IncidentReport(incident_id="INC-1")
    state = plan_steps(report, Exposure(), controls, {FAILED.idempotency_key: FAILED})
    assert (state.receipts, any(step.due for step in state.steps)) == ((FAILED,), False)
