"""Recognises an UPDATE that copies one column of a table into another, in every row."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp


class Backfill(NamedTuple):
    """One copy. The names are in lower case."""

    table: str
    old: str
    new: str
    cast: str
    """The type that the values get; empty if they keep theirs."""


def backfills(statement: exp.Expr) -> Iterator[Backfill]:
    """The copies that a statement makes in all rows, or in all that still lack the value."""
    if not isinstance(statement, exp.Update) or len([*statement.find_all(exp.Table)]) != 1:
        return
    where = statement.args.get("where")
    for assignment in statement.expressions:
        new, value = assignment.this, assignment.expression
        old, cast = (value.this, value.to.sql()) if isinstance(value, exp.Cast) else (value, "")
        if not (isinstance(old, exp.Column) and isinstance(new, exp.Column)):
            continue
        if not where or _takes_all_unfilled(where.this.unnest(), old, new):
            yield Backfill(statement.this.name.lower(), old.name.lower(), new.name.lower(), cast)


def _takes_all_unfilled(condition: exp.Expr, old: exp.Column, new: exp.Column) -> bool:
    if isinstance(condition, exp.Or):
        return any(_takes_all_unfilled(each, old, new) for each in condition.flatten())
    parts = condition.flatten() if isinstance(condition, exp.And) else [condition]
    of_old = exp.Is(this=old.copy(), expression=exp.Null())
    negated = exp.Is(this=old.copy(), expression=exp.Null(), negate=True)
    allowed = (exp.Is(this=new.copy(), expression=exp.Null()), exp.Not(this=of_old), negated)
    return all(each in allowed for each in parts)
