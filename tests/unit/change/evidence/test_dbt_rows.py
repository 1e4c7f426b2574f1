"""Runs that read no rows, or some, prove nothing. The SQL is in the forms that dbt 2 renders."""

import json

import pytest

from tests.unit.change.evidence.builders import read

FULL = 'select * from "w"."m"."orders"'
EMPTY = 'select * from (select * from "w"."m"."orders" where false limit 0)'
MIXED = f"{EMPTY} join w.raw.rates using (currency)"
WINDOWS = [
    "at >= '2026-07-01T00:00:00+00:00' and at < '2026-07-08T18:00:00.123456+00:00'",
    "at >= to_timestamp_tz('2026-07-01T00:00:00+00:00')",
    "cast(at as timestamp) < '2026-07-08T18:00:00.000000Z'",
]


def results(*codes, version="2.0.0", args=None, **more):
    nodes = [
        {"unique_id": f"model.p.m{n}", "status": "success", "compiled_code": code, **more}
        for n, code in enumerate(codes)
    ]
    metadata = {"dbt_version": version, "invocation_id": "one"}
    return json.dumps({"metadata": metadata, "args": args or {"which": "build"}, "results": nodes})


def manifest(invocation="one", **node):
    metadata = {"invocation_id": invocation}
    return json.dumps({"metadata": metadata, "nodes": {"model.p.m0": node}, "parent_map": {}})


def passes(*files):
    return [case.outcome == "passed" for case in read(*files).cases]


@pytest.mark.parametrize("codes", [[EMPTY], [MIXED], [EMPTY, MIXED, FULL, "select 1", None]])
def test_nothing_of_an_empty_run_counts(codes):
    cases = read(results(*codes)).cases
    assert {(e.outcome, e.detail) for e in cases} == {
        ("skipped", "With --empty, dbt read no rows.")
    }


@pytest.mark.parametrize(
    "code",
    [
        f"{FULL} union all {EMPTY}",
        f"{FULL} -- {EMPTY}",
        f"select '{EMPTY}' from w.m.log",
        "select 1 as id where false limit 0",
        "select * from (select * from w.m.orders where at >= '2026-07-01')",
    ],
)
def test_a_full_run_counts_whatever_its_sql_resembles(code):
    assert passes(results(code)) == [True]


def test_one_model_that_reads_nothing_does_not_spoil_a_full_run():
    assert passes(results(EMPTY, MIXED, FULL, FULL)) == [False, True, True, True]
    written = "select * from (select * from {{ ref('orders') }} where false limit 0)"
    assert passes(results(MIXED), manifest(raw_code=written)) == [True]


@pytest.mark.parametrize("window", WINDOWS)
def test_a_sample_does_not_count_but_a_microbatch_does(window):
    code = f"select * from (select * from w.m.orders where {window})"
    assert passes(results(code, FULL)) == [False, False]
    assert passes(results(code, batch_results={"successful": [], "failed": []})) == [True]
    assert passes(results(code), manifest(config={"incremental_strategy": "microbatch"})) == [True]
    assert passes(results(code), manifest(raw_code=code)) == [True]


def test_dbt_1_is_taken_at_its_flags():
    sample = {"which": "build", "sample": {"start": "2026-07-01", "end": "2026-07-08"}}
    assert passes(results(FULL, version="1.11.0", args=sample)) == [False]
    assert passes(results(EMPTY, None, version="1.11.0")) == [True, True]


def test_without_compiled_sql_only_the_same_runs_manifest_can_tell():
    assert "manifest.json" in read(results(None)).cases[0].detail
    assert passes(results(None), manifest(compiled_code=FULL)) == [True]
    assert passes(results(None), manifest(compiled_code=EMPTY)) == [False]
    assert passes(results(None), manifest("another", compiled_code=FULL)) == [False]


def test_a_failure_on_no_rows_is_still_a_failure():
    assert read(results(EMPTY, status="error")).cases[0].outcome == "failed"
