"""The edits that carry a proposed change through a repository. Nothing here writes."""

from pathlib import Path

from tidegate.assurance.migration import ddl
from tidegate.assurance.migration.checkout import Checkout
from tidegate.assurance.migration.checks import MATCHES
from tidegate.assurance.migration.moves import moves_of, obstacles
from tidegate.assurance.migration.phases import Migration
from tidegate.model.assessments import Check
from tidegate.model.packages import Package, PackageRequest, Phase
from tidegate.model.patches import PatchReport


def edit_phase(
    root: Path, request: PackageRequest, phase: Phase, *, honour_ignores: bool = True
) -> Package:
    """What is left to do for a phase in one checkout: no files once it has landed."""
    checkout = Checkout(root, request, honour_ignores)
    return _refusal(root, request) or Migration(checkout).package(phase)


def opening_package(root: Path, request: PackageRequest, *, honour_ignores: bool = True) -> Package:
    """What would be opened first in a checkout."""
    if refusal := _refusal(root, request):
        return refusal
    migration = Migration(Checkout(root, request, honour_ignores))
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
    rules = ddl.platform_rules(platform, request.dialect)
    table, moves = ddl.table_sql(request.table, rules), moves_of(request)
    kept = [move for move in moves if move.new]
    if phase == "expand" and kept:
        return f"-- {ddl.CAUTIONS['expand']}\n{ddl.additions(table, kept, rules)}"
    if phase == "contract" and moves:
        caution = f"-- {ddl.CAUTIONS['contract']}\n" if kept else ""
        return caution + ddl.removals(table, [move.old for move in moves], rules)
    return ""


def _refusal(root: Path, request: PackageRequest) -> Package | None:
    if not (faults := " ".join(obstacles(request))):
        return None
    unchanged = Migration(Checkout(root, request.replace(changes=())))
    return Package(
        report=PatchReport(),
        builds_table=unchanged.builder is not None,
        checks=(Check(name=MATCHES, outcome="failed", detail=faults),),
    )
