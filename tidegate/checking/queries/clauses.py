"""Finds clauses that an engine refuses, whichever columns the tables have."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches

from sqlglot import exp

from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.sources import is_cte

Mistake = tuple[exp.Expr, str]
"""A part of a query, and what is wrong with it."""
# The parser does not know every aggregate, so only these are taken to be one, or to be none.
_AGGREGATES = (exp.Count, exp.Sum, exp.Avg, exp.Min, exp.Max)
_SCALARS = (
    *(exp.Alias, exp.Paren, exp.Not, exp.Neg, exp.Connector, exp.Predicate, exp.DPipe, exp.Concat),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Case, exp.If, exp.Cast, exp.Coalesce, exp.Nullif),
    *(exp.Lower, exp.Upper, exp.Trim, exp.Round, exp.DateTrunc, exp.TimestampTrunc, exp.Extract),
)
_MAY_REPEAT_A_CTE = ("", "snowflake")


def clause_mistakes(tree: exp.Expr, rules: Rules) -> Iterator[Mistake]:
    """A CTE that is defined twice, and a total or a window in WHERE."""
    for node in tree.find_all(exp.With, exp.Select):
        if isinstance(node, exp.Select):
            yield from _too_early(node)
        elif isinstance(node, exp.With) and rules.family not in _MAY_REPEAT_A_CTE:
            yield from _repeated(node, rules)


def position_mistakes(tree: exp.Expr) -> Iterator[Mistake]:
    """The numbers in GROUP BY and ORDER BY that stand for no column, or group by a total."""
    for clause in tree.find_all(exp.Group, exp.Order):
        select, is_group = clause.parent, isinstance(clause, exp.Group)
        keys = clause.expressions if is_group else [each.this for each in clause.expressions]
        numbers = [each for each in keys if isinstance(each, exp.Literal) and each.is_int]
        if not (numbers and isinstance(select, exp.Select)) or _hides_outputs(select):
            continue
        for key in numbers:
            number = int(key.name)
            if number > len(select.expressions):
                yield key, f"The select has no column {number}. Count its columns again."
            elif number and is_group and _has_total(select.expressions[number - 1]):
                yield key, f"Column {number} is a total, so it cannot be grouped by. Take it out."


def ungrouped_columns(select: exp.Expr) -> Iterator[exp.Column]:
    """The columns outside the totals of a select list that no key of GROUP BY spells or numbers."""
    outputs, group = select.expressions, select.args.get("group")
    if not isinstance(select, exp.Select) or (group and group.args.get("all")):
        return
    if not (group or any(map(_has_total, outputs))) or _hides_outputs(select):
        return
    grouped = _grouped_names(group, outputs) if group else set()
    for part in (part for each in outputs for part in _scalar_parts(each)):
        if isinstance(part, exp.Column) and part.name.lower() not in grouped:
            yield part


def lost_ctes(tree: exp.Expr, rules: Rules, former: Collection[str]) -> Iterator[Mistake]:
    """The bare table names that were CTEs on the base, or are spelled like an unread one."""
    bare = [each for each in tree.find_all(exp.Table) if each.name and not each.db]
    read = {each.name.lower() for each in bare if is_cte(each, rules)}
    unread = cte_names(tree) - read
    for table in (each for each in bare if not is_cte(each, rules)):
        name, holder = table.name.lower(), table.find_ancestor(exp.CTE)
        own = {holder.alias.lower()} if holder else set()
        close = get_close_matches(name, unread - own, 1, 0.85)
        if close or (name in former and name not in own):
            is_misspelled = close and close != [name]
            advice = f"Did you mean {close[0]}?" if is_misspelled else "Define it above."
            yield table, f"No CTE called {table.name} is defined before this. {advice}"


def cte_names(tree: exp.Expr) -> set[str]:
    """The lower-case names of all the CTEs in a query."""
    return {each.alias.lower() for each in tree.find_all(exp.CTE)}


def _repeated(clause: exp.With, rules: Rules) -> Iterator[Mistake]:
    seen = set()
    for name in (each.args["alias"].this for each in clause.expressions):
        if rules.key_of(name) in seen and UNKNOWN not in name.name.lower():
            yield name, f"Two CTEs are called {name.name}. Rename one."
        seen.add(rules.key_of(name))


def _too_early(select: exp.Select) -> Iterator[Mistake]:
    where = select.args.get("where")
    # A subquery may use a total of the query around it.
    is_nested = select.parent and not isinstance(select.parent, exp.CTE | exp.SetOperation)
    for part in _scalar_parts(where.this) if where else ():
        if isinstance(part, exp.Window):
            yield part, "WHERE cannot use a window function. Compute it in a CTE, and filter that."
        elif _is_total(part) and not is_nested:
            yield part, "WHERE cannot use a total. Move this condition to HAVING."


def _grouped_names(group: exp.Expr, outputs: list[exp.Expr]) -> set[str]:
    """Every name in a GROUP BY, and in the outputs that it gives by number or by alias."""
    numbers = {each.name for each in group.find_all(exp.Literal)}
    names = _names_in(group, *(e for at, e in enumerate(outputs, 1) if str(at) in numbers))
    return names | _names_in(*(each for each in outputs if each.alias.lower() in names))


def _names_in(*nodes: exp.Expr) -> set[str]:
    return {each.name.lower() for node in nodes for each in node.find_all(exp.Identifier)}


def _hides_outputs(select: exp.Select) -> bool:
    """Whether a star, or a macro that cannot be rendered, may stand for outputs or for keys."""
    parts = [*select.expressions, *filter(None, [select.args.get("group")])]
    has_columns = any(each.find(exp.Columns) for each in parts)
    return select.is_star or has_columns or any(UNKNOWN in each for each in _names_in(*parts))


def _scalar_parts(node: exp.Expr) -> Iterator[exp.Expr]:
    """An expression and its parts, as far down as they are surely computed for each row."""
    return node.walk(prune=lambda part: not isinstance(part, _SCALARS))


def _has_total(node: exp.Expr) -> bool:
    return any(map(_is_total, _scalar_parts(node)))


def _is_total(node: exp.Expr) -> bool:
    """With more arguments, MIN and MAX are SQLite's LEAST and GREATEST."""
    return isinstance(node, _AGGREGATES) and not node.expressions
