"""Runs whose lineage and receipts the page has to show."""

from datetime import UTC, datetime

from tidegate.catalog.lineage import Consumer, Impact
from tidegate.catalog.model import Dataset
from tidegate.core.changes import Rename
from tidegate.core.urns import entity_type, platform_of, short_name
from tidegate.drift.rules import DriftRun
from tidegate.incident.model import IncidentReport, IncidentRun, IncidentState, Receipt
from tidegate.incident.rules import incident_key
from tidegate.kinds import RunRequest
from tidegate.runs.keys import run_key

_URN = "urn:li:dataset:(urn:li:dataPlatform:postgres,shop.main.{},PROD)"
TABLE = Dataset(urn=_URN.format("orders"), table="shop.main.orders", platform="postgres")
BOARD = "urn:li:dashboard:(powerbi,66-77)"
JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,buying,prod),orders)"
OWNER = "urn:li:corpuser:1f0c"
NOW = datetime.now(UTC)


def long_impact():
    """Twenty direct readers, and a dashboard at the end of a chain."""
    chain = (TABLE.urn, *(_URN.format(f"step_{n}") for n in range(5)), BOARD)
    routes = [chain[:end] for end in range(2, len(chain) + 1)]
    routes += [(TABLE.urn, _URN.format(f"reader_{n}")) for n in range(19)]
    consumers = (
        Consumer(
            urn=route[-1],
            entity_type=entity_type(route[-1]),
            name="Sales" if route[-1] == BOARD else short_name(route[-1]),
            platform=platform_of(route[-1]),
            route=route,
            precision="dataset",
            direct=len(route) == 2,
            owners=(OWNER,),
        )
        for route in routes
    )
    return Impact(dataset=TABLE.urn, columns=("email",), consumers=tuple(consumers))


def drift_run(dataset=TABLE, column="email") -> DriftRun:
    request = RunRequest.about(dataset, run_key("drift", dataset, [column], 1, shadow=False))
    changes = (Rename(column=column, new_name="mail"),)
    return request.new_run(NOW).replace(dataset=dataset, changes=changes)


def incident_run(*statuses):
    alarm = IncidentReport(incident_id="INC-7")
    receipts = tuple(
        Receipt(
            target_urn=JOB,
            business_action="ISSUE_PO",
            endpoint="https://erp.example/undo",
            idempotency_key=str(number),
            status=status,
            reason="The receiver said so.",
        )
        for number, status in enumerate(statuses)
    )
    return IncidentRun(
        key=incident_key(TABLE, alarm),
        dataset=TABLE,
        started_at=NOW,
        updated_at=NOW,
        response=IncidentState(alarm=alarm, former=receipts),
    )
