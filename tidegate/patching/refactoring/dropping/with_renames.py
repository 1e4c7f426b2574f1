"""Makes renames and removals of one table together."""

from collections.abc import Callable

from tidegate.code.index import ProjectIndex
from tidegate.core.changes import Drop
from tidegate.patching.moving.folder import together
from tidegate.patching.moving.steps import after
from tidegate.patching.refactoring.model import RefactorReport, RefactorRequest


def rename_then_drop(
    index: ProjectIndex,
    request: RefactorRequest,
    refactor: Callable[[ProjectIndex, RefactorRequest], RefactorReport],
) -> RefactorReport:
    """Remove the columns from the code as the renames leave it, whose lines have not moved."""
    drops = tuple(each for each in request.changes if isinstance(each, Drop))
    renamed = refactor(index, request.replace(changes=tuple(request.renames)))
    dropped = refactor(after(index, renamed.files), request.replace(changes=drops))
    tables = {each.table: each for each in renamed.tables}
    for each in dropped.tables:
        tables[each.table] = tables.get(each.table, each).replace(dropped=each.dropped)
    both = together(renamed, dropped)
    return both.replace(tables=tuple(tables.values()), remarks=tuple(dict.fromkeys(both.remarks)))
