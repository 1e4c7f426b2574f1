"""Builds small folders of code and patches them."""

from tidegate.core.changes import parse_changes
from tidegate.patching.folder import patch_folder, write_patches
from tidegate.patching.model import PatchRequest

ORDERS = "{{ source('shop', 'orders') }}"
SCHEMAS = {"raw.orders": {"id": "integer", "amount": "integer", "status": "text"}}
SOURCES = """\
sources:
  - name: shop
    schema: raw
    tables:
      - name: orders
      - name: refunds
"""


def write(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def project(folder, files):
    return write(
        folder, {"dbt_project.yml": "name: shop\n", "models/sources.yml": SOURCES, **files}
    )


def patch(folder, *, table="raw.orders", renames=("amount:total",), drops=(), retypes=(), **fields):
    changes = parse_changes(renames, drops, retypes)
    request = PatchRequest(table=table, changes=changes, **{"dialect": "duckdb", **fields})
    return patch_folder(folder, request)


def patched(folder, **options):
    """Each patched file's text. Nothing may need a person, nor a second pass."""
    report = patch(folder, **options)
    assert not report.manual
    write_patches(folder, report.patched)
    assert patch(folder, **options).files == ()
    return {file.path: file.patched.decode() for file in report.patched}


def findings(folder, **options):
    report = patch(folder, **options)
    return [(file.path, each.line, each.reason) for file in report.manual for each in file.findings]
