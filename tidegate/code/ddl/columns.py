"""Reads the parts of DDL that are about columns: definitions, keys and alterations."""

from collections.abc import Callable, Iterator
from functools import partial

from sqlglot import exp

from tidegate.code.ddl.tables import Table, TableColumn
from tidegate.code.sql.dialects import Rules, type_name
from tidegate.core.table_name import TableName

_KEYS = (exp.PrimaryKey, exp.PrimaryKeyColumnConstraint, exp.UniqueColumnConstraint)
_FILLED_IN = (
    exp.DefaultColumnConstraint,
    exp.AutoIncrementColumnConstraint,
    exp.GeneratedAsIdentityColumnConstraint,
    exp.ComputedColumnConstraint,
)


def column_edit(action: exp.Expr, rules: Rules) -> Callable[[Table], Table] | None:
    """What an action of ALTER TABLE does, if it drops, renames or retypes a column."""
    if isinstance(action, exp.Drop) and action.text("kind").upper() == "COLUMN":
        return partial(
            Table.dropping, names=[each.name for each in action.find_all(exp.Identifier)]
        )
    if isinstance(action, exp.RenameColumn):
        new = action.args["to"]
        exact = exact_name(action.this, rules), exact_name(new, rules)
        return partial(Table.altering, name=action.this.name, new_name=new.name, exact=exact)
    if isinstance(action, exp.ModifyColumn):
        new = action.this
        old, kind = action.args.get("rename_from") or new, new.args["kind"]
        return partial(Table.altering, name=old.name, new_name=new.name, new_type=kind)
    if isinstance(action, exp.AlterColumn) and (dtype := action.args.get("dtype")):
        name, using = action.this.name, action.args.get("using")
        formula = formula_of(using) if using and not _is_only_cast(using, name) else ""
        return partial(Table.altering, name=name, new_type=dtype, formula=formula)
    return None


def column_of(table: TableName, node: exp.Expr, rules: Rules) -> TableColumn:
    """The column that a definition, or a bare name, makes."""
    kind = node.args.get("kind")
    not_null, computed = map(node.find, (exp.NotNullColumnConstraint, exp.ComputedColumnConstraint))
    is_filled = "serial" in type_name(kind) or node.find(*_FILLED_IN)
    required = bool(not_null and not not_null.args.get("allow_null") and not is_filled)
    rewrites = (formula_of(computed),) if computed else ()
    origin, exact = (table, node.name.lower()), exact_name(node, rules)
    return TableColumn(node.name, origin, kind, required, rewrites, exact=exact)


def exact_name(node: exp.Expr, rules: Rules) -> str:
    """A column's name as the engine keeps it; empty where case never matters."""
    identifier = node if isinstance(node, exp.Identifier) else node.this
    return rules.key_of(identifier) if rules.folds_to and isinstance(identifier, exp.Expr) else ""


def keys_in(node: exp.Expr) -> Iterator[list[str]]:
    """The columns of each primary key and unique constraint that a statement or action makes."""
    for each in node.find_all(*_KEYS):
        if column := each.find_ancestor(exp.ColumnDef):
            yield [column.name]
            continue
        listed = each.this.expressions if isinstance(each.this, exp.Schema) else each.expressions
        if names := [name.name for part in listed if (name := part.find(exp.Identifier))]:
            yield names


def formula_of(node: exp.Expr) -> str:
    """Some SQL in one spelling, whatever its layout."""
    return node.sql(comments=False, normalize=True)


def _is_only_cast(value: exp.Expr, column: str) -> bool:
    while isinstance(value, exp.Cast | exp.Paren):
        value = value.this
    return isinstance(value, exp.Column) and value.name.lower() == column.lower()
