"""Which strategy a change takes, and how a direct one goes from its start to DataHub."""

import pytest

from tests.unit.catalog.test_assessment import BOARD, NOW, TABLE, around, consumer
from tests.unit.change.test_rules import change, steps_of
from tidegate.catalog.model import Column, SchemaVersion
from tidegate.catalog.usage import Usage
from tidegate.change.direct import rules
from tidegate.change.direct.model import AlteredTable, DirectPlan, DirectSummary, Intent, Obstacle
from tidegate.change.rules import Step
from tidegate.core.changes import Drop, Move, Retype
from tidegate.core.errors import BadInput
from tidegate.patching.model import FilePatch, PatchReport
from tidegate.patching.refactoring.model import RefactorReport
from tidegate.reports.trailers import overrides
from tidegate.runs.altered import TableProgress, accounts_for
from tidegate.runs.decisions.documents import RunRecord
from tidegate.runs.state import Ending, State

MART = consumer("mart", source_path="models/mart.sql")
HOME = {"a/b": PatchReport(readers=("models/mart.sql",))}
ELSEWHERE = {"c/d": PatchReport(files=(FilePatch(path="q.sql", status="patched"),))}
RETYPE = Retype(column="amount", new_type="text")
PROGRESS = TableProgress(urn="urn", table="t", gone=("amount",))


def usage(*users, urn=TABLE, **fields):
    named = tuple(f"urn:li:corpuser:{each}" for each in users)
    return Usage(urn=urn, since=NOW, until=NOW, days=1, queries=5, users=named, **fields)


def chosen(seen, reports=HOME, defines=True, **plan):
    edits = RefactorReport(defines_table=defines)
    found = tuple(rules.obstacles(seen, ["amount"], "a/b", edits, reports, ["dbt"]))
    planned = DirectPlan(repository="a/b", obstacles=found, **plan)
    return str(rules.choose(Intent(strategy="auto"), planned, seen))


@pytest.mark.parametrize(
    ("seen", "more", "said"),
    [
        (around(MART), {}, "staged. The table and every known reader are in a/b, but DataHub has"),
        (around(MART, usage=usage("dbt")), {}, "direct. The table and every known reader are in"),
        (around(MART, consumer(BOARD, "mart"), usage=usage("dbt")), {}, "direct."),
        (around(MART), {"read_outside": {"mart": "board"}}, "staged. The change would reach mart"),
        (around(MART, usage=usage("dbt", "ann")), {}, "staged. Usage shows that ann queried"),
        (around(MART, usage=usage()), {}, "staged. Usage shows that somebody queried"),
        (around(MART, usage_refused=True), {}, "staged. The token may not view usage"),
        (around(MART, consumer("other")), {}, "staged. other reads the table"),
        (around(consumer(BOARD, source_path="models/mart.sql")), {}, "staged. board reads"),
        (around(MART, gaps=("Cut short.",)), {}, "staged. Lineage is partial"),
        (around(MART), {"reports": HOME | ELSEWHERE}, "staged. Code in c/d is affected too"),
        (around(MART), {"defines": False}, "staged. No configured repository defines"),
    ],
)
def test_auto_is_direct_only_where_one_repository_has_every_reader(seen, more, said):
    assert chosen(seen, **more).startswith(said)


@pytest.mark.parametrize(
    ("platform", "counted", "who"),
    [("snowflake", "id", ""), ("snowflake", "amount.net", "ann"), ("postgres", "id", "ann")],
)
def test_only_snowflake_can_show_that_a_reader_leaves_the_column_alone(platform, counted, who):
    urn = f"urn:li:dataset:(urn:li:dataPlatform:{platform},t,PROD)"
    assert rules.other_readers(usage("ann", urn=urn, columns={counted: 1}), ["Amount"], []) == who


@pytest.mark.parametrize(
    ("strategy", "changes", "move"),
    [
        ("direct", [RETYPE], None),
        ("staged", [], Move(new_table="sales")),
        ("auto", [RETYPE], Move(new_table="sales")),
    ],
)
def test_a_strategy_that_cannot_make_the_change_is_refused(strategy, changes, move):
    with pytest.raises(BadInput):
        rules.intent_of(strategy, "", changes, move)


@pytest.mark.parametrize("known", [None, usage("dbt")])
def test_the_approver_of_a_direct_change_is_told_when_usage_is_unknown(known):
    choice = rules.choose(Intent(strategy="direct"), DirectPlan(), around(usage=known))
    assert (choice.strategy, "approving vouches" in choice.why) == ("direct", known is None)


def test_auto_stages_a_retype():
    assert rules.choice_without_code("auto", [RETYPE]).strategy == "staged"


@pytest.mark.parametrize(
    ("state", "steps"),
    [
        ({}, [Step.RELEASE]),
        ({"released": "an earlier plan"}, [Step.PUBLISH]),
        ({"blocks": ("No.",)}, [Step.REANALYZE]),
        ({"released": "plan", "pull": "open"}, []),
        ({"released": "plan", "pull": "merged"}, [Step.REANALYZE, Step.CHECK_DEPLOYMENT]),
    ],
)
def test_a_direct_change_opens_its_pull_request_before_any_approval(state, steps):
    direct = DirectSummary(commit="c", tables=(PROGRESS,))
    run = change("direct", ("direct",), direct=direct, **state)
    assert steps_of(run) == steps
    assert run.awaits_approval


@pytest.mark.parametrize(
    ("names", "shown"), [(["TOTAL"], True), (["total", "amount"], False), (["id"], False)]
)
def test_a_rename_is_shown_once_only_the_new_name_is_there(names, shown):
    table = AlteredTable(dataset=around().dataset, moves={"amount": "total"})
    schema = SchemaVersion(version=2, columns=[Column(name=each, type="") for each in names])
    assert rules.is_shown(table, schema) == shown


def test_the_record_explains_only_the_drift_that_the_change_made():
    direct = DirectSummary(tables=(PROGRESS.replace(shown_in=4),))
    run = change("direct", ("direct",), direct=direct, pull="merged")
    kept = RunRecord.of(run, Ending(state=State.COMPLETED, reason="")).as_properties()
    tables = RunRecord.from_properties("", kept).tables

    assert accounts_for(tables, "urn", 4, {"amount"})
    assert not accounts_for(tables, "urn", 5, {"amount"})
    assert not accounts_for(tables, "urn", 4, {"amount", "id"})
    assert not accounts_for(tables, "urn", 4, set())
    assert not accounts_for(direct.replace(leaves_readers=True).repaired, "urn", 4, {"amount"})


def test_only_a_reader_that_the_merged_plan_did_not_know_is_late():
    old, new = (Obstacle(cause=each, text=f"{each} reads it.") for each in ("old", "new"))
    planned = DirectPlan(obstacles=(old,))
    now = DirectPlan(obstacles=(old, new), read_outside={"mart": "board"})
    stopped = planned.replace(read_outside={"above_mart": "ann"})

    assert rules.late_readers(planned, planned) == ()
    assert rules.late_readers(planned, now) == ("new reads it.", "board reads mart.")
    assert rules.late_readers(stopped, now) == ("new reads it.",)


@pytest.mark.parametrize("leaves_readers", [False, True])
def test_an_override_brings_evidence_back_and_accepts_only_the_changed_column(leaves_readers):
    direct = DirectSummary(leaves_readers=leaves_readers, tables=(PROGRESS,))
    run = change("direct", ("direct",), direct=direct, lifted=True)
    outlook = run.migration.outlook.replace(level="high")
    run = run.replace(
        migration=run.migration.replace(outlook=outlook), changes=(Drop(column="amount"),)
    )

    assert run.demands_evidence == leaves_readers
    accepted = [each.split()[1].partition(".")[2] for each in overrides(run)]
    assert accepted == ["amount"] * leaves_readers
