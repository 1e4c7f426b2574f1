"""Replays DDL with the migrations that have yet to run, to see what they change or fail on."""

import re
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from functools import partial
from pathlib import Path

from sqlglot import exp

from tidegate.code.ddl.columns import formula_of
from tidegate.code.ddl.schema import Parser, Schema
from tidegate.code.ddl.tables import Step, Table
from tidegate.code.files import SourceFile
from tidegate.code.problems import Problem
from tidegate.code.sql.analysis import start_of
from tidegate.code.sql.dialects import DATE_PARTS, PSEUDO_COLUMNS, RESERVED
from tidegate.code.sql.script import Statement, rough_tokens
from tidegate.code.sql.sources import is_cte, table_path
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName

_WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge, exp.TruncateTable)
_MAY_RESHAPE = re.compile(r"\b(create|alter|rename)\b(?!( \w+)? (index|trigger|policy)\b)", re.I)
_GUARDED = re.compile(r"\bif (not )?exists\b", re.I)
_TEMPORARY = re.compile(
    r"\bcreate\s+(?:\w+\s+){0,3}?(?:temp|temporary|volatile)\s+(?:table|view)\s+"
    r"(?:if\s+not\s+exists\s+)?[\"`]?(\w+)",
    re.I,
)
_NAMES_WITHOUT_A_COLUMN = RESERVED | DATE_PARTS | {"sysdate", "systimestamp", "rownum"}


class Rehearsal(Schema):
    """A schema that also follows what the `pending` files do to data, and checks their names.

    A script's temporary tables are its own affair, and are left out.
    """

    def __init__(self, parse: Parser, pending: Set[Path] = frozenset()) -> None:
        super().__init__(parse)
        self._pending = pending
        self._temporary: set[str] = set()
        self._unsure: set[str] = set()
        """The words of the statements that may have changed a table in a way not followed."""
        self.followed: set[Path] = set(pending)
        """The pending files in which `faults` tells all that fails on a table of the DDL."""
        self.faults: dict[tuple[Path, str], Problem] = {}
        """The pending statements that name what is not there, by their file and that name."""

    def _may_matter(self, location: Path, text: str) -> bool:
        return location in self._pending or super()._may_matter(location, text)

    def run(self, file: SourceFile) -> None:
        """Apply a file's statements, and record those that are not understood."""
        self._temporary = {name.lower() for name in _TEMPORARY.findall(file.text)}
        super().run(file)
        if self._temporary:
            self.only_defining.discard(file.location)

    def apply(self, step: Step) -> bool:
        """Apply one statement. Returns whether it is fully understood."""
        statement, tree = step.statement, step.statement.tree
        target = _target(tree) if tree else None
        if target and _is_temporary(target, self._temporary):
            return True
        is_pending = step.file.location in self._pending
        if is_pending and statement.tokens and not statement.in_block:
            self.faults |= {(step.file.location, name): e for name, e in self._missing(step)}
        if is_pending and tree and isinstance(tree, _WRITES):
            self._write(tree, step)
        elif super().apply(step):
            return True
        if not (tree and _is_simple(tree)) or statement.in_block:
            self.followed.discard(step.file.location)
        words = rough_tokens(statement.text)
        if _MAY_RESHAPE.search(" ".join(words)):
            self._unsure.update(re.findall(r"\w+", statement.text.lower()))
        return False

    def _create(self, table: Table) -> None:
        old = self.tables.get(table.origin)
        # Two folders may each describe a database of their own.
        if (
            old
            and old.definition
            and old.definition.file.location.parent != table.file.location.parent
        ):
            self._unsure.add(table.origin.table)
        super()._create(table)

    def _write(self, tree: exp.Expr, step: Step) -> None:
        targets = tree.expressions if isinstance(tree, exp.TruncateTable) else [_target(tree)]
        for name in (table_path(each).folded() for each in targets if isinstance(each, exp.Table)):
            if name:
                self._edit(name, step, partial(_written, tree=tree))

    def _missing(self, step: Step) -> Iterator[tuple[str, Problem]]:
        """The tables and columns that a statement names, and that are provably not there now."""
        statement = step.statement
        if _GUARDED.search(statement.spaced()):
            return
        tables = dict(self._sure_tables(statement))
        for node, table in tables.items():
            if table.is_dropped:
                name = str(table_path(node))
                reason = f"This names {name}, which an earlier statement drops or renames."
                yield name, Problem.breaks(FindingKind.TABLE, start_of(node), reason)
        for offset, column, table in (*_named_columns(statement, tables), *self._altered(step)):
            if _lacks(table, column):
                reason = f"This names {column}, which {table.origin} does not have at this point."
                yield f"{table.origin}.{column}", Problem.breaks(FindingKind.COLUMN, offset, reason)

    def _altered(self, step: Step) -> Iterator[tuple[int, str, Table]]:
        """The columns that a statement alters or drops: those that it does in an empty schema."""
        alone = Schema(self._parse)
        alone.apply(step)
        for name, touched in alone.tables.items():
            if name in alone.assumed and (table := self._sure(name)):
                added = {each.origin[1] for each in touched.columns if each.is_added}
                yield from ((step.start, each, table) for each in touched.former_names - added)

    def _sure(self, name: TableName) -> Table | None:
        """The one table that a name means, if we are sure of its state."""
        fitting = [key for key in self.tables if key.table == name.table and key.matches(name)]
        is_sure = len(fitting) == 1 and name.table not in self._unsure
        return self.tables[fitting[0]] if is_sure and fitting[0] not in self.doubted else None

    def _sure_tables(self, statement: Statement) -> Iterator[tuple[exp.Table, Table]]:
        """Each table that a statement needs, where we are sure of its state."""
        tree = statement.tree
        made = _target(tree) if isinstance(tree, exp.Create) and tree.kind != "INDEX" else None
        for node in tree.find_all(exp.Table) if tree else ():
            if node is made or node.find_ancestor(exp.AlterRename) or is_cte(node, statement.rules):
                continue
            if table := self._sure(table_path(node).folded()):
                yield node, table


def _target(tree: exp.Expr) -> exp.Table | None:
    """The table that a statement makes, alters, drops or writes to."""
    if isinstance(tree, exp.Query):
        return None
    found = tree.this.find(exp.Table) if isinstance(tree.this, exp.Expr) else tree.find(exp.Table)
    if found and isinstance(tree, exp.Update | exp.Delete) and not found.alias:
        # T-SQL's `update o set ... from orders o` names it by its alias.
        return next((each for each in tree.find_all(exp.Table) if each.alias == found.name), found)
    return found


def _is_simple(tree: exp.Expr) -> bool:
    """Whether all the columns that a statement may name are those of its target."""
    return not tree.find(exp.Select) and len(list(tree.find_all(exp.Table))) <= 1


def _is_temporary(table: exp.Table, names: Set[str]) -> bool:
    is_marked = isinstance(table.this, exp.Identifier) and table.this.args.get("temporary")
    return bool(is_marked) or (not table.db and table.name.lower() in names)


def _written(table: Table, tree: exp.Expr) -> Table:
    """The table after a write. One that only updates changes just the columns that it sets."""
    formula = formula_of(tree)
    columns = _updated_columns(tree)
    if columns is None or table.query:
        return replace(table, writes=(*table.writes, formula))
    for name in columns:
        table = table.altering(name, formula=formula)
    return table


def _updated_columns(tree: exp.Expr) -> list[str] | None:
    """The columns that a write sets; None if it may do more than that."""
    is_merge = isinstance(tree, exp.Merge)
    actions = [each.args["then"] for each in tree.find_all(exp.When)] if is_merge else [tree]
    columns = []
    for action in actions:
        items = action.args.get("expressions") if isinstance(action, exp.Update) else None
        if not isinstance(items, list) or not all(isinstance(each, exp.EQ) for each in items):
            return None
        columns += [column.name for each in items for column in each.this.find_all(exp.Column)]
    return columns or None


def _named_columns(
    statement: Statement, tables: Mapping[exp.Table, Table]
) -> Iterator[tuple[int, str, Table]]:
    """The columns that a write or an index needs its table to have."""
    tree = statement.tree
    target = _target(tree) if tree else None
    if not tree or target not in tables:
        return
    assert target
    table = tables[target]
    if isinstance(tree, exp.Insert):
        listed = tree.this.expressions if isinstance(tree.this, exp.Schema) else ()
        yield from ((start_of(each), each.name, table) for each in listed)
    elif isinstance(tree, _WRITES) or (isinstance(tree, exp.Create) and tree.kind == "INDEX"):
        columns = _own_columns(tree, target, statement.variables)
        yield from ((start_of(each), each.name, table) for each in columns)


def _own_columns(tree: exp.Expr, target: exp.Table, variables: Set[str]) -> Iterator[exp.Column]:
    """The columns outside subqueries that can only be the target's."""
    outer = list(tree.walk(prune=lambda part: isinstance(part, exp.Query | exp.Lambda)))
    is_alone = not any(
        isinstance(each, exp.From | exp.Join) or each.arg_key == "using" for each in outer
    )
    not_columns = _NAMES_WITHOUT_A_COLUMN | variables | {target.alias_or_name.lower()}
    for each in (each for each in outer if isinstance(each, exp.Column)):
        is_set = (
            each.arg_key == "this" and each.parent and isinstance(each.parent.parent, exp.Update)
        )
        if each.table:
            if each.table.lower() == target.alias_or_name.lower():
                yield each
        elif is_set or (
            is_alone and each.name.lower() not in not_columns and not _may_be_text(each)
        ):
            yield each


def _may_be_text(column: exp.Column) -> bool:
    """MySQL and SQLite read a word in double quotes as a string."""
    return bool(column.this.args.get("quoted"))


def _lacks(table: Table, column: str) -> bool:
    if table.is_dropped or table.query or table.column(column):
        return False
    is_known = table.is_complete or column.lower() in table.former_names
    return is_known and not column.lower().startswith(PSEUDO_COLUMNS)
