"""Patches one checkout for the changes and moves of many tables.

The tables change one after another, each in the code as the earlier ones leave it and against the
schemas of that moment. So a file that reads several of them has a proof for each step.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from tidegate.code.files import FileView
from tidegate.code.index import ProjectIndex
from tidegate.code.sql.schemas import columns_of
from tidegate.core.changes import Drop, Loss, Rename, Retype, Supersede
from tidegate.core.errors import BadInput
from tidegate.core.table_name import TableName
from tidegate.core.value import Value
from tidegate.patching.model import PatchReport, PatchRequest
from tidegate.patching.moving.folder import builders_left, move_readers, move_sources, relocation_of
from tidegate.patching.moving.relocation import Relocation
from tidegate.patching.past_schemas import PastSchema, patch_project_from_any
from tidegate.patching.shared_edits import SharedEdits


class TableChange(Value):
    """One table's part in a change set: the arguments of `patch_from_any`."""

    request: PatchRequest
    others: tuple[PastSchema, ...] = ()


class ChangeSetReport(Value):
    """What the changes of many tables do to a folder's code. Tables go by `request.table`."""

    whole: PatchReport
    """All edits and findings. A file that one table edits and another hands over is in it twice."""
    tables: dict[str, PatchReport]
    """Each table's own findings and readers. A file that it edits has all tables' edits."""
    signed: dict[str, frozenset[str]] = {}
    """For each table, the paths that were written for one of its `others`."""
    refused: dict[str, str] = {}
    """The tables whose request makes no sense, each with the reason. They have no report."""


def patch_change_set(
    root: Path, tables: Sequence[TableChange], *, honour_ignores: bool = True
) -> ChangeSetReport:
    """Work out the edits for all of the tables. To leave one out, call this again without it.

    Nothing is written. The tables are of one warehouse, and so have one dialect.
    """
    dialect = next(filter(None, (each.request.dialect for each in tables)), None)
    index = ProjectIndex(FileView.of(root, honour_ignores=honour_ignores), dialect)
    refused: dict[str, str] = {}
    while True:
        try:
            rest = [each for each in tables if each.request.table not in refused]
            return _patch(index, rest).replace(refused=refused)
        except _Refused as error:
            refused |= error.reasons


class _Refused(Exception):
    def __init__(self, reasons: dict[str, str]) -> None:
        self.reasons = reasons


@contextmanager
def _answering_for(table: str) -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        raise _Refused({table: str(error)}) from error


@dataclass(frozen=True)
class _AllBut:
    rest: set[Path]

    def __contains__(self, location: object) -> bool:
        return location not in self.rest


class _Models:
    """dbt's SQL models before any edit. They are most of a project, and few read any one table."""

    def __init__(self, index: ProjectIndex) -> None:
        self._index = index
        own = set(index.own_files)
        models = (at for each in index.dbt for at in each.project.files(["model"], ".sql"))
        self._texts = {at: text for at in models if at in own and (text := index.files.text(at))}

    def apart_from_readers_of(
        self, request: PatchRequest, others: Sequence[PastSchema]
    ) -> set[Path]:
        """Those that neither build the table nor can lead to it. No edit changes that."""
        changes = (*request.changes, *(change for each in others for change in each.changes))
        if any(isinstance(each, Retype) for each in changes):
            return set()  # a wider type is followed through any number of models
        index, table = self._index, self._index.find(request.table)
        lookups = [
            *table.lookups,
            *(e for name in request.other_names for e in index.lookups(name)),
        ]
        lookups += [each for name in table.other_names for each in index.spelt_lookups(name)]
        rest = self._texts.keys() - {node.location for each in lookups for node in each.builders}
        for lookup in lookups:
            rest = {each for each in rest if not lookup.may_be_reached_by(self._texts[each])}
        return rest


def _patch(index: ProjectIndex, tables: Sequence[TableChange]) -> ChangeSetReport:
    edits, signed = SharedEdits(index, [each.request.table for each in tables]), {}
    # The uses of a lost column stay in the code, so the other tables must still see it there.
    tables = sorted(tables, key=lambda e: any(isinstance(c, Loss) for c in e.request.changes))
    requests = [each.request for each in tables]
    models = _Models(index)
    for script in index.scripts if tables[1:] else ():
        index.files.text(script)  # which keeps it, so that it is not read again for each table
    moving = _in_order_of_moving(requests)
    for turn, table in enumerate(tables):
        name = table.request.table
        if table.request.changes or table.request.additions or table.others:
            with _answering_for(name):
                request = _at_its_turn(index, requests, turn)
                only = _AllBut(models.apart_from_readers_of(request, table.others))
                report, paths = patch_project_from_any(edits.index, request, table.others, only)
            edits.add({name: report.replace(files_searched=report.files_searched + len(only.rest))})
            signed[name] = frozenset(paths)
    for request in moving:
        relocation = _relocation(edits.index, request)
        report = move_readers(edits.index, relocation, with_sources=False)
        edits.add({request.table: report.replace(remarks=builders_left(relocation))})
    # The sources go last and together, since a schema belongs to all tables of one.
    reports = move_sources(edits.index, [_relocation(edits.index, each) for each in moving])
    edits.add({each.table: report for each, report in zip(moving, reports, strict=True)})
    return ChangeSetReport(whole=edits.whole(), tables=edits.by_table(), signed=signed)


def _relocation(index: ProjectIndex, request: PatchRequest) -> Relocation:
    assert request.move
    with _answering_for(request.table):
        return relocation_of(index.find(request.table), request, request.move)


def _at_its_turn(index: ProjectIndex, requests: Sequence[PatchRequest], turn: int) -> PatchRequest:
    """A table's request, where those before it have changed and those after it have yet to."""
    own = requests[turn]
    schemas, waiting = dict(own.schemas), dict(own.still_to_follow)
    for place, other in enumerate(requests):
        if place == turn or not (other.changes or other.additions):
            continue
        name = TableName.parse(other.table).folded()
        for listed in [each for each in schemas if each.lower().endswith(name.table)]:
            if name.matches(TableName.parse(listed).folded()):
                del schemas[listed]  # it may be from before the change or after it
        if columns := columns_of(other.table, other.schemas):
            schemas[other.table] = _columns_after(columns, other) if place < turn else columns
        if place > turn and other.renames:
            nodes = (node for each in index.find(other.table).lookups for node in each.builders)
            waiting |= {node.name: tuple(other.renames) for node in nodes}
    if columns := columns_of(own.table, own.schemas):
        schemas[own.table] = columns
    return own.replace(schemas=schemas, still_to_follow=waiting, move=None)


def _columns_after(columns: dict[str, str], request: PatchRequest) -> dict[str, str]:
    after = {}
    for name, kind in columns.items():
        own = [each for each in request.changes if each.column.lower() == name.lower()]
        is_retired = any(isinstance(each, Supersede) and each.is_dropped for each in own)
        if not (is_retired or any(isinstance(each, Drop) for each in own)):
            new_name = next((each.new_name for each in own if isinstance(each, Rename)), name)
            after[new_name] = next((e.new_type for e in own if isinstance(e, Retype)), kind)
    return after | dict.fromkeys((e for e in request.new_names if e not in after), "")


def _in_order_of_moving(requests: Sequence[PatchRequest]) -> list[PatchRequest]:
    """The tables that move. One that takes another's name goes after that one."""
    by_name = {TableName.parse(each.table).folded(): each for each in requests if each.move}
    order: TopologicalSorter[TableName] = TopologicalSorter()
    for name, each in by_name.items():
        taken = each.move.destination(each.table).folded() if each.move else name
        order.add(name, *({taken} & by_name.keys() - {name}))
    try:
        return [by_name[name] for name in order.static_order()]
    except CycleError as error:
        reason = "These tables take each other's names. Move one to a spare name first."
        raise _Refused({by_name[name].table: reason for name in error.args[1]}) from error
