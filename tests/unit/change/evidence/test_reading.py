import json

import pytest

from tests.unit.change.evidence.builders import read
from tidegate.change.evidence.reading import MAX_BYTES, read_reports
from tidegate.core.errors import BadInput

JUNIT = """<?xml version="1.0" encoding="UTF-8"?>
<testsuites><testsuite>
  <properties>
    <property name="env" value="laptop"/><property name="TIDEGATE_ENVIRONMENT" value="ci"/>
    <property name="tidegate.asset" value="suite"/>
  </properties>
  <testcase classname="é ok" name="é ok"><properties>
    <property name="assetUrn" value="a"/><property name="asset_urn">b</property>
  </properties></testcase>
  <testsuite>
    <testcase classname="C" name="again"><failure>no
      trace</failure><rerunFailure/></testcase>
    <testcase classname="C" name="flaky"><flakyFailure message="once"/></testcase>
    <testcase classname="C" name="off" status="notrun"/>
  </testsuite>
</testsuite></testsuites>"""


def run_results(*results, **args):
    metadata = {"env": {"TIDEGATE_REVISION": "abc", "TIDEGATE_FIELD": "x,y"}}
    return json.dumps({"metadata": metadata, "args": args, "results": results})


def node(unique_id, status="pass", **more):
    return {"unique_id": unique_id, "status": status, **more}


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "latin-1"])
def test_junit_shapes(codec):
    [report] = read_reports([("r", JUNIT.replace("\n", "\r\n").encode(codec))])
    assert [(e.name, e.outcome, e.detail, e.bindings["asset"]) for e in report.cases] == [
        ("é ok", "passed", "", ("a", "b")),
        ("C::again", "failed", "no", ("suite",)),
        ("C::flaky", "flaky", "once", ("suite",)),
        ("C::off", "skipped", "notrun", ("suite",)),
    ]
    assert {each.bindings["environment"] for each in report.cases} == {("ci",)}


def test_dbt_nodes_map_without_a_manifest():
    sql = '-- from x.y\nwith c as (select 1 from "W"."m"."a") select * from c join `w`.`m`.`b`'
    report = read(
        run_results(
            node("model.p.a", "success", relation_name='"W"."m"."a"'),
            node("test.p.t", "fail", compiled_code=sql),
            node("unit_test.p.a.u"),
            node("test.p.w", "warn"),
            node("exposure.p.e", "success"),
        )
    )
    assert [(each.outcome, each.bindings.get("asset")) for each in report.cases] == [
        ("passed", ("model.p.a",)),
        ("failed", ("model.p.a", "w.m.b")),
        ("passed", ("model.p.a",)),
        ("skipped", None),
        ("skipped", ("exposure.p.e",)),
    ]
    assert read(run_results(node("test.p.t"), empty=True)).cases[0].outcome == "skipped"


def test_a_manifest_says_what_a_test_is_about_but_not_what_it_ran_against():
    meta = {"tidegate.asset": "exposure.p.e", "tidegate.field": ["x"], "tidegate.revision": "z"}
    nodes = {
        "test.p.a": {"attached_node": "model.p.a", "depends_on": {"nodes": ["model.p.b"]}},
        "test.p.e": {"config": {"meta": meta}},
    }
    manifest = json.dumps({"metadata": {}, "nodes": nodes, "parent_map": {}})
    assert [e.bindings for e in read(manifest, run_results(*map(node, nodes))).cases] == [
        {"asset": ("model.p.a",), "field": ("x,y",), "revision": ("abc",)},
        {"asset": ("exposure.p.e",), "field": ("x",), "revision": ("abc",)},
    ]
    with pytest.raises(BadInput, match="holds no results"):
        read(manifest)


REFUSED = {
    "DTD": '<!DOCTYPE t [<!ENTITY a "b">]><testsuite>&a;</testsuite>',
    "declares a DTD": "<!DOCTYPE testsuite><testsuite/>",
    "not well-formed": "<testsuite><testcase",
    "not a JUnit report": "<html/>",
    "empty": "\n",
    "neither XML nor JSON": "4 passed",
    "not valid JSON": "[" * 5000,
    "not dbt's": '{"results": 1}',
    "proves nothing": run_results(node("model.p.a", "success"), which="compile"),
    "tags": "<a>" * 1_000_001,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_bad_files_are_refused_with_their_cause(cause):
    with pytest.raises(BadInput, match=cause):
        read(REFUSED[cause])


def test_a_file_past_the_limit_is_refused():
    with pytest.raises(BadInput, match="larger than 32 MiB"):
        read_reports([("r", bytes(MAX_BYTES + 1))])
