"""Small repositories, and their packages merged one phase at a time."""

from tests.unit.patching.folders import write
from tidegate.change.analysis import PackageRequest
from tidegate.change.migration.package import edit_phase
from tidegate.core.changes import parse_changes

COLUMNS = {"id": "integer", "amount": "integer", "status": "text"}
ORDERS = "{{ ref('orders') }}"
MODEL = "select\n    id,\n    cents as amount,\n    status\nfrom raw.sales\n"
SCHEMAS = {
    "main.orders": COLUMNS,
    "raw.sales": {"id": "integer", "cents": "integer", "status": "text"},
    "raw.budgets": {"id": "integer", "total": "integer"},
}


def request(renames=("amount:total",), drops=(), retypes=(), redefinitions=(), **fields):
    changes = parse_changes(renames, drops, retypes, redefinitions)
    usual = {"table": "main.orders", "dialect": "duckdb", "schemas": SCHEMAS}
    return PackageRequest(changes=changes, **(usual | fields))


def dbt_project(folder, files=()):
    usual = {"dbt_project.yml": "name: shop\n", "models/orders.sql": MODEL}
    return write(folder, usual | dict(files))


def merge(folder, asked, phase):
    """The texts that a phase writes. It must pass its checks, need nobody, and then be done."""
    package = edit_phase(folder, asked, phase)
    assert package.report.manual == ()
    assert [check for check in package.checks if check.outcome != "passed"] == []
    for file in package.report.files:
        if file.action == "delete":
            (folder / file.path).unlink()
        else:
            write(folder, {file.path: file.patched})
    assert edit_phase(folder, asked, phase).report.files == ()
    return {file.path: file.patched.decode() for file in package.report.files}


def findings(folder, asked, phase):
    manual = edit_phase(folder, asked, phase).report.manual
    return [(file.path, each.line, each.reason) for file in manual for each in file.findings]
