"""Checks a folder against its base: which tables change, and what that does to each consumer."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tidegate.checking.comparing.compared import Compared
from tidegate.checking.comparing.dependents import Dependents
from tidegate.checking.consumers import by_file
from tidegate.checking.edited_files import EditedFiles
from tidegate.checking.other_files import OtherFiles
from tidegate.checking.results import ChangedTable, CheckReport, ConsumerFile, Coverage
from tidegate.checking.revisions import Revisions
from tidegate.code.dbt.manifest import Manifest
from tidegate.code.dbt.package import YAML_SUFFIXES
from tidegate.code.dbt.project import extent_of, project_around
from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import Overlay
from tidegate.code.sql.dialects import rules_to_try
from tidegate.core.cores import on_two_cores
from tidegate.core.errors import BadInput
from tidegate.patching.model import Note


class _Part(NamedTuple):
    """What the comparison of one project adds to the report."""

    tables: list[ChangedTable]
    consumers: list[ConsumerFile]
    notes: dict[str, Note]


def scope_of(path: Path) -> Path:
    """The folder to check: the whole dbt project, if any, since consumers are anywhere in it."""
    if not path.exists():
        raise BadInput(f"{path} is not a folder or a file.", "Give the path of your code.")
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    project = project_around(folder)
    return extent_of(project) if project else folder


def check_folder(root: Path, base_files: Overlay, dialect: str | None = None) -> CheckReport:
    """Compare a folder with its base, and judge each consumer of a table that changes.

    `base_files` holds the base's content of each file that differs; None if it had none.
    """
    rules_to_try(dialect)
    if not base_files:
        return CheckReport()
    revisions = Revisions(root, base_files, dialect)
    others = OtherFiles(revisions.branch, lambda: _not_compared(revisions))
    found = list(EditedFiles(revisions, others))
    notes = others.take_notes()
    tables: dict[tuple[str, str, bool], ChangedTable] = {}
    projects: Sequence[Manifest | None] = revisions.branch.dbt or [None]
    for part in on_two_cores(partial(_check_project, revisions, others), projects):
        found += part.consumers
        notes |= part.notes
        tables |= {(each.path, each.table, each.removed): each for each in part.tables}
    consumers = by_file(found)
    affected = {each.path for each in consumers if each.verdict != "unaffected"}
    return CheckReport(
        tables=tuple(sorted(tables.values(), key=lambda each: (each.inherited, each.table))),
        consumers=consumers,
        notes=tuple(note for path, note in sorted(notes.items()) if path not in affected),
        coverage=_coverage(revisions, consumers),
        edited_sql=tuple(revisions.files.path(e) for e in revisions.edited if e.suffix == ".sql"),
    )


def _check_project(revisions: Revisions, others: OtherFiles, manifest: Manifest | None) -> _Part:
    dependents = Dependents(revisions, Compared(revisions, manifest), others)
    return _Part(dependents.tables, dependents.consumers, others.take_notes())


def _not_compared(revisions: Revisions) -> list[Path]:
    """The code that may read a table, and that the comparison does not judge."""
    judged = set(revisions.new_schema.only_defining)
    judged.update(each.location for each in revisions.sql_models[1])
    for project in (each.project for each in revisions.branch.dbt):
        for package in project.packages:
            judged.update(package.files(set(package.kinds.values()), ".sql", *YAML_SUFFIXES))
            judged.update(package.files(["model"], ".py"))
    return [
        each
        for each in revisions.branch.own_files
        if each not in judged and kind_of(each) is not FileKind.NOT_CODE
        if not revisions.is_settings(each)
        # A migration that the base has already ran on the schema of its time.
        if each in revisions.edited or not revisions.is_migration(each)
    ]


def _coverage(revisions: Revisions, consumers: Sequence[ConsumerFile]) -> Coverage:
    foreign = filter(revisions.is_foreign, revisions.edited)
    return Coverage(
        files_changed=len(revisions.edited),
        files_searched=len(revisions.branch.own_files),
        consumers=len(consumers),
        decided=sum(each.verdict != "unknown" for each in consumers),
        not_compared=tuple(sorted(map(revisions.files.path, foreign))),
    )
