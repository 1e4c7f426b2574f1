"""Every pull request of ours passes `tidegate check`, and a real break in one does not."""

import pytest

from tests.unit.change.migration.repositories import MODEL, ORDERS, merge, request
from tests.unit.checking.branches import PROJECT, write
from tidegate.change.migration.package import edit_phase
from tidegate.checking.folder import check_folder
from tidegate.checking.policy import acceptances_in, decide
from tidegate.finops.disabling import disable_producer
from tidegate.patching.folder import patch_folder
from tidegate.patching.model import PatchRequest
from tidegate.reports.trailers import after_drift, retirements
from tidegate.runs.repo_change import RepoAnalysis

PATH = "models/orders.sql"
DESCRIBED = (
    "models:\n  - name: orders\n    columns:\n      - name: amount\n        tests: [unique]\n"
)
EXPOSURE = "exposures:\n  - name: board\n    type: dashboard\n    depends_on: [\"ref('orders')\"]\n"
SOURCES = """\
sources:
  - name: shop
    schema: main
    tables:
      - name: orders
        columns:
          - name: id
          - name: amount
            tests: [not_null]
"""
SOURCE = "{{ source('shop', 'orders') }}"
NEWER = "{% if is_incremental() %} where id > (select max(id) from {{ this }}) {% endif %}\n"
TABLE = "create table orders (id integer, amount integer, status text);\n"
CHANGES = {
    "rename": request(),
    "retype": request((), retypes=["amount:smallint"]),
    "drop": request((), drops=["amount"]),
}


def dbt(config, change="rename"):
    used = "status" if change == "drop" else "amount"
    return PROJECT | {
        PATH: f"{{{{ config({config}) }}}}\n{MODEL}{NEWER if 'incremental' in config else ''}",
        "models/orders.yml": DESCRIBED + EXPOSURE,
        "models/user.sql": f"select id, {used} from {ORDERS}",
        **({} if change == "drop" else {"models/everything.sql": f"select * from {ORDERS}"}),
    }


def incremental(mode, change="rename"):
    key = "id" if change == "drop" else "amount"
    setting = f", on_schema_change='{mode}'" if mode else ""
    return dbt(f"materialized='incremental', unique_key='{key}'{setting}", change)


def repository(kind, change):
    used = "status" if change == "drop" else "*"
    view = f"create view report as select {used} from orders;\n"
    match kind:
        case "table":
            return dbt("materialized='table'", change)
        case "migrations":
            return {"migrations/1_init.sql": TABLE, "migrations/2_report.sql": view}
        case "definitions":
            return {"tables/orders.sql": TABLE, "views/report.sql": view}
        case "reader":
            reads = f"select {used} from {SOURCE}"
            return PROJECT | {"models/sources.yml": SOURCES, "models/reader.sql": reads}
    return incremental(kind, change)


def blocking(folder, files, trailers=(), also=()):
    """Apply a pull request's files, and give what `check` blocks on."""
    edits = {each.path: each.content_after for each in files} | dict(also)
    places = (folder / path for path in edits)
    before = {each: each.read_bytes() if each.exists() else None for each in places}
    write(folder, edits)
    accepted = acceptances_in({"abc1234": "\n".join(trailers)})
    report = decide(check_folder(folder, before, "duckdb"), None, accepted)
    return {e.path: [f.reason for f in e.findings] for e in report.consumers if e.blocks}


def blocking_phase(folder, asked, phase, also=()):
    package = edit_phase(folder, asked, phase)
    analysis = RepoAnalysis(report=package.report, retired=package.retired)
    return blocking(folder, package.report.patched, retirements(asked.table, analysis), also)


def cases():
    modes = ("", "fail", "ignore", "append_new_columns", "sync_all_columns")
    for kind in ("table", "migrations", "definitions", "reader", *modes):
        for change in CHANGES:
            is_quick = (kind, change) == ("fail", "rename")
            yield pytest.param(kind, change, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(("kind", "change"), [*cases()])
def test_every_phase_passes(tmp_path, kind, change):
    write(tmp_path, repository(kind, change))
    for phase in ("pin", "expand", "migrate", "contract"):
        assert blocking_phase(tmp_path, CHANGES[change], phase) == {}, phase
    builds = edit_phase(tmp_path, CHANGES[change], "contract")
    assert builds.report.patched == ()
    assert builds.builds_table == (kind != "reader")


@pytest.mark.parametrize(
    ("also", "blocked"),
    [
        ({"models/late.sql": f"select amount from {ORDERS}"}, "models/late.sql"),
        (
            {
                PATH: incremental("fail")[PATH]
                .replace("amount", "total")
                .replace("status", "1 as a")
            },
            PATH,
        ),
    ],
)
def test_a_real_break_in_our_contract_blocks(tmp_path, also, blocked):
    write(tmp_path, incremental("fail"))
    for phase in ("expand", "migrate"):
        merge(tmp_path, request(), phase)
    assert blocked in blocking_phase(tmp_path, request(), "contract", also)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hook", "blocks"),
    [
        ("set total = amount", False),
        ("set total = amount where id > 5", True),
        ("set total = 0", True),
    ],
)
def test_only_a_whole_copy_saves_the_values_of_a_dropped_column(tmp_path, hook, blocks):
    config = "{{ config(materialized='incremental', on_schema_change='sync_all_columns') }}"
    copy = f'{{{{ config(post_hook="update {{{{ this }}}} {hook}") }}}}'
    write(tmp_path, PROJECT | {PATH: f"{config}{copy} select a as amount, a as total from t"})
    assert bool(blocking(tmp_path, (), also={PATH: f"{config} select a as total from t"})) == blocks


@pytest.mark.slow
@pytest.mark.parametrize("materialized", ["view", "incremental"])
@pytest.mark.parametrize("reads", ["*", "id, amount", "id"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_drift_repair_passes(tmp_path, change, reads, materialized):
    exposure = EXPOSURE.replace("ref('orders')", "source('shop', 'orders')")
    files = {
        "models/sources.yml": SOURCES + exposure,
        "models/reader.sql": f"{{{{ config(materialized='{materialized}') }}}}\n"
        f"select {reads} from {SOURCE}",
        "models/next.sql": "select * from {{ ref('reader') }}",
        "scripts/export.sh": "psql -c 'select amount from main.orders'",
        "scripts/report.sql": "select amount from main.orders",
    }
    write(tmp_path, PROJECT | files)
    asked = CHANGES[change]
    drift = PatchRequest(
        table=asked.table, changes=asked.changes, dialect="duckdb", schemas=asked.schemas
    )
    report = patch_folder(tmp_path, drift)
    assert report.patched or change != "rename"
    trailers = after_drift(asked.table, asked.changes, report)
    assert blocking(tmp_path, report.patched, trailers) == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    "config", ["materialized='table'", "materialized='incremental', full_refresh=false"]
)
def test_a_retirement_passes(tmp_path, config):
    files = {
        PATH: f"{{{{ config({config}) }}}}\n{MODEL}",
        "models/orders.yml": DESCRIBED,
        "tests/positive.sql": f"select 1 from {ORDERS} where amount < 0",
    }
    write(tmp_path, PROJECT | files)
    report = disable_producer(tmp_path, "main.orders", None)
    assert report.patched
    assert blocking(tmp_path, report.patched) == {}
