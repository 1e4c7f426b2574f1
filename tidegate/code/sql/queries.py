"""Resolves whole statements and their queries: selects, set operations and CTEs."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from sqlglot import exp

from tidegate.code.problems import unreadable
from tidegate.code.sql.analysis import Aliases, Analysis, Role, Scope, find_among
from tidegate.code.sql.expressions import QUERIES, WRITES, other_terms, present, term
from tidegate.code.sql.projections import project
from tidegate.code.sql.relations import (
    FIXED,
    Column,
    Combined,
    Origin,
    Passed,
    Relation,
    Unplaced,
    digest,
    layout,
    placed,
    unknown_columns,
)
from tidegate.code.sql.schemas import Tables
from tidegate.code.sql.script import SPACED_NAME, TOO_DEEP, Statement
from tidegate.code.sql.sources import add_joins, add_source, joined, rename_columns, table_path
from tidegate.code.sql.writes import resolve_write
from tidegate.core.table_name import TableName

_UPKEEP = re.compile(
    r"(alter (?!(materialized )?view|proc|function|task|trigger)|drop |truncate |comment "
    r"|grant |revoke |vacuum |analyze |optimize |describe |desc |show |use |lock |refresh |rename "
    r"|exec(ute)? sp_rename |create (unique )?((non)?clustered )?index "
    r"|create (schema|database|sequence) )",
    re.I,
)
_DEFINITION = re.compile(
    rf"create (?:(?!on |for )\w+ ){{0,4}}?(table|view) (?:if not exists )?{SPACED_NAME}", re.I
)
_PRIVILEGES = re.compile(r"^(grant|revoke) .*? on ", re.I)
_QUERY_WORD = re.compile(r"(?<!on )\b(select|insert|update|delete|merge)\b", re.I)
_RESOLVED_WHOLE = (*QUERIES, *WRITES, exp.Pivot)
Ctes = dict[str, Relation]

_CLAUSES = {
    "where": (Role.FILTER, Aliases.LAST),
    "prewhere": (Role.FILTER, Aliases.LAST),
    "connect": (Role.FILTER, Aliases.HIDDEN),
    "group": (Role.GROUPING, Aliases.LAST),
    "having": (Role.RESULT_FILTER, Aliases.DISPUTED),
    "qualify": (Role.RESULT_FILTER, Aliases.DISPUTED),
    "windows": (Role.OUTPUT, Aliases.LAST),
    "distinct": (Role.DISTINCT, Aliases.FIRST),
    "order": (Role.ORDERING, Aliases.FIRST),
}
_EXCEPTIONS = {
    ("group", "bigquery"): Aliases.DISPUTED,
    ("group", "trino"): Aliases.HIDDEN,
    ("group", "tsql"): Aliases.HIDDEN,
    ("having", "postgres"): Aliases.HIDDEN,
    ("having", "trino"): Aliases.HIDDEN,
    ("having", "tsql"): Aliases.HIDDEN,
}
# The position of a source that is no item of a FROM clause: the rows of a recursive CTE so far.
_RECURSION = -1
_SELECT_PARTS = ("with_", "from_", "joins", "laterals", "expressions")


def is_upkeep(statement: Statement, catalog: Tables) -> bool:
    """Whether the statement defines or maintains tables without consuming this one."""
    if not (defines_table(statement, catalog) or _UPKEEP.match(statement.spaced(16) + " ")):
        return False
    code = " ".join(t.text for t in statement.tokens if "STRING" not in t.token_type.name)
    keyed = re.search(r"\breferences\b(.*)", code, re.I | re.S)
    if keyed and catalog.mention.search(keyed[1]) and not defines_table(statement, catalog):
        return False
    # T-SQL needs no semicolon before the next statement.
    return not _QUERY_WORD.search(_PRIVILEGES.sub("", code))


def created_by(statement: Statement) -> tuple[str, TableName] | None:
    """The kind ("table" or "view") and name of what a statement creates, parsed or not."""
    found = _DEFINITION.match(statement.spaced(16))
    return (found[1].lower(), TableName.parse(found[2])) if found else None


def defines_table(statement: Statement, catalog: Tables) -> bool:
    """Whether a statement creates the target."""
    created = created_by(statement)
    return created is not None and catalog.is_target(created[1])


def resolve(statement: Statement, catalog: Tables) -> Analysis:
    """Resolve every name in a statement to the tables and columns that it may mean."""
    analysis = Analysis(catalog, statement.rules, statement.script, resolve_query)
    resolve_into(analysis, statement)
    return analysis


def resolve_tree(query: exp.Expr, catalog: Tables) -> Analysis:
    """Resolve a query that is already parsed. One that is too deep raises RecursionError."""
    analysis = Analysis(catalog, catalog.rules, "", resolve_query)
    analysis.result = analysis.query(query, None, {})
    return analysis


def resolve_into(analysis: Analysis, statement: Statement) -> None:
    """Resolve a statement, and record what is found in an analysis that the caller made."""
    try:
        parts = _resolve(analysis, statement.tree) if statement.tree else statement.words
    except RecursionError:
        analysis.doubts.append(unreadable(statement.tokens[0].start, TOO_DEEP))
    else:
        analysis.form = digest([*parts, *analysis.effects])


def resolve_query(analysis: Analysis, node: exp.Expr, parent: Scope | None, ctes: Ctes) -> Relation:
    """Resolve a query inside the scope `parent`, with these CTEs in sight."""
    ctes = _with_ctes(analysis, node, parent, ctes)
    scope = Scope(parent, ctes)
    if isinstance(node, exp.Select):
        return _select(analysis, node, scope)
    if isinstance(node, exp.SetOperation):
        return _set_operation(analysis, node, scope)
    if isinstance(node, exp.Subquery):
        inner = resolve_query(analysis, node.this, parent, ctes)
        whole = _with_clauses(analysis, node, scope, inner, "this", "alias", "with_")
        return whole if whole is inner else analysis.derive(node, whole, [inner])
    if isinstance(node, WRITES):
        return resolve_write(analysis, node, scope)
    if isinstance(node, exp.Table):
        return joined(analysis, node, scope, add_source(analysis, node, scope), scope.columns)
    parts = [node.key]
    if isinstance(node, exp.Pivot):
        # DuckDB's PIVOT statement names its outputs after its inputs.
        parts += [add_source(analysis, node.this, scope), analysis.whole_row(node, scope.columns)]
        parts += other_terms(analysis, node, scope, "this", "with_")
    else:
        parts += other_terms(analysis, node, scope, "with_")
    return joined(analysis, node, scope, digest(parts), [unknown_columns(node=node)])


def _resolve(analysis: Analysis, tree: exp.Expr) -> list[str]:
    if isinstance(tree, _RESOLVED_WHOLE):
        return _result(analysis, tree, named=True)
    if not isinstance(tree, exp.Create) or tree.kind not in ("TABLE", "VIEW"):
        return [term(analysis, tree, Scope())]
    names = tree.this.expressions if isinstance(tree.this, exp.Schema) else []
    table = tree.this.this if isinstance(tree.this, exp.Schema) else tree.this
    analysis.builds.append(str(table_path(table)))
    parts = [table.sql(), term(analysis, names, Scope())]
    if tree.expression:
        # A column list that is shorter than the select list leaves the other names showing.
        selected = tree.expression.selects if isinstance(tree.expression, exp.Query) else []
        covered = len(names) >= len(selected) > 0 and not any(s.is_star for s in selected)
        parts += _result(analysis, tree.expression, named=not covered)
    return parts + other_terms(analysis, tree, Scope(), "this", "expression")


def _result(analysis: Analysis, query: exp.Expr, *, named: bool) -> list[str]:
    relation = analysis.query(query, None, {})
    analysis.result = relation
    if named:
        analysis.outputs += relation.columns
    counts_names = named and not analysis.catalog.ignores_output_names
    return [relation.rows, layout(relation.columns, named=counts_names)]


def _with_ctes(analysis: Analysis, node: exp.Expr, parent: Scope | None, ctes: Ctes) -> Ctes:
    clause = node.args.get("with_")
    if not clause:
        return ctes
    ctes = dict(ctes)
    may_recur = clause.args.get("recursive") or analysis.rules.implies_recursive
    for cte in clause.expressions:
        name = analysis.rules.key_of(cte.args["alias"].this)
        body = cte.this.unnest()
        if may_recur and isinstance(body, exp.SetOperation):
            relation = _set_operation(
                analysis, body, Scope(parent, _with_ctes(analysis, body, parent, ctes)), cte
            )
        else:
            relation = resolve_query(analysis, cte.this, parent, ctes)
        if isinstance(body, WRITES):
            analysis.effects.append(relation.rows)
        ctes[name] = rename_columns(analysis, relation, cte)
    return ctes


def _select(analysis: Analysis, node: exp.Select, scope: Scope) -> Relation:
    analysis.scopes[id(node)] = scope
    parts = []
    if clause := node.args.get("from_"):
        parts.append(add_source(analysis, clause.this, scope))
    parts += add_joins(analysis, node, scope)
    if node.args.get("match"):
        # MATCH_RECOGNIZE qualifies columns by pattern variables, which are no sources.
        parts.append(layout(scope.columns, named=True))
    computed = project(analysis, node.expressions, scope)
    clauses = _clauses(analysis, node, scope, *_SELECT_PARTS)
    if analysis.rules.family in ("mysql", "tsql") and node.parent:
        # These engines refuse a subquery that has one name twice.
        names = Counter(c.name for c in scope.outputs if c.spelling and not c.gone)
        clauses += ["repeated name" for count in names.values() if count > 1]
    if len(parts) == len(scope.sources) == 1 and not computed and not clauses:
        prefix = scope.sources[0].prefix
        if all(column.value.startswith((prefix, FIXED)) for column in scope.outputs):
            # A select that only picks and renames is its source under other names.
            inlined = [c._replace(value=c.value.removeprefix(prefix)) for c in scope.outputs]
            return joined(analysis, node, scope, parts[0], inlined)
    return joined(analysis, node, scope, digest([*parts, *computed, *clauses]), scope.outputs)


def _clauses(analysis: Analysis, node: exp.Expr, scope: Scope, *handled: str) -> list[str]:
    parts = []
    for key, clause in sorted(present(node, *handled).items()):
        scope.role, scope.aliases = _CLAUSES.get(key, (Role.ORDERING, Aliases.DISPUTED))
        scope.aliases = _EXCEPTIONS.get((key, analysis.rules.family), scope.aliases)
        if key in ("where", "windows") and not analysis.rules.has_lateral_aliases:
            scope.aliases = Aliases.HIDDEN
        if key == "group" and _may_group_by_key(analysis, node):
            parts.append(scope.storage())
        if key == "into":
            analysis.builds.append(exp.table_name(clause.this) if clause.this else "")
            parts.append(clause.sql())
        else:
            parts.append(f"{key}:{term(analysis, clause, scope)}")
        if key in ("group", "order", "distinct"):
            parts += _by_position(clause, scope.outputs)
    return parts


def _may_group_by_key(analysis: Analysis, select: exp.Expr) -> bool:
    """Whether a query may group by a table's key and select its other columns.

    Only PostgreSQL and MySQL allow that.
    """
    if analysis.rules.family not in ("postgres", "mysql"):
        return False
    keys = select.args["group"].expressions
    grouped = {column.name.lower() for key in keys for column in key.find_all(exp.Column)}
    return any(
        column.name.lower() not in grouped and not column.find_ancestor(exp.AggFunc, exp.Filter)
        for place, projection in enumerate(select.expressions, 1)
        if exp.Literal.number(place) not in keys and projection.alias.lower() not in grouped
        for column in projection.find_all(exp.Column)
    )


def _by_position(clause: exp.Expr, outputs: list[Column]) -> list[str]:
    """The outputs that DISTINCT, `BY ALL` or `BY 2` use without naming them."""
    row = [layout(outputs, named=False)]
    if clause.args.get("all") or (isinstance(clause, exp.Distinct) and not clause.args.get("on")):
        return row
    known = placed(outputs)
    parts = []
    holders = (exp.Ordered, exp.Tuple, exp.Rollup, exp.Cube, exp.GroupingSets, exp.Paren)
    for key in clause.walk(prune=lambda part: part is not clause and not isinstance(part, holders)):
        if isinstance(key, exp.Var):
            parts += row
        elif isinstance(key, exp.Literal) and key.is_int:
            parts += [c.value for c in known[int(key.name) - 1 : int(key.name)]] or row
    return parts


def _with_clauses(
    analysis: Analysis, node: exp.Expr, scope: Scope, relation: Relation, *handled: str
) -> Relation:
    """ORDER BY and LIMIT after brackets or a set operation, which see only the outputs."""
    scope.columns = scope.outputs = list(relation.columns)
    clauses = _clauses(analysis, node, scope, *handled)
    return relation._replace(rows=digest([relation.rows, *clauses])) if clauses else relation


def _set_operation(
    analysis: Analysis, node: exp.SetOperation, scope: Scope, cte: exp.Expr | None = None
) -> Relation:
    # A long UNION leans left, so it is walked in a loop.
    chain = [node]
    while isinstance(chain[-1].this, exp.SetOperation) and not chain[-1].this.args.get("with_"):
        chain.append(chain[-1].this)
    left = resolve_query(analysis, chain[-1].this, scope.parent, scope.ctes)
    ctes = scope.ctes
    if cte is not None:
        anchor = _positional((c, Passed(c, _RECURSION)) for c in left.columns)
        so_far = rename_columns(analysis, Relation("recursion", anchor), cte)
        ctes = {**ctes, analysis.rules.key_of(cte.args["alias"].this): so_far}
    for step in reversed(chain):
        right = resolve_query(analysis, step.expression, scope.parent, ctes)
        by_name = bool(step.args.get("by_name"))
        parts = [step.key, str(step.args.get("distinct")), left.rows, right.rows]
        parts += _pairing(left, right) if by_name else _rows_of(left, right, named=False)
        if by_name:
            analysis.outputs += [*left.columns, *right.columns]
        columns = _positional((_paired_by_name if by_name else _paired_by_position)(left, right))
        handled = ("this", "expression", "with_", "distinct")
        both = _with_clauses(analysis, step, scope, Relation(digest(parts), columns), *handled)
        left = analysis.derive(step, both, [left, right])
    return left


def _rows_of(*arms: Relation, named: bool) -> list[str]:
    return [layout(arm.columns, named=named) for arm in arms]


def _pairing(left: Relation, right: Relation) -> list[str]:
    """The terms for `UNION BY NAME`. Where all columns are known, only who meets whom counts."""
    if any(column.is_unknown for column in (*left.columns, *right.columns)):
        return _rows_of(left, right, named=True)
    origins = (origin for _, origin in _paired_by_name(left, right))
    pairs = [[c and c.value for c in e.columns] for e in origins if isinstance(e, Combined)]
    return [*_rows_of(left, right, named=False), repr(pairs)]


def _paired_by_position(left: Relation, right: Relation) -> Iterator[tuple[Column, Origin]]:
    """Each column of a set operation, which is named by its left side, and where it comes from."""
    both = [*left.columns, *right.columns]
    is_placed = not any(column.is_unknown for column in both)
    partners = iter(placed(right.columns))
    for column in left.columns:
        if column.gone:
            yield column, Passed(column)
        elif is_placed:
            yield column, Combined([column, next(partners, None)])
        else:
            yield column, Unplaced(column, both)


def _paired_by_name(left: Relation, right: Relation) -> Iterator[tuple[Column, Origin]]:
    """The same for `UNION BY NAME`, which adds the columns that only its right side has."""

    def on(side: Relation, name: str) -> Column | None:
        return next((c for c in find_among(side.columns, name).columns if not c.gone), None)

    names = {column.name for column in left.columns if not column.gone}
    extra = [column for column in right.columns if column.is_unknown or column.name not in names]
    for position, columns in enumerate((left.columns, extra)):
        for column in columns:
            if column.is_unknown or column.gone:
                yield column, Passed(column, position)
            else:
                yield column, Combined([on(left, column.name), on(right, column.name)])


def _positional(columns: Iterable[tuple[Column, Origin]]) -> list[Column]:
    return [
        column._replace(value=f"#{index}", source=None, origin=origin)
        for index, (column, origin) in enumerate(columns)
    ]
