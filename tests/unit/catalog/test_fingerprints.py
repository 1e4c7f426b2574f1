"""Facts compared, and which differences a plan predicts."""

from datetime import UTC, datetime, timedelta

import pytest

from tests.unit.change.test_rules import change
from tidegate.catalog.fingerprints.computing import compare, fingerprint_of
from tidegate.catalog.fingerprints.model import ApprovalBaseline, CatalogFingerprint
from tidegate.catalog.lineage import Consumer, Impact
from tidegate.catalog.model import Column, Dataset
from tidegate.catalog.snapshot import AssertionState, CatalogSnapshot, Label
from tidegate.change.model import ChangeAnalysisSummary, ChangeRun, Migration
from tidegate.core.changes import Rename
from tidegate.drift.rules import DriftRun
from tidegate.runs.approval_baseline import (
    is_recheck_due,
    next_baseline,
    progress_digest,
    unexpected_differences,
)
from tidegate.runs.keys import RunKey
from tidegate.runs.messages import JudgedMessage, Message
from tidegate.runs.plan import PlanSummary

NOW = datetime(2026, 1, 1, tzinfo=UTC)
URN = "urn:li:dataset:(urn:li:dataPlatform:postgres,shop.orders,PROD)"
COLUMNS = {"id": "int", "amount": "numeric"}
BOTH = COLUMNS | {"amount_eur": "numeric"}
PII = ("urn:li:glossaryTerm:PII", "amount")


def facts(
    columns=COLUMNS,
    labels=(PII,),
    charts=("sales",),
    owners=("ann",),
    failing=False,
    gaps=(),
    tables=(),
):
    consumers = [
        Consumer(urn=urn, entity_type="chart", name=name, route=(URN, urn), precision="dataset")
        for name in charts
        for urn in [f"urn:li:chart:(looker,{name})"]
    ]
    people = [f"urn:li:corpuser:{name}" for name in owners]
    tests = [] if failing is None else [AssertionState(urn="urn:li:assertion:ids", failing=failing)]
    snapshot = CatalogSnapshot(
        taken_at=NOW,
        dataset=Dataset(urn=URN, table="shop.orders", platform="postgres", owners=people),
        schema_version=1,
        columns=[Column(name=name, type=kind) for name, kind in columns.items()],
        impact=Impact(dataset=URN, consumers=[*consumers, *tables], gaps=gaps),
        schemas={},
        labels=[Label(urn=urn, name="", column=column, holder=URN) for urn, column in labels],
        assertions=tests,
    )
    return fingerprint_of(snapshot, "pending")


def told(before, now, outcome="changed"):
    return [each.text for each in compare(before, now) if each.outcome == outcome]


@pytest.mark.parametrize(
    ("now", "sentence"),
    [
        ({"columns": BOTH}, "The column amount_eur was added."),
        ({"columns": COLUMNS | {"id": "text"}}, "The column id changed from int to text."),
        ({"labels": ()}, "The term PII was removed from amount."),
        ({"labels": (PII, ("urn:li:tag:Gold", "amount"))}, "The tag Gold was added to amount."),
        ({"charts": ("new",)}, "The consumer new appeared and the consumer sales is gone."),
        ({"owners": ()}, "The owner ann was removed."),
        ({"failing": True}, "The assertion ids now fails."),
        ({"columns": {"amount": "DECIMAL", "id": "INTEGER"}}, None),
        ({"labels": (PII, PII, ("urn:li:tag:pending", "amount"))}, None),
    ],
)
def test_a_change_is_named(now, sentence):
    assert told(facts(), facts(**now)) == ([sentence] if sentence else [])


def test_what_was_seen_in_part_is_unknown():
    partial, blank = facts(charts=(), gaps=("Cut off.",)), facts(columns={}, labels=())
    for pair in ((facts(), partial), (partial, facts()), (facts(), blank)):
        assert (told(*pair), bool(told(*pair, "unknown"))) == ([], True)
    kept = next_baseline(facts(), partial, surprised=True)
    assert told(kept, facts(charts=("sales", "new"))) == ["The consumer new appeared."]


def test_ten_thousand_consumers_take_little_room_and_a_change_is_still_named():
    names = [f"chart-{number:05}" for number in range(10_000)]
    stored = facts(charts=names).model_dump_json()
    before = CatalogFingerprint.model_validate_json(stored)

    assert len(stored) < 16_000
    assert told(before, facts(charts=[*names[:-1], "new"])) == [
        "The consumer chart-09999 is gone and the consumer new appeared."
    ]
    assert told(before, facts(charts=names[:9])) == [
        "Several consumers changed (10,000 then, 9 now)."
    ]


def run_in(phase):
    outlook = ChangeAnalysisSummary(appraisal="", score=0, level="low")
    return (ChangeRun if phase else DriftRun).model_construct(
        key=RunKey(kind="change" if phase else "drift", name="t", fingerprint="f", version=1),
        changes=(Rename(column="amount", new_name="amount_eur"),),
        migration=phase and Migration(outlook=outlook, phases=(phase,)),
    )


CARRIED = (PII[0], "amount_eur")
GONE = {"columns": {"id": "int", "amount_eur": "numeric"}, "labels": (CARRIED,)}


@pytest.mark.parametrize(
    ("phase", "now", "surprising"),
    [
        ("expand", {"columns": BOTH, "labels": (PII, CARRIED)}, []),
        ("migrate", {"charts": ()}, []),
        ("contract", GONE, []),
        (None, GONE, []),
        ("expand", GONE, ["schema"]),
        ("expand", {"columns": COLUMNS | {"other": "int"}}, []),
        (None, GONE | {"columns": GONE["columns"] | {"other": "int"}}, []),
        ("migrate", {"columns": COLUMNS | {"id": "text"}}, []),
        ("migrate", {"columns": COLUMNS | {"amount": "text"}}, ["schema"]),
        ("migrate", {"columns": {"amount": "numeric"}}, ["schema"]),
        ("expand", {"columns": BOTH, "labels": (PII, ("urn:li:tag:X", "amount_eur"))}, ["terms"]),
        ("contract", {"labels": ()}, ["terms"]),
        ("migrate", {"charts": ("new",), "owners": ()}, ["lineage", "owners"]),
        ("migrate", {"failing": True}, ["assertions"]),
        ("migrate", {"failing": None}, ["assertions"]),
    ],
)
def test_only_what_the_plan_does_not_predict_surprises(phase, now, surprising):
    found = unexpected_differences(run_in(phase), {"amount": "amount_eur"}, facts(), facts(**now))
    assert [each.fact for each in found] == surprising


def test_an_added_column_surprises_where_the_plan_rests_on_all_of_them():
    wider = facts(columns=COLUMNS | {"other": "int"})
    pinning = run_in("pin").replace(proposals=change("pin", pull="open").proposals)
    for run in (pinning, run_in(None).replace(changes=())):
        assert unexpected_differences(run, {}, facts(), wider)
    assert unexpected_differences(run_in(None), {}, facts(columns={}), wider)


def test_a_run_looks_only_under_an_approval_and_at_a_bounded_rate():
    run = run_in(None).replace(plan=PlanSummary.model_construct(digest="p"))
    later = NOW + run.policy.timing.poll_max

    def looked(run):
        baseline = ApprovalBaseline(
            facts="", plan="p", looked_at=NOW, occasion=progress_digest(run), approved=False
        )
        return run.replace(footing=baseline)

    assert is_recheck_due(run, NOW)
    assert not is_recheck_due(looked(run), later)
    run = looked(run).replace(
        approvals=(JudgedMessage(action="approve", message=Message(), at=NOW),)
    )
    assert is_recheck_due(run, NOW)
    assert not is_recheck_due(looked(run), later - timedelta(seconds=1))
    assert is_recheck_due(looked(run), later)


def test_siblings_are_one_consumer_and_a_new_sibling_changes_nothing():
    table, model = (
        f"urn:li:dataset:(urn:li:dataPlatform:{e},shop.kpi,PROD)" for e in ("pg", "dbt")
    )
    alone = Consumer(
        urn=table, entity_type="dataset", name="shop.kpi", route=(), precision="column"
    )
    pair = [
        alone.replace(urn=model, name="kpi", siblings=(table,)),
        alone.replace(siblings=(model,)),
    ]
    assert told(facts(), facts(tables=pair)) == ["The consumer shop.kpi appeared."]
    assert told(facts(tables=[alone]), facts(tables=[*pair, alone.replace(urn=URN)])) == []
