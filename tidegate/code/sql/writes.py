"""Resolves INSERT, UPDATE, DELETE and MERGE."""

from collections.abc import Sequence

from sqlglot import exp

from tidegate.code.sql.analysis import Analysis, Role, Scope
from tidegate.code.sql.expressions import listed_name, other_terms, term
from tidegate.code.sql.projections import project
from tidegate.code.sql.relations import Column, Relation, Source, digest, layout
from tidegate.code.sql.sources import add_source, table_path


def resolve_write(analysis: Analysis, node: exp.Expr, scope: Scope) -> Relation:
    """Resolve a write. The relation's rows stand for its effect, and its columns are returned."""
    if isinstance(node, exp.Insert):
        parts, written = _insert(analysis, node, scope)
    elif isinstance(node, exp.Merge):
        parts, written = _merge(analysis, node, scope)
    else:
        parts, written = _update_or_delete(analysis, node, scope)
    if returning := node.args.get("returning"):
        for name in ("inserted", "deleted"):
            scope.sources.append(Source(written.relation, f"{name}/", (name,)))
        parts += project(analysis, returning.expressions, scope)
        parts += other_terms(analysis, returning, scope, "expressions")
    return Relation(digest([node.key, *parts]), scope.outputs)


def _add_written(analysis: Analysis, table: exp.Expr, scope: Scope) -> tuple[str, Source]:
    first = len(scope.sources)
    ctes = scope.ctes
    if analysis.rules.family != "tsql":  # elsewhere a CTE cannot be written to, so hides nothing
        scope.ctes = {n: r for n, r in ctes.items() if n.lower() != table.name.lower()}
    rows = add_source(analysis, table, scope, written=True)
    scope.ctes = ctes
    if isinstance(table, exp.Table):
        analysis.builds.append(str(table_path(table)))
    return rows + table.key, scope.sources[first]


def _insert(analysis: Analysis, node: exp.Insert, scope: Scope) -> tuple[list[str], Source]:
    table, names = node.this, []
    if isinstance(table, exp.Schema):
        table, names = table.this, table.expressions
    elif (alias := table.args.get("alias")) and alias.columns:
        # The parser reads the column list of `INSERT INTO t AS x (a)` as part of the alias.
        names, table = alias.columns, table.copy()
        table.args["alias"].set("columns", None)
    partitions = table.args.get("partition")
    if partitions:
        table = table.copy()
        table.set("partition", None)
    parts = []
    by_name = bool(node.args.get("by_name"))
    if node.expression:
        rows = analysis.query(node.expression, scope.parent, scope.ctes)
        parts += [rows.rows, layout(rows.columns, named=by_name)]
        if by_name:
            analysis.outputs += rows.columns
    target, written = _add_written(analysis, table, scope)
    parts += [target, *_written_names(analysis, names, written.columns, by_name=by_name)]
    scope.role = Role.WRITE
    parts.append(term(analysis, partitions, scope))
    if conflict := node.args.get("conflict"):
        # MySQL's `VALUES (...) AS new` is PostgreSQL's `excluded`.
        row = node.expression if isinstance(node.expression, exp.Values) else None
        name = row.alias.lower() if row and row.alias and not row.alias_column_names else "excluded"
        scope.sources.append(Source(written.relation, "excluded/", (name,)))
        parts += _assignments(analysis, conflict.expressions, written.columns, scope)
        parts += other_terms(analysis, conflict, scope, "expressions")
    handled = ("this", "expression", "with_", "conflict", "returning")
    return parts + other_terms(analysis, node, scope, *handled), written


def _written_names(
    analysis: Analysis, names: Sequence[exp.Expr], columns: Sequence[Column], *, by_name: bool
) -> list[str]:
    if not names:
        return [layout(columns, named=by_name)]
    return [listed_name(analysis, name, columns, Role.WRITE).term(name.name) for name in names]


def _assignments(
    analysis: Analysis, items: Sequence[exp.Expr], columns: Sequence[Column], scope: Scope
) -> list[str]:
    scope.role = Role.WRITE
    parts = []
    for item in items:
        left = item.this if isinstance(item, exp.EQ) else None
        names = left.expressions if isinstance(left, exp.Tuple) else [left]
        if all(isinstance(name, exp.Column) and _is_listed(name, scope) for name in names):
            parts += _written_names(analysis, names, columns, by_name=False)
            parts.append(term(analysis, item.expression, scope))
        else:
            parts.append(term(analysis, item, scope))
    return parts


def _is_listed(name: exp.Column, scope: Scope) -> bool:
    """Whether an assignment sets a whole column, and not a field as in `SET a.field = ...`."""
    return not name.table or (not name.db and scope.source([name.table]) is not None)


def _update_or_delete(analysis: Analysis, node: exp.Expr, scope: Scope) -> tuple[list[str], Source]:
    clause = node.args.get("from_")
    others = [clause.this] if clause else list(node.args.get("using") or ())
    table = node.this or node.args["tables"][0]
    if _stands_for_a_source(analysis, table, others):
        parts = [
            table.name.lower(),
            *(add_source(analysis, o, scope, written=True) for o in others),
        ]
        written = scope.source([table.name]) or scope.sources[0]
        columns = written.columns
    else:
        rows, written = _add_written(analysis, table, scope)
        columns = scope.columns
        parts = [rows, *(add_source(analysis, other, scope) for other in others)]
    parts += _assignments(analysis, node.expressions, columns, scope)
    parts += [deleted.name.lower() for deleted in node.args.get("tables") or ()]
    scope.role = Role.FILTER
    handled = ("this", "from_", "using", "tables", "expressions", "with_", "returning")
    return parts + other_terms(analysis, node, scope, *handled), written


def _stands_for_a_source(analysis: Analysis, table: exp.Expr, others: list[exp.Expr]) -> bool:
    """Whether the table is named again in FROM, as in T-SQL's `UPDATE o ... FROM orders o`."""
    names = {t.alias_or_name.lower() for other in others for t in other.find_all(exp.Table)}
    is_possible = analysis.rules.family in ("tsql", "mysql", "")
    return is_possible and not table.alias and table.name.lower() in names


def _merge(analysis: Analysis, node: exp.Merge, scope: Scope) -> tuple[list[str], Source]:
    rows, written = _add_written(analysis, node.this, scope)
    parts = [rows, add_source(analysis, node.args["using"], scope)]
    incoming = scope.columns[len(written.columns) :]
    both = scope.columns
    scope.role = Role.JOIN
    parts += other_terms(analysis, node, scope, "this", "using", "whens", "with_", "returning")
    for name in node.args.get("using_cond") or ():
        parts += [
            listed_name(analysis, name, c, Role.JOIN).term("") for c in (written.columns, incoming)
        ]
    for when in node.args["whens"].expressions:
        if not when.args.get("matched"):
            scope.columns = written.columns if when.args.get("source") else incoming
        scope.role = Role.FILTER
        parts += other_terms(analysis, when, scope, "then")
        parts += _merge_action(analysis, when.args["then"], written, incoming, scope)
        scope.columns = both
    return parts, written


def _merge_action(
    analysis: Analysis, action: exp.Expr, written: Source, incoming: list[Column], scope: Scope
) -> list[str]:
    scope.role = Role.WRITE
    if not isinstance(action, exp.Insert | exp.Update):
        return [term(analysis, action, scope)]
    if isinstance(action, exp.Insert) and action.expression:
        names = action.this.expressions if action.this else []
        parts = _written_names(analysis, names, written.columns, by_name=False)
        return parts + other_terms(analysis, action, scope, "this")
    items = action.args.get("expressions")
    if isinstance(items, list) and items and not items[0].is_star:
        parts = _assignments(analysis, items, written.columns, scope)
        return parts + other_terms(analysis, action, scope, "expressions")
    # `UPDATE SET *` and `INSERT *` pair the columns by name.
    analysis.outputs += incoming
    return [action.sql(), layout(written.columns, named=True), layout(incoming, named=True)]
