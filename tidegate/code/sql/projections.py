"""Select lists: the columns that they give, and the names that the engine gives them."""

import re
from collections.abc import Sequence

from sqlglot import exp

from tidegate.code.sql.analysis import Aliases, Analysis, Reference, Role, Scope
from tidegate.code.sql.dialects import DUCKDB_KEYWORDS
from tidegate.code.sql.expressions import listed_name, plain_value, present, star_columns, term
from tidegate.code.sql.relations import Column, Computed, Passed, digest, unknown_columns

SIMPLE_AGGREGATE = re.compile(
    r"(sum|avg|min|max|count)\(\s*(distinct\s+)?((?:[a-z_]\w*\.)?([a-z_]\w*))\s*\)", re.I | re.A
)


def project(analysis: Analysis, nodes: Sequence[exp.Expr], scope: Scope) -> list[str]:
    """Resolve a select list into the scope's outputs, and give the terms of the computed ones."""
    scope.role = Role.OUTPUT
    scope.aliases = Aliases.LAST if analysis.rules.has_lateral_aliases else Aliases.HIDDEN
    computed: list[str] = []
    for node in nodes:
        if isinstance(node, exp.Star | exp.Column) and node.is_star:
            scope.outputs += _star(analysis, node, scope, computed)
            continue
        if analysis.catalog.stands_for_columns(node.alias_or_name):
            scope.outputs.append(unknown_columns(analysis.whole_row(node, scope.columns), node))
            continue
        inner = node.this if isinstance(node, exp.Alias) else node
        noted = len(analysis.references)
        value = _value(analysis, inner, scope, computed)
        if isinstance(inner, exp.Aliases):
            whole = Column("", value, origin=Computed(node))
            for index, name in enumerate(inner.expressions):
                key, origin = analysis.rules.key_of(name), Passed(whole, index)
                column = Column(key, f"{value}#{index}", spelling=name.name, origin=origin)
                scope.outputs.append(column)
        elif isinstance(inner, exp.Column) or not _gives_many_columns(inner):
            column = _named(analysis, node, value)
            if isinstance(inner, exp.Column) and analysis.catalog.follows_fields:
                column = column._replace(struct_label=_struct_label(analysis.references[noted:]))
            scope.outputs.append(column)
            if not isinstance(inner, exp.Column) and _is_aggregate(inner):
                scope.aggregates.add(column.name)
        else:
            scope.outputs.append(unknown_columns(value + node.alias, node))
    return computed


def _value(analysis: Analysis, node: exp.Expr, scope: Scope, computed: list[str]) -> str:
    value = plain_value(analysis, node, scope)
    if value is None:
        # Numbered, because two calls of random() are two values.
        value = f"{term(analysis, node, scope)}@{len(computed)}"
        computed.append(value)
    return value


def _struct_label(references: Sequence[Reference]) -> object:
    column = references[0].column if len(references) == 1 and not references[0].fields else None
    return column.struct_label if column else None


def _gives_many_columns(node: exp.Expr) -> bool:
    return (isinstance(node, exp.Dot) and node.is_star) or node.find(exp.Columns) is not None


def _is_aggregate(node: exp.Expr) -> bool:
    parts = node.walk(prune=lambda part: isinstance(part, exp.Query))
    return any(isinstance(part, exp.AggFunc) for part in parts)


def _named(analysis: Analysis, node: exp.Expr, value: str) -> Column:
    name = node.args["alias"] if isinstance(node, exp.Alias) else naming_identifier(analysis, node)
    if name is not None:
        key, spelling = analysis.rules.key_of(name), name.name
    elif spelling := _name_from_text(analysis, node) or "":
        key = analysis.rules.key(spelling, quoted=True)
    elif analysis.rules.names_outputs_by_text:
        key = "?" + digest(part.name for part in node.find_all(exp.Identifier, exp.Cast))
    else:
        key = "?"
    column = Column(key, value, spelling=spelling, origin=Computed(node))
    if not isinstance(node, exp.Alias | exp.Column):
        analysis.implicit_names.append((node, column))
    return column


def naming_identifier(analysis: Analysis, node: exp.Expr) -> exp.Expr | None:
    """The name in a projection with no alias that the output is called after."""
    looks_deeper = analysis.rules.family in ("postgres", "redshift", "any")
    inner: exp.Expr | None = node
    while inner is not None:
        if isinstance(inner, exp.Column | exp.Dot | exp.Alias):
            name = inner.args.get("alias") or inner.args.get("expression") or inner.this
            return name if isinstance(name, exp.Identifier) else None
        if isinstance(inner, exp.Paren) or (
            looks_deeper and isinstance(inner, exp.Cast | exp.Bracket | exp.Collate | exp.Subquery)
        ):
            inner = inner.this
        elif looks_deeper and isinstance(inner, exp.Case):
            inner = inner.args.get("default")
        elif looks_deeper and isinstance(inner, exp.Select):
            inner = next(iter(inner.expressions), None)
        else:
            break
    return None


def _name_from_text(analysis: Analysis, node: exp.Expr) -> str | None:
    """What the engine calls `sum(a)` and the like. For anything richer we do not claim to know."""
    start = node.meta_get("start") if isinstance(node, exp.AggFunc) else None
    call = None if start is None else SIMPLE_AGGREGATE.match(analysis.text, start)
    if call is None:
        return None
    function, distinct, column, name = call.groups()
    opening = f"{function.lower()}({'DISTINCT ' if distinct else ''}"
    match analysis.rules.family:
        case "snowflake":
            return call[0].upper()
        case "mysql":
            return call[0]
        case "databricks":
            return f"{opening}{name})"
        case "duckdb":
            parts = (f'"{p}"' if p.lower() in DUCKDB_KEYWORDS else p for p in column.split("."))
            return f"{opening}{'.'.join(parts)})"
    return None


def _star(analysis: Analysis, node: exp.Expr, scope: Scope, computed: list[str]) -> list[Column]:
    star = node if isinstance(node, exp.Star) else node.this
    found = star_columns(node, scope)
    if found is None or present(star, "except_", "replace", "rename"):
        return [unknown_columns(_value(analysis, node, scope, computed), node)]
    columns = list(found)
    for name in star.args.get("except_") or ():
        columns = _modify(analysis, columns, name, computed)
    for item in star.args.get("replace") or ():
        value = _value(analysis, item.unalias(), scope, computed)
        name = item.args.get("alias") or item
        new = Column(analysis.rules.key_of(name), value, floating=True, origin=Computed(item))
        columns = _modify(analysis, columns, name, computed, new)
    columns = _rename(analysis, columns, star.args.get("rename") or ())
    if analysis.catalog.lists_partly:
        for item in (*(star.args.get("except_") or ()), *(star.args.get("rename") or ())):
            columns = [column.without(item.unalias().name) for column in columns]
    if any(column.label and column.star is None for column in columns):
        analysis.stars[id(node)] = (node, columns)
    return [
        column._replace(star=node, merged_by=None)
        if column.label and column.star is None
        else column._replace(merged_by=None)
        if column.merged_by
        else column
        for column in columns
    ]


def _modify(
    analysis: Analysis,
    columns: list[Column],
    name: exp.Expr,
    computed: list[str],
    new: Column | None = None,
) -> list[Column]:
    """Take the named column out or, given a new one, put its value in that place."""
    match = listed_name(analysis, name, columns, Role.OUTPUT)
    taken = [c for c in columns if any(c is found for found in match.columns)]
    if len(match.columns) != 1:
        computed.append(match.term(name.name))
    if not taken:
        key = name.name.lower()
        rest = [column.without(key) for column in columns]
        return rest if new is None else [*rest, new]
    if new is None:
        return [column for column in columns if not any(column is t for t in taken)]
    return [
        c._replace(value=new.value, origin=new.origin) if any(c is t for t in taken) else c
        for c in columns
    ]


def _rename(analysis: Analysis, columns: list[Column], items: Sequence[exp.Expr]) -> list[Column]:
    """Apply a star's RENAME list all at once, so that `(a AS b, b AS a)` swaps."""
    renamed = list(columns)
    for item in items:
        old, new = item.unalias(), item.args.get("alias") or item
        match = listed_name(analysis, old, columns, Role.OUTPUT)
        key = analysis.rules.key_of(new)
        column = Column(key, match.term(old.name), spelling=new.name, origin=Computed(item))
        places = [i for i, c in enumerate(columns) if any(c is found for found in match.columns)]
        for place in places:
            was = columns[place]
            renamed[place] = column._replace(source=was.source, floating=was.floating)
        if not places:
            renamed = [*(c.without(old.name) for c in renamed), column._replace(floating=True)]
    return renamed
