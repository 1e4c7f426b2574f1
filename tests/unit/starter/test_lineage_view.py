"""What a reviewer is told of assets, people and undo requests."""

import asyncio

import pytest

from starter.service.page.lineage_view import lineage_view
from starter.service.page.receipts_view import receipts_view
from tests.support.lineage import BOARD, JOB, OWNER, TABLE, drift_run, incident_run, long_impact
from tidegate.catalog.model import Aspect
from tidegate.catalog.naming import asset_label
from tidegate.clients.datahub.users import read_people
from tidegate.incident.model import ExposedAsset, Exposure
from tidegate.incident.rules import impact_of
from tidegate.reports.kinds import presenter_of
from tidegate.reports.names import person
from tidegate.runs.planning import compose_plan, summarize_plan


@pytest.mark.parametrize(
    ("urn", "name", "label"),
    [
        ("urn:li:dashboard:(powerbi,66-77)", "Sales", "Sales (Power BI dashboard)"),
        ("urn:li:mlModel:(urn:li:dataPlatform:mlflow,churn,PROD)", "", "churn (MLflow ML model)"),
        ("urn:li:aiAgent:helper", "", "helper (ai agent)"),
    ],
)
def test_an_asset_is_worded_with_its_type_and_platform(urn, name, label):
    assert asset_label(urn, name) == label


def test_names_are_read_in_one_batch_and_namesakes_are_told_apart():
    held = {
        "corpuser:1": {
            "corpUserInfo": {"firstName": "Ann", "lastName": "Lee"},
            "corpUserEditableInfo": {"displayName": "The boss"},
        },
        "corpuser:2": {"corpUserEditableInfo": {"displayName": "Ann Lee"}},
        "corpuser:3": {},
        "corpGroup:4": {"corpGroupInfo": {"displayName": "Data\nteam"}},
    }
    asked = []

    class Client:
        async def read_many(self, wanted):
            asked.append(wanted)
            return {
                f"urn:li:{key}": {name: Aspect(value=v, version=1) for name, v in aspects.items()}
                for key, aspects in held.items()
            }

    names = asyncio.run(read_people(Client(), (f"urn:li:{key}" for key in held)))
    assert list(names.values()) == ["Ann Lee (1)", "Ann Lee (2)", "Data team"]
    assert len(asked) == 1


def test_a_renamed_owner_changes_no_digest():
    run = drift_run()
    plan = compose_plan(run, long_impact(), {}, None)
    assert "people" not in plan.model_dump()
    named = plan.replace(people={OWNER: "Ann Lee"})
    run = run.replace(plan=summarize_plan(TABLE, (), named, ""))
    assert person(run, OWNER) == "Ann Lee"
    assert compose_plan(run, long_impact(), {}, named).digest == plan.digest


def test_a_far_dashboard_leads_and_says_why_it_is_not_judged():
    run = drift_run()
    plan = compose_plan(run, long_impact(), {}, None).replace(people={OWNER: "Ann Lee"})
    first, second, *_ = lineage_view(run, plan)["assets"]
    assert (first["name"], first["kind"]) == ("Sales", "Power BI dashboard")
    assert (first["owners"], first["verdict"]) == (["Ann Lee"], "not judged")
    assert "only through other assets" in first["why"]
    assert second["verdict"] == "needs a person"


def test_an_incidents_map_keeps_indirect_routes():
    route = (TABLE.urn, JOB, BOARD)
    assets = (ExposedAsset(urn=JOB, name="buy"), ExposedAsset(urn=BOARD, name="S", route=route))
    run = incident_run()
    plan = compose_plan(run, impact_of(TABLE.urn, Exposure(assets=assets)), {}, None)
    assert lineage_view(run, plan)["assets"][0]["route"] == list(route)


def test_receipts_speak_of_an_undo_and_the_worst_come_first():
    run = incident_run("succeeded", "outcome_unknown", "failed")
    outcomes = [each["outcome"] for each in receipts_view(run)]
    assert outcomes == ["not undone", "unknown whether undone", "undone"]
    last = dict(presenter_of(run).rows())["Receipts"][-1]
    assert last.startswith("Undo ISSUE_PO in buying.orders (Airflow job): undone.")
