"""Resolves FROM clauses: tables, subqueries, table functions, pivots and their joins."""

from collections.abc import Iterator, Sequence

from sqlglot import exp

from tidegate.code.sql.analysis import Analysis, Match, Role, Scope, find_among
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.expressions import QUERIES, listed_name, other_terms, resolve_column, term
from tidegate.code.sql.relations import (
    Column,
    Columns,
    Combined,
    Join,
    Origin,
    Passed,
    Relation,
    Source,
    Unplaced,
    called,
    digest,
    layout,
    placed,
    unknown_columns,
)
from tidegate.core.table_name import TableName

ATTACHED = ("alias", "joins", "laterals", "pivots")
"""What is attached to an item of a FROM clause, and is no part of it."""


def add_source(analysis: Analysis, node: exp.Expr, scope: Scope, *, written: bool = False) -> str:
    """Bring one item of a FROM clause, and the joins attached to it, into scope."""
    if _is_bracketed_join(node) and not node.alias:
        rows = add_source(analysis, node.this, scope)
    else:
        relation = rename_columns(analysis, _relation(analysis, node, scope, written), node)
        source = _source(relation, node, scope)
        for pivot in node.args.get("pivots") or ():
            relation = rename_columns(analysis, _pivot(analysis, pivot, source, scope), pivot)
            source = _source(relation, pivot if pivot.alias else node, scope)
        scope.sources.append(source)
        scope.columns = Columns(scope.columns + source.columns)
        rows = relation.rows
    attached = add_joins(analysis, node, scope)
    return digest([rows, *attached]) if attached else rows


def add_joins(analysis: Analysis, node: exp.Expr, scope: Scope) -> list[str]:
    """Bring the joins and lateral views of a node into scope, and give their terms."""
    items = [*(node.args.get("laterals") or ()), *(node.args.get("joins") or ())]
    return [
        _join(analysis, item, scope)
        if isinstance(item, exp.Join)
        else add_source(analysis, item, scope)
        for item in items
    ]


def joined(
    analysis: Analysis, node: exp.Expr, scope: Scope, rows: str, columns: Sequence[Column]
) -> Relation:
    """The relation that `node` makes from the sources and joins in its scope."""
    inputs = [source.relation for source in scope.sources]
    return analysis.derive(node, Relation(rows, columns), inputs, scope.joins, scope.sources)


def table_path(table: exp.Table) -> TableName:
    """The parts of the table's name; none for a function or a variable."""
    name = table.this
    if isinstance(name, exp.DynamicIdentifier) and name.this.is_string:
        return TableName.parse(name.this.name)
    if not isinstance(name, exp.Identifier | exp.Dot):
        return TableName()
    path = [part.name for part in table.parts]
    if table.catalog and not table.db:
        path.insert(1, "")
    if name.args.get("temporary") or name.args.get("global_"):
        path[-1] = "#" + path[-1]
    return TableName(path)


def is_cte(table: exp.Table, rules: Rules) -> bool:
    """Whether a CTE of the table's name is in sight. Inside a CTE, only the earlier ones are."""
    name = table.name.lower()
    node: exp.Expr = table
    while (parent := node.parent) and not table.db:
        if isinstance(parent, exp.With) and isinstance(node, exp.CTE):
            in_sight = parent.expressions[: node.index]
            if (parent.recursive or rules.implies_recursive) and _follows_anchor(table, node):
                in_sight.append(node)
        else:
            clause = parent.args.get("with_")
            in_sight = clause.expressions if clause and clause is not node else []
        if any(cte.alias.lower() == name for cte in in_sight):
            return True
        node = parent
    return False


def target_of(statement: exp.Expr) -> TableName:
    """The name of the table that a CREATE, ALTER, DROP or INSERT is about; empty if it has none."""
    table = statement.this.this if isinstance(statement.this, exp.Schema) else statement.this
    return table_path(table) if isinstance(table, exp.Table) else TableName()


def rename_columns(analysis: Analysis, relation: Relation, node: exp.Expr) -> Relation:
    """Apply the column list of `AS t (a, b)`, which goes by position."""
    alias = node.args.get("alias")
    if not isinstance(alias, exp.TableAlias) or not alias.columns:
        return relation
    names = [analysis.rules.key_of(name) for name in alias.columns]
    columns = [column for column in relation.columns if not column.gone]
    origins: list[Origin]
    if len(placed(columns)) >= len(names):
        origins = [Passed(column) for column in columns]
        values, rest = [column.value for column in columns], columns[len(names) :]
    else:
        origins = [Unplaced(index, columns) for index in range(len(names))]
        row = layout(columns, named=False)
        values = [f"{row}#{index}" for index in range(len(names))]
        rest = [column for column in columns if column.name not in names]
        if _lists_every_column(analysis, node):
            rest = []
    renamed = [
        Column(name, value, spelling=written.name, origin=origin)
        for name, value, origin, written in zip(names, values, origins, alias.columns, strict=False)
    ]
    return Relation(relation.rows, renamed + rest, derivation=relation.derivation)


def _lists_every_column(analysis: Analysis, node: exp.Expr) -> bool:
    # In BigQuery the fields of unnested structs are columns too.
    is_function = isinstance(node, exp.Unnest | exp.Values) or isinstance(node.this, exp.Func)
    return is_function and analysis.rules.family != "bigquery"


def _is_bracketed_join(node: exp.Expr) -> bool:
    inner = node.this if isinstance(node, exp.Subquery) else None
    if isinstance(inner, exp.Subquery):
        return bool(inner.alias or inner.args.get("joins")) or _is_bracketed_join(inner)
    return isinstance(inner, exp.Table)


def _source(relation: Relation, node: exp.Expr, scope: Scope) -> Source:
    depth, position = scope.depth, len(scope.sources)
    holder = node.this if isinstance(node, exp.Lateral) and not node.alias else node
    alias = holder.args.get("alias")
    if isinstance(alias, exp.TableAlias) and alias.this:
        path, name = TableName([alias.name]), alias.this
    elif isinstance(node, exp.Table):
        path, name = table_path(node), node.this
    else:
        path, name = TableName(), None
    prefix = f"{depth}.{position}/"
    return Source(relation, prefix, path.folded(), name, depth=depth, position=position)


def _relation(analysis: Analysis, node: exp.Expr, scope: Scope, written: bool) -> Relation:
    if isinstance(node, exp.Table) and _is_array_column(analysis, node, scope):
        return Relation(resolve_column(analysis, node.parts, scope)[0], [unknown_columns()])
    if isinstance(node, exp.Table) and (path := table_path(node)):
        relation = _table(analysis, node, path, scope, written)
    elif _is_bracketed_join(node):
        inner = Scope(scope.parent, scope.ctes)
        rows = add_source(analysis, node.this, inner)
        relation = joined(analysis, node, inner, rows, inner.columns)
    elif isinstance(node, exp.Subquery | exp.Lateral) and isinstance(
        node.this, (*QUERIES, exp.Pivot)
    ):
        so_far = Scope(scope.parent, scope.ctes, list(scope.sources), scope.columns)
        so_far.last_resort = isinstance(node, exp.Subquery)
        relation = analysis.query(node.this, so_far, scope.ctes)
    else:
        return _function(analysis, node, scope)
    extras = other_terms(analysis, node, scope, "this", "db", "catalog", *ATTACHED)
    if not extras:
        return relation
    rows = digest([relation.rows, node.key, *extras])
    return analysis.derive(node, relation._replace(rows=rows), [relation])


def _is_array_column(analysis: Analysis, table: exp.Table, scope: Scope) -> bool:
    """Whether this is the `o.items` of `FROM orders o, o.items`, left unmarked by the parser."""
    path = table_path(table)
    source = scope.source(path[:1]) if len(path) > 1 else None
    return source is not None and not source.is_table and analysis.is_watched(path[1])


def _function(analysis: Analysis, node: exp.Expr, scope: Scope) -> Relation:
    parts = [node.key, *other_terms(analysis, node, scope, *ATTACHED)]
    if any(map(analysis.catalog.is_target, _tables_given_to(node))):
        # `query_table('orders')` may do anything with the table's columns.
        analysis.touches_table = True
        parts.append(analysis.whole_row(node, analysis.catalog.target_columns()))
    return analysis.derive(node, Relation(digest(parts), [unknown_columns(node=node)]))


def _tables_given_to(function: exp.Expr) -> Iterator[tuple[str, ...]]:
    for node in function.find_all(exp.Literal, exp.Column):
        if isinstance(node.find_ancestor(exp.Select, exp.From, exp.Join), exp.Select):
            continue
        call = node.parent
        if isinstance(node, exp.Column):
            if isinstance(call, exp.Anonymous) and call.name.lower() in ("table", "stream"):
                yield tuple(part.name for part in node.parts)
        elif isinstance(call, exp.Anonymous | exp.TableFromRows | exp.DPipe):
            yield TableName.parse(node.name)


def _table(
    analysis: Analysis, node: exp.Table, path: TableName, scope: Scope, written: bool
) -> Relation:
    if len(path) == 1 and (cte := scope.ctes.get(analysis.rules.key_of(node.this))):
        return cte
    if not analysis.catalog.is_target(path):
        return analysis.catalog.relation(path)
    analysis.touches_table = True
    analysis.named.append(node)
    if not written:
        analysis.reads.append(node)
    return Relation(repr(path.folded()), analysis.catalog.target_columns(), is_stored=True)


def _pivot(analysis: Analysis, pivot: exp.Expr, source: Source, outer: Scope) -> Relation:
    """Resolve a pivot. The columns that it does not mention pass through, and group its rows."""
    scope = Scope(outer.parent, outer.ctes, [source], source.columns)
    parts = [source.relation.rows, *other_terms(analysis, pivot, scope, "alias", "columns")]
    used = {column.name.lower() for column in pivot.find_all(exp.Column)}
    if pivot.args.get("unpivot"):
        parts += sorted(used)  # the names become values
    if group := pivot.args.get("group"):
        keys = [analysis.rules.key_of(key.this) for key in group.find_all(exp.Column)]
        kept = [column for key in keys for column in find_among(source.columns, key).columns]
    else:
        kept = [c for c in source.columns if c.name.lower() not in used and c.former not in used]
    rows = digest([*parts, layout(kept, named=False)])
    analysis.whole_rows[id(pivot)] = (pivot, source.columns)
    columns = [*kept, unknown_columns("pivoted", pivot)]
    return analysis.derive(pivot, Relation(rows, columns), [source.relation])


def _join(analysis: Analysis, join: exp.Join, scope: Scope) -> str:
    role, scope.role = scope.role, Role.JOIN
    left, sources = scope.columns, len(scope.sources)
    parts = [add_source(analysis, join.this, scope)]
    right = scope.columns[len(left) :]
    keys: list[Column] = []
    scope.joins.append(Join(join, sources, keys))
    if using := join.args.get("using"):
        for name in using:
            ours, theirs = (listed_name(analysis, name, side, Role.JOIN) for side in (left, right))
            analysis.usings.append((name, ours, theirs))
            key = analysis.rules.key_of(name.this if isinstance(name, exp.Column) else name)
            parts.append(_join_key(analysis, key, ours, theirs))
            keys += [*ours.columns, *theirs.columns]
            left, right = _merge(analysis, join, key, (left, ours), (right, theirs))
        scope.columns = Columns(left + right)
    elif join.method == "NATURAL":
        parts += _natural(analysis, join, left, right, scope)
    elif on := join.args.get("on"):
        if isinstance(on, exp.EQ):
            parts.append(_equality(*(term(analysis, side, scope) for side in (on.left, on.right))))
        else:
            parts.append(term(analysis, on, scope))
    parts += other_terms(analysis, join, scope, "this", "using", "on")
    if join.kind in ("SEMI", "ANTI"):
        scope.columns = left
        for source in scope.sources[sources:]:
            source.path = TableName()
    scope.role = role
    return digest(parts)


def _equality(left: str, right: str) -> str:
    return digest(["=", left, right])


def _join_key(analysis: Analysis, name: str, ours: Match, theirs: Match) -> str:
    key = _equality(ours.term(name), theirs.term(name))
    if len(ours.columns) > 1 or len(theirs.columns) > 1:
        analysis.effects.append(key)
    return key


def _natural(
    analysis: Analysis, join: exp.Join, left: list[Column], right: list[Column], scope: Scope
) -> list[str]:
    parts = []
    if any(column.is_unknown for column in left + right):
        # Any name on one side may have a partner among the other side's unknown columns.
        parts += [layout(left, named=True), layout(right, named=True)]
        analysis.effects += parts
    for name in [c.name for c in left if c.name and not c.gone and called(right, c.name)]:
        ours, theirs = Match(called(left, name)), Match(called(right, name))
        parts.append(_join_key(analysis, name, ours, theirs))
        scope.joins[-1].keys.extend([*ours.columns, *theirs.columns])
        left, right = _merge(analysis, join, name, (left, ours), (right, theirs))
    scope.columns = Columns(left + right)
    return parts


def _merge(
    analysis: Analysis,
    join: exp.Join,
    name: str,
    left: tuple[list[Column], Match],
    right: tuple[list[Column], Match],
) -> tuple[list[Column], list[Column]]:
    """Both sides' columns once USING has made one column of their two."""
    (ours, our_match), (theirs, their_match) = left, right
    match = their_match if join.side == "RIGHT" else our_match
    either = Column(name, match.term(name), origin=Combined(match.columns))
    merged = match.columns[0] if len(match.columns) == 1 else either
    if join.side == "FULL":
        value = digest([our_match.term(name), their_match.term(name)])
        merged = merged._replace(value=value, origin=Combined([merged, *their_match.columns]))
    merged = merged._replace(merged_by=join)
    theirs = _without(theirs, their_match, name)
    if analysis.rules.family in ("duckdb", "any") and any(
        c is our_match.columns[0] for c in ours if our_match.columns
    ):
        return [merged if c is our_match.columns[0] else c for c in ours], theirs
    return [merged._replace(floating=False), *_without(ours, our_match, name)], theirs


def _without(columns: Sequence[Column], match: Match, name: str) -> list[Column]:
    taken = [id(column) for column in match.columns]
    is_known = bool(called(columns, name)) or match.stale
    return [c if is_known else c.without(name) for c in columns if id(c) not in taken]


def _follows_anchor(table: exp.Table, cte: exp.CTE) -> bool:
    """Whether the table is read after the first query of a CTE's UNION, where it can recur."""
    anchor = cte.this.unnest()
    while isinstance(anchor, exp.SetOperation):
        anchor = anchor.this
    return all(each is not table for each in anchor.find_all(exp.Table))
