"""Builds small dbt projects and refactors them."""

import re

from tests.unit.patching.folders import ORDERS, project
from tidegate.core.changes import parse_changes
from tidegate.patching.folder import write_patches
from tidegate.patching.refactoring.folder import refactor_folder
from tidegate.patching.refactoring.model import RefactorRequest

BASE = {
    "models/base.sql": f"select id, cents / 100 as amount, status from {ORDERS}\n",
    "models/other.sql": "select 1 as id, 2 as amount\n",
    "models/rival.sql": "select 1 as id, 2 as total\n",
}


def models(folder, files=None, **queries):
    """A project around the model `base`. In a query, `@name` stands for a `ref`."""
    written = {f"models/{name}.sql": with_refs(text) for name, text in queries.items()}
    return project(folder, BASE | written | (files or {}))


def with_refs(text):
    return re.sub(r"@(\w+)", r"{{ ref('\1') }}", text)


def refactor(folder, *, table="base", renames=("amount:total",), drops=(), **fields):
    changes = parse_changes(renames, drops)
    request = RefactorRequest(table=table, changes=changes, **{"dialect": "duckdb", **fields})
    return refactor_folder(folder, request)


def refactored(folder, **options):
    """The report, once it is written. Nothing may need a person, nor a second pass."""
    report = refactor(folder, **options)
    assert not report.manual
    write_patches(folder, report.patched)
    assert refactor(folder, **options).files == ()
    return report


def model(folder, name):
    text = (folder / "models" / f"{name}.sql").read_text()
    return re.sub(r"{{ ref\('(\w+)'\) }}", r"@\1", text)
