"""Replays CREATE, ALTER, DROP and INSERT statements, to learn which tables there are."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from sqlglot import exp

from devstack.projects.metadata import dataset_urn, platform_of
from tidegate.catalog.model import Column


@dataclass
class TableDefinition:
    """A table or view, as the statements so far have left it."""

    is_view: bool
    columns: list[Column]
    column_names: list[str]
    """The names in `create view v (a, b)`, which replace those of its query."""
    queries: list[exp.Expr] = field(default_factory=list)
    """The statements that fill it from other tables."""


def table_urn(table: exp.Table, dialect: str) -> str:
    """The URN of a table that a statement names."""
    return dataset_urn(platform_of(dialect), [part.name for part in table.parts])


def replay(statements: Iterable[exp.Expr], dialect: str) -> dict[str, TableDefinition]:
    """Apply the statements, and return the tables that remain, by URN."""
    definitions: dict[str, TableDefinition] = {}
    # The order of the files need not be the order in which they are run.
    early = [statement for statement in statements if not _apply(statement, definitions, dialect)]
    for statement in early:
        _apply(statement, definitions, dialect)
    return definitions


def _apply(statement: exp.Expr, definitions: dict[str, TableDefinition], dialect: str) -> bool:
    """Apply one statement. False if it changes a table that is not defined yet."""
    subject = statement.this
    table = subject.this if isinstance(subject, exp.Schema) else subject
    if not isinstance(table, exp.Table) or not table.name:
        return True
    urn, kind = table_urn(table, dialect), statement.args.get("kind")
    queries = [statement] if isinstance(statement.expression, exp.Query) else []
    match statement:
        case exp.Create() if kind in ("TABLE", "VIEW"):
            if not statement.find(exp.TemporaryProperty):
                names = [
                    name.name for name in subject.expressions if isinstance(name, exp.Identifier)
                ]
                definitions[urn] = TableDefinition(
                    kind == "VIEW", _declared(subject, dialect), names, queries
                )
        case exp.Drop() if kind in ("TABLE", "VIEW"):
            definitions.pop(urn, None)
        case exp.Insert() | exp.Alter() if urn not in definitions:
            return False
        case exp.Insert():
            definitions[urn].queries += queries
        case exp.Alter():
            _alter(statement, urn, definitions, dialect)
    return True


def _alter(
    statement: exp.Alter, urn: str, definitions: dict[str, TableDefinition], dialect: str
) -> None:
    definition = definitions[urn]
    for action in statement.actions:
        if not isinstance(action, exp.AlterRename):
            definition.columns = _altered(definition.columns, action, dialect)
        elif to := statement.find(exp.ToTableProperty):
            # This is how sqlglot reads `rename a to b`, without the word `column`.
            definition.columns = _changed(definition.columns, action.this, name=to.this.name)
        else:
            renamed = action.this.copy() if action.this.db else statement.this.copy()
            renamed.set("this", action.this.this)
            definitions.pop(urn, None)
            definitions[table_urn(renamed, dialect)] = definition


def _altered(columns: list[Column], action: exp.Expr, dialect: str) -> list[Column]:
    match action:
        case exp.ColumnDef() | exp.Schema():
            added = _declared(action, dialect)
            return list({column.name.lower(): column for column in (*columns, *added)}.values())
        case exp.Drop() if action.kind == "COLUMN":
            return [column for column in columns if column.name.lower() != action.this.name.lower()]
        case exp.RenameColumn():
            return _changed(columns, action.this, name=action.args["to"].name)
        case exp.AlterColumn() if action.args.get("dtype"):
            return _changed(columns, action.this, type=action.args["dtype"].sql(dialect))
        case exp.ModifyColumn():
            (new,) = _declared(action.this, dialect)
            old = action.args.get("rename_from") or action.this
            return _changed(columns, old, name=new.name, type=new.type)
    return columns


def _changed(columns: list[Column], which: exp.Expr, **changes: str) -> list[Column]:
    name = which.name.lower()
    return [each.replace(**changes) if each.name.lower() == name else each for each in columns]


def _declared(node: exp.Expr, dialect: str) -> list[Column]:
    return [
        Column(name=each.name, type=each.kind.sql(dialect) if each.kind else "")
        for each in (node, *node.expressions)
        if isinstance(each, exp.ColumnDef)
    ]
