"""Tells which columns SQL could use if it were put in at some place of a statement."""

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from tidegate.code.sql.analysis import Analysis
from tidegate.code.sql.script import Statement


def sees_label(statement: Statement, analysis: Analysis, offset: int) -> bool:
    """Whether a labelled column is in sight at `offset`, or under the qualifier written there."""
    if not analysis.touches_table:
        return False
    leaf = _leaf_at(statement, offset)
    holder = leaf.find_ancestor(exp.Select, exp.CTE, exp.SetOperation) if leaf else None
    if isinstance(holder, exp.CTE):
        return bool(analysis.stars)  # it may be further CTEs, which read the earlier ones
    if leaf is None or not (scope := analysis.scopes.get(id(holder))):
        return True
    sources = [source for each in scope.outwards() for source in each.sources]
    if isinstance(column := leaf.parent, exp.Column) and leaf.meta_get("end", -1) >= offset:
        owner = scope.source([part.name for part in column.parts[:-1]]) if column.table else None
        sources = [owner] if owner else sources
    return any(each.label or each.struct_label for source in sources for each in source.columns)


def _leaf_at(statement: Statement, offset: int) -> exp.Expr | None:
    """The name or literal at `offset`, or else the last before it in the same query."""
    nodes = statement.tree.walk() if statement.tree else ()
    leaves = {node.meta_get("start"): node for node in nodes if node.is_leaf()}
    depth = 0
    for token in reversed([token for token in statement.tokens if token.start <= offset]):
        kind = token.token_type
        depth = max(0, depth + (kind is TokenType.R_PAREN) - (kind is TokenType.L_PAREN))
        if not depth and (token.start in leaves or kind is TokenType.SELECT):
            return leaves.get(token.start)
    return None
