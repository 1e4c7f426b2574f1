import subprocess
import sys

import jinja2

from tests.unit.change.evidence.builders import BOARD, DEMAND, HEAD, NOW, REVENUE, Desk, urn
from tidegate.catalog.assets import Asset
from tidegate.catalog.impact.model import Assessment, ConsumerVerdict, Risk
from tidegate.catalog.lineage import Consumer, Impact
from tidegate.catalog.model import Aspect, Column, Dataset
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.change.evidence.obligations import obligations_of, proposed_test, schema_hash
from tidegate.change.evidence.reading import command_variables
from tidegate.core.changes import Drop, Rename

AWKWARD = "é'\"\\ {{ x }} {% if %} {# \n"


def obligations(verdicts, changes):
    twins = {urn("a"): (urn("a", "dbt"),), urn("a", "dbt"): (urn("a"),)}
    consumers = tuple(
        Consumer(urn=u, entity_type="dataset", name=u, route=(), precision="dataset").replace(
            siblings=twins.get(u, ())
        )
        for u in verdicts
    )
    seen = CatalogSnapshot(
        taken_at=NOW,
        dataset=Dataset(urn=urn("t"), table="t", platform="snowflake"),
        schema_version=0,
        columns=(),
        impact=Impact(dataset=urn("t"), consumers=consumers),
        schemas={},
    )
    assessment = Assessment(
        risk=Risk(rules="1", score=0, level="low", factors=()),
        consumers=tuple(ConsumerVerdict(urn=u, verdict=v, why="") for u, v in verdicts.items()),
        concerns=(),
        seats=(),
    )
    return obligations_of(assessment, seen, changes)


def test_one_obligation_for_each_affected_table_and_column_with_a_stable_id():
    changes = [Rename(column="x", new_name="z"), Drop(column="y")]
    verdicts = {urn("a", "dbt"): "breaks", urn("a"): "breaks", urn("b"): "unknown"}
    found = obligations(verdicts | {urn("c"): "unaffected"}, changes)
    assert [(each.asset, each.field, each.new_field) for each in found] == [
        (urn(name), *fields) for name in "ab" for fields in (("x", "z"), ("y", None))
    ]
    assert len({each.id for each in found}) == 4
    assert obligations({urn("a", "dbt"): "unknown"}, changes[1:])[0].id == found[1].id


def test_the_schema_hash_follows_names_and_types_alone():
    column = Column(name="a", type="int")
    assert schema_hash([column]) == schema_hash([column.replace(description="New")])
    assert schema_hash([column]) != schema_hash([column.replace(type="text")])


def test_an_asset_keeps_its_dbt_node():
    about = Aspect({"customProperties": {"dbt_unique_id": "model.p.a"}}, 1)
    assert Asset.from_aspects(urn("a"), {"datasetProperties": about}).dbt_unique_id == "model.p.a"


def test_a_proposed_pytest_fails_until_it_is_filled_in_and_then_meets_its_obligation(tmp_path):
    awkward = BOARD.replace(name=AWKWARD, field="é'\"\\ {x}")
    desk = Desk(DEMAND.replace(obligations=(REVENUE, awkward), ci_run="7"))
    (tmp_path / "tests").mkdir()
    untouched, filled = proposed_test(REVENUE.replace(dbt_unique_id=None)), proposed_test(awkward)
    (tmp_path / untouched.path).write_text(untouched.text)
    (tmp_path / filled.path).write_text(filled.text.replace("raise NotImplementedError", "print"))
    subprocess.run(
        [sys.executable, "-m", "pytest", "--junitxml=report.xml"],
        cwd=tmp_path,
        env=command_variables(desk.demand, HEAD) | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        check=False,
    )
    desk.submit((tmp_path / "report.xml").read_text())
    assert desk.statuses == ["failed", "met"]


def test_names_stay_text_in_a_proposed_dbt_test():
    config = {}
    sql = jinja2.Template(proposed_test(REVENUE.replace(field=AWKWARD)).text).render(
        config=config.update, ref=lambda *names: ".".join(names)
    )
    assert config["meta"] == {"tidegate.asset": "model.shop.revenue", "tidegate.field": AWKWARD}
    assert "rows of shop.revenue that" in sql
