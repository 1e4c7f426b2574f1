"""The edits that carry a proposed change through a repository. Nothing here writes."""

from pathlib import Path

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.change.analysis import MigrationPackage, PackageRequest
from tidegate.change.migration import ddl
from tidegate.change.migration.checkout import Checkout
from tidegate.change.migration.checks import MATCHES
from tidegate.change.migration.moves import moves_of, obstacles
from tidegate.change.migration.phases import PhaseEditor
from tidegate.code.file_view import FileView
from tidegate.code.index import ProjectIndex
from tidegate.code.sql.dialects import platform_rules, table_sql
from tidegate.core.changes import Phase
from tidegate.core.errors import BadInput
from tidegate.patching.model import PatchReport


def edit_phase(
    root: Path, request: PackageRequest, phase: Phase, *, honour_ignores: bool = True
) -> MigrationPackage:
    """What is left to do for a phase in one checkout: no files once it has landed."""
    index = _index(root, request, honour_ignores)
    return _refusal(index, request) or PhaseEditor(Checkout(index, request)).package(phase)


def opening_package(
    root: Path, request: PackageRequest, *, honour_ignores: bool = True
) -> MigrationPackage:
    """What would be opened first in a checkout."""
    index = _index(root, request, honour_ignores)
    if refusal := _refusal(index, request):
        return refusal
    migration = PhaseEditor(Checkout(index, request))
    if not successors(request):
        return migration.package("contract")
    return migration.package("expand" if migration.builder else "pin")


def successors(request: PackageRequest) -> dict[str, str]:
    """The new name of each renamed or retyped column, by the name that the request uses."""
    names = {move.old.lower(): move.new for move in moves_of(request) if move.new}
    columns = (change.column for change in request.changes)
    return {column: names[column.lower()] for column in columns if column.lower() in names}


def statements(request: PackageRequest, phase: Phase, platform: str) -> str:
    """The DDL that people run for a phase where no repository builds the table; "" if none."""
    rules = platform_rules(platform, request.dialect)
    table, moves = table_sql(request.table, rules), moves_of(request)
    kept = [move for move in moves if move.new]
    if phase == "expand" and kept:
        return f"-- {ddl.CAUTIONS['expand']}\n{ddl.additions(table, kept, rules)}"
    if phase == "contract" and moves:
        caution = f"-- {ddl.CAUTIONS['contract']}\n" if kept else ""
        return caution + ddl.removals(table, [move.old for move in moves], rules)
    return ""


def _index(root: Path, request: PackageRequest, honour_ignores: bool) -> ProjectIndex:
    if not root.is_dir():
        raise BadInput(f"{root} is not a folder.", "Give the path of a checkout.")
    return ProjectIndex(FileView.of(root, honour_ignores=honour_ignores), request.dialect)


def _refusal(index: ProjectIndex, request: PackageRequest) -> MigrationPackage | None:
    if not (faults := " ".join(obstacles(request))):
        return None
    unchanged = PhaseEditor(Checkout(index, request.replace(changes=())))
    return MigrationPackage(
        report=PatchReport(),
        builds_table=unchanged.builder is not None,
        checks=(ValidationCheck(name=MATCHES, outcome="failed", detail=faults),),
    )
