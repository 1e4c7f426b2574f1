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


def is_given_beside_a_star(tree: exp.Expr, name: str, value: exp.Expr) -> bool:
    """Whether a select has `*, VALUE as name`, and so was written for the table without it."""
    return any(
        select.is_star
        and any(e.alias.lower() == name.lower() and e.this == value for e in select.expressions)
        for select in tree.find_all(exp.Select)
    )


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
