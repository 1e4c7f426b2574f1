"""Rules of a run that need no server."""

from datetime import UTC, datetime

from tidegate.catalog.lineage import Consumer, Impact
from tidegate.catalog.model import Dataset
from tidegate.core.changes import parse_changes
from tidegate.patching.model import PatchReport
from tidegate.runs.keys import normalised, run_key
from tidegate.runs.planning import compose_plan, covered_consumers
from tidegate.runs.state import Run

NOW = datetime(2026, 1, 1, tzinfo=UTC)
TABLE = Dataset(
    urn="urn:li:dataset:(urn:li:dataPlatform:postgres,shop.raw.orders,PROD)",
    table="shop.raw.orders",
    platform="postgres",
)
RUN = Run(
    key=run_key("drift", TABLE, [], 1, shadow=False), dataset=TABLE, started_at=NOW, updated_at=NOW
)


def reader(platform):
    return Consumer(
        urn=platform,
        entity_type="dataset",
        name="shop.marts.sales",
        platform=platform,
        route=(),
        precision="dataset",
        direct=True,
    )


def test_code_that_builds_a_table_does_not_cover_its_namesake_on_another_platform():
    impact = Impact(dataset=TABLE.urn, consumers=(reader("postgres"), reader("tableau")))
    report = PatchReport(readers=("sales.sql",), builds=("sales",))
    assert covered_consumers(RUN, impact, {"acme/sql": report}) == {"postgres"}


def test_a_further_change_voids_an_approval_only_if_it_needs_somebody():
    alone = Impact(dataset=TABLE.urn)
    run = RUN.replace(changes=parse_changes(["a:b"]), approvals=("ann",))
    first = compose_plan(run, alone, {}, None)
    more = run.replace(changes=parse_changes(["a:b"], ["c"]))

    def is_kept(run, impact=alone):
        return compose_plan(run, impact, {}, first).digest == first.digest

    assert is_kept(more)
    assert not is_kept(more, alone.replace(consumers=(reader("tableau"),)))
    assert not is_kept(more, alone.replace(gaps=("Cut off.",)))
    assert not is_kept(more.replace(approvals=()))
    assert not is_kept(run.replace(changes=parse_changes(["a:z"])))


def test_a_second_redefinition_of_a_column_is_another_run():
    def run_id(flag):
        changes = parse_changes(redefinitions=[flag])
        assert changes[0].column.lower() == "fee"
        return run_key("change", TABLE, normalised(changes), 1, shadow=False).run_id()

    assert run_id("fee") == run_id("FEE:")
    assert len({run_id("fee"), run_id("fee:net of tax"), run_id("fee:in euros")}) == 3
