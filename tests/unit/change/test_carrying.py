"""When an approval carries over to a later phase, and what is said when it does not."""

from datetime import timedelta

import pytest

from tests.unit.change.migration.repositories import ORDERS, dbt_project, merge, request
from tests.unit.change.test_rules import APPROVAL, NOW, change
from tidegate.catalog.lineage import Consumer, Impact
from tidegate.change.carrying import (
    may_carry,
    why_not_carried,
    with_approval_carried,
    with_approval_lapsed,
)
from tidegate.change.migration.package import edit_phase
from tidegate.change.model import StandingApproval
from tidegate.change.rules import Stage, Step, next_step, stage_of, with_phase_finished
from tidegate.patching.model import FilePatch, PatchReport
from tidegate.reports.carrying import carried_approvals, why_approval_lapsed
from tidegate.runs.forecast import Forecast, ForecastSummary, RepoForecast
from tidegate.runs.plan import Plan, RunFinding
from tidegate.runs.state import Policy

CHART = "urn:li:chart:(looker,sales)"
FORECAST = Forecast(
    level="low",
    affected=(CHART,),
    owners={CHART: ("ann",)},
    repositories={"a/b": RepoForecast(edited=("a.sql",), for_people=("b.py",), builds=("a",))},
    statements={},
    lineage_complete=True,
    without_usage=False,
)
SHOWN = ForecastSummary(address="", phases=(), files=1, first_files={}, without_usage=False)
OVERRIDE = APPROVAL.replace(action="override")


def later(phase="migrate", approval=APPROVAL, **migration):
    standing = StandingApproval(
        phase="expand", plan_digest="p", approval=approval, approvals=(approval,), forecast=SHOWN
    )
    return change(phase, standing=standing, **migration)


def why(run=None, forecast=FORECAST, *, owners=("ann",), gaps=(), file=(), builds=("a",), **plan):
    chart = Consumer(
        urn=CHART, entity_type="chart", name="", route=(), precision="dataset", owners=owners
    )
    impact = Impact(dataset="urn", consumers=[chart], gaps=gaps)
    usual = {"digest": "", "impact": impact, "affected": (CHART,), "covered": (), "findings": ()}
    patch = FilePatch(**{"path": "a.sql", "status": "patched"} | dict(file))
    reports = {"a/b": PatchReport(files=(patch,), affected_builds=builds)}
    return why_not_carried(run or later(), forecast, Plan(**usual | plan), reports)


def finding(**place):
    return {"findings": [RunFinding(id="f", reason="", line=1, **place)]}


def with_outlook(**fields):
    migration = later().migration
    return later().replace(migration=migration.replace(outlook=migration.outlook.replace(**fields)))


@pytest.mark.parametrize(
    "now",
    [
        {},
        {"affected": ()},
        {"file": {"path": "V9__views.sql", "action": "create"}},
        finding(repository="a/b", path="b.py"),
        finding(urn=CHART),
        {"forecast": FORECAST.replace(level="high")},
        {"run": later(overrides=(OVERRIDE.replace(at=NOW - timedelta(1)),))},
        {"run": later(without_usage=True), "forecast": FORECAST.replace(without_usage=True)},
    ],
)
def test_what_was_foreseen_carries(now):
    assert why(**now) is None


@pytest.mark.parametrize(
    ("now", "words"),
    [
        ({"run": with_outlook(level="high")}, "risen from low to high"),
        ({"affected": (CHART, "urn:li:chart:(looker,new)")}, "also affects"),
        ({"owners": ("ann", "bob")}, "owners of"),
        ({"gaps": ("Cut off.",)}, "partial"),
        ({"file": {"path": "new.sql"}}, "not foreseen in a/b: new.sql"),
        ({"file": {"action": "create"}, "forecast": FORECAST.replace(repositories={})}, "a/b"),
        ({"builds": ("a", "view")}, "A reader was not foreseen"),
        (finding(repository="a/b", path="a.sql"), "A finding"),
        ({"run": with_outlook(statements={"migrate": "drop"})}, "statements"),
        ({"run": later(approval=OVERRIDE)}, "an override"),
        ({"run": later(overrides=(OVERRIDE.replace(at=NOW + timedelta(1)),))}, "overridden"),
        ({"run": later("contract", without_usage=True)}, "nobody has vouched"),
    ],
)
def test_a_departure_is_named(now, words):
    assert words in why(**now)


def test_a_carried_phase_waits_for_its_pull_requests_and_is_recorded_as_carried():
    assert next_step(later(), after=Step.UPDATE_PLAN) is Step.CARRY_APPROVAL
    run = with_approval_carried(later())

    assert (stage_of(run), bool(run.waiting_for)) == (Stage.APPROVED, True)
    run = with_phase_finished(run)
    assert (run.approval, may_carry(run), run.migration.standing.phase) == (None, True, "expand")
    [said] = carried_approvals(run)
    assert said.startswith("The approval of the expand phase")
    assert said.endswith("carried over to migrate.")


def test_a_lapsed_approval_never_carries_again_and_the_run_says_why():
    run = with_approval_lapsed(with_approval_carried(later()), "Because.")

    assert (run.approval, may_carry(run), carried_approvals(run)) == (None, False, [])
    assert why_approval_lapsed(run).endswith("does not carry over. Because.")


def test_a_run_that_began_without_carrying_does_not_take_it_up_at_a_retry():
    assert change().with_policy(Policy(carries_approval=True)).phases_to_foresee == ()


@pytest.mark.parametrize("commit_notes", [False, True])
def test_the_first_forecast_names_every_file_that_the_phases_edit(tmp_path, commit_notes):
    files = {
        "models/orders.yml": "models:\n  - name: orders\n    columns:\n      - name: amount\n",
        "models/everything.sql": f"select * from {ORDERS}",
        "models/sums.sql": f"select sum(amount) as paid from {ORDERS}",
        "models/ids.sql": f"select id from {ORDERS}",
    }
    folder, asked = dbt_project(tmp_path, files), request(commit_notes=commit_notes)
    phases = ("expand", "migrate", "contract")

    forecast = edit_phase(folder, asked, "pin", later=phases).later

    edited = {path for phase in phases for path in merge(folder, asked, phase)}
    assert set(forecast.edited) == {path for path in edited if "/contract/" not in path}
    assert forecast.for_people == ()
