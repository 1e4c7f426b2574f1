"""Patches the consumers that a branch's renames break."""

from pathlib import Path

from tidegate.checking.results import ChangedTable, CheckReport
from tidegate.code.files import FileView
from tidegate.code.index import ProjectIndex
from tidegate.core.changes import Rename
from tidegate.patching.folder import patch_project, write_patches
from tidegate.patching.model import PatchRequest


def fix_renames(root: Path, report: CheckReport, dialect: str | None) -> list[str]:
    """Write the proved patch of each broken consumer that has one, and return their paths."""
    fixed: list[str] = []
    for table in report.tables:
        if paths := fixable_by(table, report):
            # A fresh index each time, since one file may read two changed tables.
            index = ProjectIndex(FileView.of(root), dialect)
            only = {(root / each).resolve() for each in paths}
            patches = patch_project(index, _request(table, dialect), only).patched
            write_patches(root, patches)
            fixed += [each.path for each in patches]
    return list(dict.fromkeys(fixed))


def fixable_by(table: ChangedTable, report: CheckReport) -> list[str]:
    """The broken consumers of a table whose columns are renamed. No value is ever made up."""
    has_renames = any(isinstance(each, Rename) for each in table.changes)
    broken = (each for each in report.having("breaks") if not each.accepted)
    return [each.path for each in broken if has_renames and table.table in each.reads]


def _request(table: ChangedTable, dialect: str | None) -> PatchRequest:
    return PatchRequest(
        table=table.table,
        changes=tuple(each for each in table.changes if isinstance(each, Rename)),
        dialect=dialect,
        schemas={table.table: table.columns} if table.columns else {},
    )
