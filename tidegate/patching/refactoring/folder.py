"""Refactors a folder: the table's definition, the models downstream, their YAML, then the rest."""

from collections.abc import Iterator
from pathlib import Path

from tidegate.code.dbt.package import stem_of
from tidegate.code.index import ProjectIndex
from tidegate.core.changes import Drop, Rename, as_flags
from tidegate.core.errors import BadInput
from tidegate.patching.folder import index_for
from tidegate.patching.refactoring.dbt.boundaries import STAGE_IT, Stop
from tidegate.patching.refactoring.dbt.walk import Walk
from tidegate.patching.refactoring.draft import Draft
from tidegate.patching.refactoring.dropping.properties import remove_from_yaml
from tidegate.patching.refactoring.dropping.walk import DropWalk
from tidegate.patching.refactoring.dropping.with_renames import rename_then_drop
from tidegate.patching.refactoring.mentions import Mentions
from tidegate.patching.refactoring.model import (
    Boundary,
    BoundaryKind,
    RefactorReport,
    RefactorRequest,
    TableChange,
)
from tidegate.patching.refactoring.moves.table import refactor_with_move
from tidegate.patching.refactoring.origin import Origin, make_change
from tidegate.patching.refactoring.other_readers import OtherReaders
from tidegate.patching.refactoring.properties.following import follow_in_yaml
from tidegate.patching.refactoring.sql.ddl import add_migrations
from tidegate.patching.refactoring.tables import Changes, RefactoredTable, preferring_a_model

_IN_OTHER_CODE: Stop = (
    BoundaryKind.OTHER_CODE,
    "What uses its result cannot be followed.",
    "Rename it there, and in whatever uses that.",
)
_WRITTEN_TO: Stop = (
    BoundaryKind.HISTORY,
    "Statements write to it, so its rows outlast a run.",
    "Run `tidegate refactor` with it as --table, which gives the `ALTER TABLE`.",
)
_IN_A_SNAPSHOT: Stop = (BoundaryKind.HISTORY, "A snapshot's rows outlast a build.", STAGE_IT)


def refactor_folder(
    root: Path, request: RefactorRequest, *, honour_ignores: bool = True
) -> RefactorReport:
    """Work out the edits that make a change in the code under `root`. Nothing is written."""
    return refactor_project(index_for(root, request, honour_ignores=honour_ignores), request)


def refactor_project(index: ProjectIndex, request: RefactorRequest) -> RefactorReport:
    """Like `refactor_folder`, on an index. Raises BadInput for a change that it cannot make."""
    request = request.replace(dialect=index.dialect, table=preferring_a_model(index, request.table))
    if request.move:
        return refactor_with_move(index, request, request.move, refactor_project)
    if request.renames and len(request.renames) < len(_column_changes(request)):
        return rename_then_drop(index, request, refactor_project)
    held: dict[Path, Stop] = {}
    first, stops = _refactor(index, request, held)
    report = first
    # Rather than hand over a reader of a model downstream, stop the name at that model.
    while stops.keys() - held.keys():
        held |= stops
        report, stops = _refactor(index, request, held)
    return first if report.manual else report


def _refactor(
    index: ProjectIndex, request: RefactorRequest, held: dict[Path, Stop]
) -> tuple[RefactorReport, dict[Path, Stop]]:
    """The report if the `held` models keep their names, and those that had better keep them too."""
    draft, walk = Draft(index), (Walk if request.renames else DropWalk)(index, request, held)
    origin = make_change(draft, walk, request, _column_changes(request))
    walk.carry(origin.tables)
    for location, visit in walk.visits.items():
        draft.apply(location, visit.result)
    tables = list(walk.tables.values())
    if not request.renames:
        # Downstream, a column also goes under the names that models have given it.
        request = request.replace(changes=tuple({e: None for t in tables for e in t.changes}))
        remove_from_yaml(draft, request, tables)
    stops = follow_in_yaml(draft, request, tables)
    others = OtherReaders(draft, request)
    left = [walk.left_for(each) for each in tables]
    for at, table in enumerate(tables):
        settled = origin.settled if table in origin.tables else frozenset()
        later = (each for place, each in enumerate(tables) if place > at and left[place])
        others.patch(table, left[at], settled, later)
    views = add_migrations(draft, request, tables, origin.migration)
    files = draft.files()
    visited = (each for each, visit in walk.visits.items() if visit.settled)
    paths = {each.path for each in files}
    notes = [each for each in others.found.notes if each.path not in paths]
    notes += Mentions(draft, request, tables).notes() if files else ()
    report = RefactorReport(
        files=files,
        files_searched=len(index.own_files),
        readers=tuple(sorted({*map(index.files.path, visited), *others.found.readers})),
        notes=tuple({e.path: e for e in notes}.values()),
        remarks=(*origin.doubts, *(origin.remarks if files else ())),
        tables=tuple(_described(each, index) for each in tables) if files else (),
        boundaries=(*_boundaries(index, walk, others, origin), *views),
        defines_table=origin.tables[0].location is not None,
    )
    return report, stops | _stops_for(others.handed_over)


def _stops_for(handed_over: list[tuple[RefactoredTable, str]]) -> dict[Path, Stop]:
    """The models whose readers need a person. None if one of them cannot keep its columns."""
    stops: dict[Path, Stop] = {}
    for table, path in reversed(handed_over):
        is_rename = all(isinstance(each, Rename) for each in table.changes)
        if table.is_origin or table.node is None or not is_rename:
            return {}
        further = f"Change that reader, and run `tidegate refactor` with --table {table.node.name}."
        reason = f"{path} reads it, and cannot be edited."
        stops[table.node.location] = BoundaryKind.OUTSIDE_READER, reason, further
    return stops


def _column_changes(request: RefactorRequest) -> Changes:
    """Refuse the changes after which the code would not show whether they have been made."""
    old_names = {each.column.lower() for each in request.changes}
    for each in request.changes:
        if not isinstance(each, Rename | Drop) or "." in each.column:
            raise BadInput(
                f"{as_flags([each])} is no rename or removal of a whole column.",
                "Make that change by hand, and repair its readers with `tidegate patch`.",
            )
        if isinstance(each, Rename) and each.new_name.lower() in old_names:
            raise BadInput(
                f"{as_flags([each])} takes a name that the table has now.",
                "Do it in two steps, through a name that it does not have.",
            )
    return tuple(each for each in request.changes if isinstance(each, Rename | Drop))


def _boundaries(
    index: ProjectIndex, walk: Walk, others: OtherReaders, origin: Origin
) -> Iterator[Boundary]:
    edited = {each: visit.result for each, visit in walk.visits.items() if visit.stop}
    edited |= {at: result for at, result in others.edited.items() if not others.only_follows(at)}
    for location, result in sorted(edited.items()):
        path, visit = index.files.path(location), walk.visits.get(location)
        stop = visit and visit.stop
        kind, reason, further = stop or _IN_OTHER_CODE
        if len(result.splices) > len(result.creates):  # a snapshot in YAML has one of each
            name = stem_of(location) if stop else path
            if stored := origin.stored.get(location):
                name, (kind, reason, further) = stored, _WRITTEN_TO
            yield Boundary(path=path, name=name, kind=kind, reason=reason, to_go_further=further)
    kind, reason, further = _IN_A_SNAPSHOT
    for name, path in sorted(others.snapshots.items()):
        yield Boundary(path=path, name=name, kind=kind, reason=reason, to_go_further=further)


def _described(table: RefactoredTable, index: ProjectIndex) -> TableChange:
    return TableChange(
        table=str(table.found.name),
        path=index.files.path(table.location) if table.location else "",
        renamed={e.column: e.new_name for e in table.changes if isinstance(e, Rename)},
        dropped=tuple(each.column for each in table.changes if isinstance(each, Drop)),
    )
