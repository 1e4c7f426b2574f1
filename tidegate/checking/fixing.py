"""Patches the consumers that a branch's renames break."""

from collections.abc import Callable, Collection, Iterator
from pathlib import Path

from tidegate.checking.results import ChangedTable, CheckReport
from tidegate.code.ddl.migrations import is_migration, is_numbered
from tidegate.code.files import FileView
from tidegate.code.index import ProjectIndex
from tidegate.patching.folder import patch_project, write_patches
from tidegate.patching.model import FilePatch, PatchRequest


def check_and_fix(
    root: Path, check: Callable[[], CheckReport], added: Collection[Path], dialect: str | None
) -> CheckReport:
    """Patch each broken reader that has a proved patch, and return the check of the result.

    A patch can stop a rename on its way downstream, so this goes in rounds, with a `check` after
    each. `added` are the files that the base lacks.
    """
    fixer = _Fixer(root, added, dialect)
    report = check()
    while fixer.patch_some(report):
        report = check()
    return report.replace(fixed=tuple(sorted(fixer.fixed)), fix_ran=True)


def fixable_by(table: ChangedTable, report: CheckReport) -> list[str]:
    """The broken readers of a table whose columns are renamed. No value is ever made up."""
    broken = (each for each in report.having("breaks") if not each.accepted)
    return [each.path for each in broken if table.renames and table.table in each.reads]


class _Fixer:
    """Writes the patches of one round after another, each file once for each table."""

    def __init__(self, root: Path, added: Collection[Path], dialect: str | None) -> None:
        self._root, self._added, self._dialect = root, added, dialect
        self._done: set[tuple[str, str]] = set()
        self.fixed: set[str] = set()

    def patch_some(self, report: CheckReport) -> bool:
        """Write the patches that no other one can make needless. Returns whether there were any."""
        due = list(self._patches(report))
        unsettled = _downstream_of({each.path for _, patches in due for each in patches}, report)
        # Where tables read each other in a circle, one has to go first.
        ready = [(table, patches) for table, patches in due if table not in unsettled] or due[:1]
        written: set[str] = set()
        for table, patches in ready:
            paths = {each.path for each in patches}
            if written.isdisjoint(paths):
                write_patches(self._root, patches)
                written |= paths
                self._done |= {(table, path) for path in paths}
        self.fixed |= written
        return bool(written)

    def _patches(self, report: CheckReport) -> Iterator[tuple[str, tuple[FilePatch, ...]]]:
        index = ProjectIndex(FileView.of(self._root), self._dialect)
        for table in report.tables:
            paths = (e for e in fixable_by(table, report) if (table.table, e) not in self._done)
            readers = {(self._root / each).resolve() for each in paths}
            if only := {each for each in readers if not self._has_run(each)}:
                patches = patch_project(index, _request(index, table), only).patched
                yield from [(table.table, patches)] if patches else []

    def _has_run(self, location: Path) -> bool:
        """Whether a file is one of the base's migrations, which must stay as they were applied."""
        is_old = location not in self._added and location.is_relative_to(self._root)
        return is_old and is_numbered(location.name) and is_migration(location, self._root)


def _downstream_of(paths: Collection[str], report: CheckReport) -> set[str]:
    """The tables that these files build, and those that are built from them."""
    tables = [name for each in report.consumers if each.path in paths for name in each.builds]
    for table in tables:
        readers = (each for each in report.consumers if table in each.reads)
        tables += {name for each in readers for name in each.builds}.difference(tables)
    return set(tables)


def _request(index: ProjectIndex, table: ChangedTable) -> PatchRequest:
    name = _unmistakable_name(index, table)
    schemas = {name: table.columns} if table.columns else {}
    return PatchRequest(table=name, changes=table.renames, dialect=index.dialect, schemas=schemas)


def _unmistakable_name(index: ProjectIndex, table: ChangedTable) -> str:
    """A model's table is named with its schema, since a source often has the same name."""
    for lookup in index.lookups(table.table):
        for node in lookup.names.aliased(table.table.lower()):
            if index.files.path(node.location) == table.path:
                is_alone = set(lookup.keys) == {(node.name,)}
                return table.table if is_alone else f"{lookup.names.usual_schema(node)}.{node.name}"
    return table.table
