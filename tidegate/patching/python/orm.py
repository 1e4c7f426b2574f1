"""Maps an ORM attribute to its column's new name, so that the code that uses it stays as it is."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property

import libcst as cst

from tidegate.code.edits import Splice
from tidegate.code.embedded.text import HOLE, has_hole
from tidegate.code.problems import Problem
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.orm_columns import MappedColumn
from tidegate.code.python.orm_tables import MappedTable, TableReader, has_implicit_id
from tidegate.code.python.spelling import may_be_class_of
from tidegate.code.python.syntax import code_of, strings_under
from tidegate.code.words import cased_like
from tidegate.core.changes import Change, Loss, Rename, Supersede
from tidegate.core.findings import FindingKind
from tidegate.patching.model import PatchRequest, remedy_for_loss, table_name
from tidegate.patching.patcher import FileResult
from tidegate.patching.python.orm_edits import ColumnEditor

_METHOD = "The attribute keeps its name and is mapped to the new column, so no other code changes."
_DJANGO = (
    " If Django manages the table, record this in a migration that changes only Django's state."
)
_BY_HAND = "Map the attribute to the new column by hand."
_LISTS_COLUMN_NAMES = re.compile(r"(?s)(?=.*(__table__\.c|\)\.columns)).*\b(c|col|column)\.name\b")


class OrmPatcher:
    """Patches a module's ORM classes and `Table`s. `names_table` judges a name with holes."""

    def __init__(
        self,
        module: Interpreter,
        request: PatchRequest,
        names_table: Callable[[str], bool],
        app_label: str,
    ) -> None:
        self._module = module
        self._syntax = module.syntax
        self._request = request
        self._names_table = names_table
        self._all = list(TableReader(module, app_label).tables())

    @cached_property
    def tables(self) -> list[MappedTable]:
        """The mappings that are tied to the changed table."""
        return [each for each in self._all if self._is_tied(each)]

    def patch(self) -> FileResult:
        """Map each renamed column anew, or report its line."""
        parts = [part for table in self.tables for part in self._patch_table(table)]
        summary = FileResult(reads_table=bool(self.tables), notes=tuple(self._notes()))
        return FileResult.combined([*parts, summary])

    def declares_changed_column(self, table: MappedTable) -> bool:
        """Whether the mapping has a changed column, under its old or its new name."""
        changed = {each.column.lower() for each in self._request.changes}
        return any({each.key.lower(), each.name.lower()} & changed for each in table.columns)

    def _is_tied(self, table: MappedTable) -> bool:
        if any(map(self._names_table, table.names)):
            return True
        if not isinstance(table.node, cst.ClassDef) or not self._may_be_computed(table):
            return False
        is_spelt = any(self._names_table(text) for _, text in strings_under(table.node))
        return is_spelt or may_be_class_of(table.node.name.value, table_name(self._request))

    def _may_be_computed(self, table: MappedTable) -> bool:
        """Whether a name that is partly unknown may come to be the changed table's."""
        wanted = table_name(self._request)
        for schema, dot, name in (each.rpartition(".") for each in table.names):
            pattern = ".*".join(map(re.escape, name.split(HOLE)))
            if HOLE in name and re.fullmatch(pattern, wanted, re.I):
                return self._names_table(schema + dot + wanted)
        return False

    def _notes(self) -> Iterator[Problem]:
        reason = f"This maps a table whose name is computed. It may be {self._request.table}."
        for table in self._all:
            if table not in self.tables and self._may_be_computed(table):
                for column, _ in self._changed(table):
                    yield Problem.unknown(FindingKind.TABLE, self._place(table, column), reason)

    def _changed(self, table: MappedTable) -> Iterator[tuple[MappedColumn, Change]]:
        for column in table.columns:
            for change in () if self._is_mapped_anew(column) else self._request.changes:
                if change.column.partition(".")[0].lower() == column.name.lower():
                    yield column, change

    def _is_mapped_anew(self, column: MappedColumn) -> bool:
        return column.name_node is not None and any(
            column.key.lower() == each.column.lower() and column.name == _new_name(column, each)
            for each in self._request.renames
        )

    def _patch_table(self, table: MappedTable) -> Iterator[FileResult]:
        for column, change in self._changed(table):
            yield self._patch_column(table, column, change)
        changes_id = any(each.column.lower() == "id" for each in self._request.changes)
        if changes_id and has_implicit_id(table):
            reason = "Django gives this model a column id. Declare the field, with its db_column."
            start = self._syntax.start(table.node)
            yield FileResult(problems=(Problem.breaks(FindingKind.COLUMN, start, reason),))

    def _patch_column(self, table: MappedTable, column: MappedColumn, change: Change) -> FileResult:
        if isinstance(change, Supersede):
            names = {each.name.lower() for each in table.columns}
            if change.new_name.lower() in names and not change.is_dropped:
                return FileResult()
            remedy = f"Map {change.new_name}, and read that wherever it has a value."
            return self._refusal(table, column, f"Column {change}, and this maps it. {remedy}")
        if not isinstance(change, Rename) or "." in change.column:
            remedy = remedy_for_loss(change) if isinstance(change, Loss) else "Check its type."
            return self._refusal(table, column, f"Column {change}, and this maps it. {remedy}")
        if obstacle := self._obstacle(table, column, change):
            return self._refusal(table, column, obstacle)
        editor = ColumnEditor(self._syntax, table.orm, column, _new_name(column, change))
        splices: tuple[Splice, ...] = tuple(editor.splices()) if column.is_understood else ()
        if not splices:
            reason = f"This describes {self._request.table} and its column {column.name}."
            return self._refusal(table, column, f"{reason} {_BY_HAND}")
        method = _METHOD + _DJANGO * (table.orm == "django")
        return FileResult(splices=splices, assurance="checked", method=method)

    def _obstacle(self, table: MappedTable, column: MappedColumn, rename: Rename) -> str | None:
        """Why the column's declaration cannot simply be edited."""
        name = self._request.table
        if not _is_certain(table, self._names_table):
            return f"The table's name is computed. If it is {name}, this breaks. {_BY_HAND}"
        if column.node not in self._syntax.parents or self._is_shared(table, column):
            return (
                f"The class of {name} has {column.key} from a base that other tables may share. "
                "Declare the attribute in that class too, mapped to the new column."
            )
        moved = {each.name for each, _ in self._changed(table)}
        staying = (each for each in table.columns if each.name not in moved)
        if any(each.name.lower() == rename.new_name.lower() for each in staying):
            return f"Another attribute is mapped to {rename.new_name} already. Keep one of the two."
        if any(_LISTS_COLUMN_NAMES.match(code_of(each)) for each in table.classes):
            return (
                "This class takes its attributes' names from `column.name`, which would be "
                f"{rename.new_name}. Use `column.key` there, and run this again."
            )
        return None

    def _is_shared(self, table: MappedTable, column: MappedColumn) -> bool:
        around = self._syntax.ancestors(column.node)
        owner = next((each for each in around if isinstance(each, cst.ClassDef)), None)
        if not table.classes or owner is None or owner is table.node:
            return False
        others = (each for each in self._all if not _is_certain(each, self._names_table))
        may_have_table = "__tablename__" in self._module.classes[owner].names
        heirs = (e for e in others if e.node is not owner or may_have_table or e.names != (HOLE,))
        between = (each.name.value for each in table.classes[1:] if each in self._syntax.parents)
        return any(column in each.columns for each in heirs) or any(
            self._module.is_exported(name) for name in between if self._inherits(name, owner)
        )

    def _inherits(self, name: str, base: cst.ClassDef) -> bool:
        """Whether the module's class of that name is the base, or has it."""
        classes = self._module.classes
        return any(node.name.value == name and base in classes[node].lineage() for node in classes)

    def _refusal(self, table: MappedTable, column: MappedColumn, reason: str) -> FileResult:
        is_certain = _is_certain(table, self._names_table) and table.orm != "other"
        problem = Problem.breaks if is_certain else Problem.unknown
        return FileResult(
            problems=(problem(FindingKind.COLUMN, self._place(table, column), reason.rstrip()),)
        )

    def _place(self, table: MappedTable, column: MappedColumn) -> int:
        return self._syntax.start(
            column.node if column.node in self._syntax.parents else table.node
        )


def _is_certain(table: MappedTable, names_table: Callable[[str], bool]) -> bool:
    return all(not has_hole(name) and names_table(name) for name in table.names)


def _new_name(column: MappedColumn, rename: Rename) -> str:
    """The new name, in the case in which the code writes the old one."""
    is_namesake = column.key.lower() == rename.column.lower()
    return cased_like(rename.new_name, column.key if is_namesake else rename.column, rename.column)
