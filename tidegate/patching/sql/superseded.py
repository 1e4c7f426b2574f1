"""Tells which uses of a superseded column already take its successor into account."""

from collections.abc import Iterator

from sqlglot import exp

from tidegate.code.sql.casts import casts_back_exactly
from tidegate.code.sql.dialects import Rules, read_type

_HOLDS_EXPRESSIONS = (exp.Query, exp.Star, exp.Join, exp.Group, exp.Order, exp.Where, exp.Having)


def merged_columns(node: exp.Expr | None) -> tuple[exp.Column, exp.Column] | None:
    """The two columns of `coalesce(new, old)`, of which the first may be cast."""
    if not isinstance(node, exp.Coalesce) or len(node.expressions) != 1:
        return None
    new, old = node.this, node.expressions[0]
    new = new.this if type(new) is exp.Cast else new
    return (new, old) if isinstance(new, exp.Column) and isinstance(old, exp.Column) else None


def stands_beside(identifier: exp.Expr, other: str) -> bool:
    """Whether the expression around a name also reads the column `other` of the same row."""
    column = identifier.parent
    if not isinstance(column, exp.Column):
        return False
    own = _call_around(column)
    return any(
        each.name.lower() == other.lower()
        and (not each.table or not column.table or each.table.lower() == column.table.lower())
        and _merge_of(each, column.name) in (None, own)
        for expression in _neighbourhood(column, other)
        for each in expression.find_all(exp.Column)
    )


def fit_of(old_type: str | None, new_type: str | None, rules: Rules) -> str | None:
    """The type to cast the successor to; empty if it needs none, and None if no cast is safe."""
    old, new = read_type(old_type, rules), read_type(new_type, rules)
    if old is None or new is None:
        is_alike = not (old_type and new_type) or old_type.lower() == new_type.lower()
        return "" if is_alike else None
    if old == new or casts_back_exactly(new, old):
        return ""  # at most the range is wider, and a cast would cut it
    if not casts_back_exactly(old, new):
        return None
    return "" if rules.family == "mysql" else old_type


def _call_around(column: exp.Column) -> int:
    holder = column.parent
    return id(holder.parent if isinstance(holder, exp.Cast) else holder)


def _merge_of(column: exp.Column, partner: str) -> int | None:
    """The id of the coalesce that only merges the column with its partner, if it is in one."""
    holder = column.parent
    call = holder.parent if isinstance(holder, exp.Cast) else holder
    pair = merged_columns(call)
    return id(call) if pair and partner.lower() in (each.name.lower() for each in pair) else None


def _neighbourhood(column: exp.Column, other: str) -> Iterator[exp.Expr]:
    """The expression around a column and, for `count(old)`, a `count(new)` in the same list."""
    top: exp.Expr = column
    while top.parent and not isinstance(top.parent, _HOLDS_EXPRESSIONS):
        top = top.parent
    yield top
    if isinstance(top.parent, exp.Select) and isinstance(column.parent, exp.AggFunc):
        calls = (e for item in top.parent.expressions for e in item.find_all(type(column.parent)))
        yield from (each for each in calls if each.this.name.lower() == other.lower())
