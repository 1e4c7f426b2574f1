"""Tells where a filled column's value may be written in place of its name."""

from sqlglot import exp

from tidegate.code.sql.analysis import Analysis, Reference, Role
from tidegate.code.sql.relations import Column, Passed, Source

_SORTS_BY_A_CAST = ("postgres", "redshift", "duckdb", "snowflake", "trino", "databricks")
_REGROUPS = (exp.Rollup, exp.Cube, exp.GroupingSets)


def may_stand_in(analysis: Analysis, reference: Reference, value: exp.Expr) -> bool:
    """Whether the value means what the name meant. If not, a subquery must give the column."""
    node, column = reference.identifier.parent, reference.column
    if not (isinstance(node, exp.Column) and column and reference.is_value) or reference.fields:
        return False
    select = node.find_ancestor(exp.Select)
    group = select.args.get("group") if select else None
    if group and group.find(*_REGROUPS):
        return False  # subtotals make a key NULL, and would leave a constant as it is
    is_key = reference.role in (Role.GROUPING, Role.ORDERING, Role.DISTINCT)
    if is_key or node.find_ancestor(exp.Window, exp.Order):
        # As a key, a constant is a position or an error in most engines.
        is_taken = isinstance(value, exp.Cast) and analysis.rules.family in _SORTS_BY_A_CAST
        if not is_taken:
            return False
    return keeps_its_value(analysis, column, value)


def keeps_its_value(analysis: Analysis, column: Column, value: exp.Expr) -> bool:
    """Whether no outer join makes the column NULL on its way here, or the value is NULL too."""
    if isinstance(value.this if isinstance(value, exp.Cast) else value, exp.Null):
        return True
    passed: Column | None = column
    while passed:
        if passed.source and _may_be_missing(analysis, passed.source):
            return False
        passed = passed.origin.column if isinstance(passed.origin, Passed) else None
    return True


def is_given_beside(star: exp.Expr, name: str) -> bool:
    """Whether a star has `VALUE as name` beside it, and so was written for a table without it."""
    items = star.parent.expressions if isinstance(star.parent, exp.Select) else ()
    return any(each.alias.lower() == name.lower() and not each.find(exp.Column) for each in items)


def _may_be_missing(analysis: Analysis, source: Source) -> bool:
    scope = next((each for each in analysis.scopes.values() if source in each.sources), None)
    if scope is None:
        return False
    at = scope.sources.index(source)
    return any(
        join.node.side in ("FULL", "LEFT" if join.position <= at else "RIGHT")
        or join.node.method == "POSITIONAL"
        or (join.position <= at and join.node.this.args.get("cross_apply") is False)
        for join in scope.joins
    )
