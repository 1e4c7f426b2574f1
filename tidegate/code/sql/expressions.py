"""The canonical term of an expression: its tree, with each name replaced by what it means."""

from collections.abc import Sequence
from typing import Any

from sqlglot import exp

from tidegate.code.sql.analysis import Aliases, Analysis, Match, Reference, Role, Scope, find_among
from tidegate.code.sql.casts import CASTS
from tidegate.code.sql.dialects import DATE_PARTS, PSEUDO_COLUMNS
from tidegate.code.sql.relations import Column, called, digest, layout

QUERIES = (exp.Select, exp.SetOperation, exp.Subquery)
WRITES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
_PICKERS = (exp.Columns, exp.DynamicIdentifier, exp.PositionalColumn)
_NAMES = (exp.Column, exp.Identifier, exp.Star, exp.PropertyEQ, exp.Table, exp.Schema, exp.Var)
_HOLDS_NAMES = (_NAMES, exp.Lambda, CASTS, QUERIES, _PICKERS)


def term(analysis: Analysis, node: Any, scope: Scope) -> str:
    """Resolve the names in an expression, and give its term.

    It walks with a stack of its own, since a long chain of ANDs is as deep as it is long.
    """
    parts: list[str] = []
    pending = [node]
    while pending:
        item = pending.pop()
        if isinstance(item, list):
            parts.append(f"[{len(item)}")
            pending += reversed(item)
        elif not isinstance(item, exp.Expr):
            parts.append(repr(item))
        elif (resolved := _resolve(analysis, item, scope)) is not None:
            parts.append("=" + resolved)
        else:
            arguments = present(item)
            parts.append(f"{item.key}({','.join(arguments)})")
            pending += reversed(arguments.values())
    return parts[0][1:] if len(parts) == 1 and parts[0][0] == "=" else "$" + digest(parts)


def present(node: exp.Expr, *handled: str) -> dict[str, Any]:
    """The arguments that the node has, but for those that the caller handles."""
    return {
        key: value
        for key, value in node.args.items()
        if value is not None and value is not False and key not in handled
        if not isinstance(value, list) or value
    }


def other_terms(analysis: Analysis, node: exp.Expr, scope: Scope, *handled: str) -> list[str]:
    """The terms of the node's arguments, but for those that the caller handles."""
    arguments = present(node, *handled)
    return [f"{key}:{term(analysis, value, scope)}" for key, value in arguments.items()]


def plain_value(analysis: Analysis, node: exp.Expr, scope: Scope) -> str | None:
    """The term of an expression that is only a column, or a call that counts as one."""
    if analysis.catalog.has_fixed_values and (fixed := analysis.fixed_value(node)):
        return fixed
    if isinstance(node, exp.Coalesce):
        return analysis.value_of_coalesce(node, scope)
    if isinstance(node, exp.Column) and isinstance(node.this, exp.Identifier):
        is_bound = analysis.is_watched(node.table or node.name) and _is_bound(node)
        return None if is_bound else resolve_column(analysis, node.parts, scope)[0]
    if not (analysis.catalog.follows_casts and isinstance(node, CASTS) and node.this):
        return None
    operand = node.this.unnest()
    if not isinstance(operand, exp.Column) or operand.is_star or _is_bound(operand):
        return None
    noted = len(analysis.references)
    value, reference = resolve_column(analysis, operand.parts, scope)
    if reference and (plain := analysis.value_of_cast(reference, value, node)):
        return plain
    del analysis.references[noted:]
    return None


def listed_name(analysis: Analysis, node: exp.Expr, columns: Sequence[Column], role: Role) -> Match:
    """Resolve a name that stands in a list, such as INSERT's, USING's or EXCLUDE's."""
    identifier = node.this if isinstance(node, exp.Column) else node
    if isinstance(node, exp.Column) and node.table:
        table = (node.table.lower(),)
        columns = [c for c in columns if c.source and c.source.path[-1:] == table] or columns
    match = find_among(columns, analysis.rules.key_of(identifier))
    analysis.note(Reference(identifier, match, role, is_value=False))
    return match


def star_columns(node: exp.Expr, scope: Scope) -> Sequence[Column] | None:
    """What `*` or `t.*` stands for; None for the fields of a struct."""
    if isinstance(node, exp.Star):
        return scope.columns
    source = scope.source([part.name for part in node.parts[:-1]])  # type: ignore[attr-defined]
    return source.columns if source else None


def _resolve(analysis: Analysis, node: exp.Expr, scope: Scope) -> str | None:
    """The term of a node that holds names; None for one that is only its parts."""
    if analysis.catalog.has_fixed_values and (fixed := analysis.fixed_value(node)):
        return fixed
    if analysis.catalog.follows_fields and (parts := _dotted_parts(node)):
        return resolve_column(analysis, parts, scope)[0]
    if isinstance(node, exp.Coalesce):
        return analysis.value_of_coalesce(node, scope)
    if not isinstance(node, _HOLDS_NAMES):
        return None
    if isinstance(node, exp.Star) or (isinstance(node, exp.Column) and node.is_star):
        return _star(analysis, node, scope)
    if field := _struct_field(node):
        name, value = field
        resolved = plain_value(analysis, value, scope) or term(analysis, value, scope)
        return digest([analysis.rules.key_of(name), resolved])
    if isinstance(node, (exp.Column, *CASTS)):
        return plain_value(analysis, node, scope)
    if isinstance(node, exp.Identifier):
        return _identifier(analysis, node, scope)
    if isinstance(node, QUERIES):
        return _subquery(analysis, node, scope)
    if isinstance(node, _PICKERS):
        # These choose columns by pattern, string or position, so the whole row must stay.
        row = analysis.whole_row(
            node, scope.columns, named=not isinstance(node, exp.PositionalColumn)
        )
        return digest([node.key, row, *other_terms(analysis, node, scope)])
    if isinstance(node, exp.Table | exp.Schema):
        return _table(analysis, node, scope)
    _note_misreading(analysis, node, scope)
    return None


def _dotted_parts(node: exp.Expr) -> list[exp.Expr] | None:
    """The names in PostgreSQL's `(a).b`, or in a path too long to parse as one column."""
    fields: list[exp.Expr] = []
    while isinstance(node, exp.Dot) and isinstance(node.expression, exp.Identifier):
        fields.insert(0, node.expression)
        node = node.this
        while isinstance(node, exp.Paren):
            node = node.this
    if fields and isinstance(node, exp.Column) and not node.is_star:
        return [*node.parts, *fields]
    return None


def names_a_field(node: exp.Expr) -> bool:
    """Whether this is the `a` of `struct(a)`, which gives the field its name as well."""
    holder = node.parent
    if not isinstance(node, exp.Column) or holder is None:
        return False
    if isinstance(holder, exp.Anonymous):
        return holder.name.lower() in ("struct_pack", "struct_insert", "union_value", "xmlforest")
    # `STRUCT<b INT64>(a)` parses as a cast, with the names in the type.
    return isinstance(holder, exp.Struct) and not isinstance(holder.parent, exp.Cast)


def _struct_field(node: exp.Expr) -> tuple[exp.Expr, exp.Expr] | None:
    if isinstance(node, exp.PropertyEQ) and isinstance(node.this, exp.Identifier):
        return node.this, node.expression
    return (node.this, node) if names_a_field(node) else None


def resolve_column(
    analysis: Analysis, parts: Sequence[exp.Expr], scope: Scope
) -> tuple[str, Reference | None]:
    """Resolve `schema.table.column.field`, of which only the column has to be there."""
    names = [part.name for part in parts]
    for at in range(len(parts) - 1, 0, -1):
        if source := scope.source(names[:at]):
            match = find_among(source.columns, analysis.rules.key_of(parts[at]))
            reference = Reference(parts[at], match, scope.role)
            break
    else:
        at, key = 0, analysis.rules.key_of(parts[0])
        match = scope.find(key, _alias_rank(parts[0], scope))
        reference = Reference(parts[0], match, scope.role, scope)
        row = scope.source(names) if len(parts) == 1 else None
        if row and _means_a_row(parts[0], key, scope):
            return _whole_row(analysis, parts[0], row.columns, scope), None
    reference.fields, reference.depth = parts[at + 1 :], scope.depth
    value = analysis.value_of(reference)
    analysis.note(reference)
    if names[at].lower().startswith(PSEUDO_COLUMNS) and not (
        reference.column and reference.column.spelling
    ):
        value += scope.storage()
    return value, reference


def _means_a_row(name: exp.Expr, key: str, scope: Scope) -> bool:
    """Whether a source's bare name may stand for its row. In `join unnest(events)` it cannot."""
    holder = name.parent.parent if name.parent else None
    if isinstance(holder, exp.Unnest) and isinstance(holder.parent, exp.From | exp.Join):
        return False
    return not any(called(each.columns + each.outputs, key) for each in scope.outwards())


def _whole_row(analysis: Analysis, node: exp.Expr, columns: Sequence[Column], scope: Scope) -> str:
    """The term of the `t` in `to_json(t)`. Without a schema, `t` may also be a column.

    A comparison of rows goes by position, so there the names do not count.
    """
    holder = node.parent.parent if node.parent else None
    name = analysis.rules.key_of(node)
    row = analysis.whole_row(
        node, columns, named=not isinstance(holder, exp.Predicate | exp.Sum | exp.Avg)
    )
    return digest([row, scope.find(name, Aliases.HIDDEN).term(name)])


def _alias_rank(identifier: exp.Expr, scope: Scope) -> Aliases:
    if scope.aliases in (Aliases.FIRST, Aliases.DISPUTED):
        column = identifier.parent
        holder = column.parent if column else None
        if scope.aliases is Aliases.FIRST and _is_sort_key(holder):
            return Aliases.FIRST
        within = identifier.find_ancestor(exp.AggFunc, exp.Select)
        return Aliases.LAST if isinstance(within, exp.AggFunc) else Aliases.DISPUTED
    return scope.aliases


def _is_sort_key(holder: exp.Expr | None) -> bool:
    """Whether a column held by this node is a whole key of the query's ORDER BY or DISTINCT ON."""
    clause = holder.parent if isinstance(holder, exp.Ordered | exp.Tuple) else None
    return isinstance(clause, exp.Order | exp.Distinct) and isinstance(clause.parent, QUERIES)


def _is_bound(node: exp.Expr) -> bool:
    """Whether a lambda or a list comprehension around the node declares its name."""
    name = (node.parts[0] if isinstance(node, exp.Column) else node).name.lower()
    child, parent = node, node.parent
    while parent is not None and not isinstance(parent, exp.Select):
        if isinstance(parent, exp.Lambda):
            if any(parameter.name.lower() == name for parameter in parent.expressions):
                return True
        elif isinstance(parent, exp.Comprehension) and parent.expression.name.lower() == name:
            return child.arg_key != "iterator"
        child, parent = parent, parent.parent
    return False


def _identifier(analysis: Analysis, node: exp.Identifier, scope: Scope) -> str:
    """The term of a bare name, which is a column in `a.lower()` and in MySQL's `VALUES(a)`."""
    parent = node.parent
    parts: list[exp.Expr] = []
    if isinstance(parent, exp.Anonymous) and node.arg_key == "expressions":
        parts = [node]
    elif isinstance(parent, exp.Dot) and not isinstance(parent.parent, exp.DataType):
        if node.arg_key == "this":
            parts = [] if _is_qualifier(parent, scope) else [node]
        elif _is_qualifier(parent, scope):
            parts = [parent.this, node]
    if parts and not _is_bound(parts[0]):
        return resolve_column(analysis, parts, scope)[0]
    return "name " + analysis.rules.key_of(node)


def _is_qualifier(dot: exp.Dot, scope: Scope) -> bool:
    both_names = isinstance(dot.this, exp.Identifier) and isinstance(dot.expression, exp.Identifier)
    return both_names and scope.source([dot.this.name]) is not None


def _star(analysis: Analysis, node: exp.Expr, scope: Scope) -> str:
    if isinstance(node.parent, exp.Count):
        return "*" if isinstance(node, exp.Star) else "rows " + node.text("table").lower()
    if isinstance(node.parent, exp.Dot) and node.arg_key == "expression":
        # `f(a).*` takes the fields of a value, and none of the row's columns.
        return digest(["fields", *other_terms(analysis, node, scope)])
    star = node if isinstance(node, exp.Star) else node.this
    columns = star_columns(node, scope)
    if columns is None:
        row = resolve_column(analysis, node.parts[:-1], scope)[0]  # type: ignore[attr-defined]
    else:
        row = analysis.whole_row(node, columns)
    return digest([row, *other_terms(analysis, star, scope)])


def _subquery(analysis: Analysis, node: exp.Expr, scope: Scope) -> str:
    relation = analysis.subqueries[id(node)] = analysis.query(node, scope, scope.ctes)
    if isinstance(node.parent, exp.Exists):
        return relation.rows
    select = node.unnest()
    is_statement = not scope.sources and node.find_ancestor(exp.Select, *WRITES) is None
    named = is_statement or bool(select.args.get("kind") or select.args.get("for_"))
    if named:
        analysis.outputs += relation.columns
    return digest([relation.rows, layout(relation.columns, named=named)])


def _table(analysis: Analysis, node: exp.Expr, scope: Scope) -> str | None:
    """The table outside a FROM clause: `REFERENCES t (a)`, `COPY t`, `CLONE t`, `x IN t`."""
    table = node.this if isinstance(node, exp.Schema) else node
    if not isinstance(table, exp.Table) or not table.parts:
        return None
    path = [part.name for part in table.parts]
    if len(path) == 1 and (cte := scope.ctes.get(analysis.rules.key_of(table.parts[0]))):
        return digest([cte.rows, layout(cte.columns, named=True)])
    if not analysis.catalog.is_target(path):
        return None
    analysis.touches_table = True
    columns = analysis.catalog.target_columns()
    if isinstance(node, exp.Schema) and node.expressions:
        matches = [listed_name(analysis, name, columns, Role.WRITE) for name in node.expressions]
        return digest([*path, *(match.term("") for match in matches)])
    if isinstance(node.parent, exp.Reference | exp.Lock | exp.Hint | exp.JoinHint):
        return digest(path)
    row = analysis.whole_row(node, columns, named=not _copies_by_position(analysis, node.parent))
    return digest([*path, row, *other_terms(analysis, table, scope)])


def _copies_by_position(analysis: Analysis, node: exp.Expr | None) -> bool:
    is_copy = isinstance(node, exp.Copy) and analysis.rules.family == "postgres"
    return is_copy and node is not None and "header" not in node.sql().lower()


def _note_misreading(analysis: Analysis, node: exp.Expr, scope: Scope) -> None:
    """Record a column that the parser may have taken for a unit, or in `a -> 'k'` for a lambda."""
    if isinstance(node, exp.Var) and isinstance(node.parent, exp.Func):
        name = "" if node.name.lower() in DATE_PARTS else node.name
    elif isinstance(node, exp.Lambda) and node.expressions and _starts_with_literal(node.this):
        name = node.expressions[0].name if not _uses_parameter(node) else ""
    else:
        return
    if analysis.is_watched(name):
        match = scope.find(analysis.rules.key(name, quoted=False), Aliases.HIDDEN)
        if any(column.label for column in match.columns):
            analysis.misread.append((name, node.parent or node, match))


def _starts_with_literal(node: exp.Expr) -> bool:
    while isinstance(node, exp.Binary | exp.Cast):
        node = node.this
    return isinstance(node, exp.Literal)


def _uses_parameter(node: exp.Lambda) -> bool:
    name = node.expressions[0].name
    return any(identifier.name == name for identifier in node.this.find_all(exp.Identifier))
