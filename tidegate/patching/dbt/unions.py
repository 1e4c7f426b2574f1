"""Mends a union that a macro lines up by column name, as `dbt_utils.union_relations` does.

Such a macro needs real relations, so it cannot be given a subquery. After a rename it gives both
names, each NULL where the other has the value. A query around the macro merges the two again.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.code.sql.dialects import Rules
from tidegate.code.sql.script import read_script
from tidegate.core.changes import Rename

ALIAS = "unioned_relations"
CLOSING = f") as {ALIAS}"
_OPENING = r"select (?:(?!\bselect\b|\bfrom\b)[^{}])+\bfrom \(\s*"
_WRAPPER = re.compile(_OPENING + r"(?P<tag>{{(?:(?!{{).)*?}})\s*" + re.escape(CLOSING), re.S)
_OUTER = re.compile(r"select \* rename \([^()]*\) from \(\s*\Z")
_Row = dict[str, exp.Expr]
"""A branch's projections, by the key of the union's name for each."""


@dataclass(frozen=True)
class Union:
    """The SQL that such a macro wrote before the change."""

    branches: Sequence[exp.Select]
    renames: Sequence[Rename]
    rules: Rules

    def select_lists(self, *, merge: bool) -> Iterator[tuple[str, ...]]:
        """Select lists that may give the old columns. Of several, each reads from the next.

        Without `merge`, the union is taken to give only the new names.
        """
        rules, write = self.rules, self.rules.write
        shared = [each for each in self.renames if merge and self._is_shared(each.column)]
        alone = [each for each in self.renames if each not in shared]
        if rules.has_star_replace and (shared or alone) and (rules.has_star_rename or not alone):
            yield (self._merging(shared, into_new=False) + self._renaming(alone),)
        if rules.has_star_rename and shared:
            # The first table decides where a column stands.
            yield "*" + self._renaming(self.renames), self._merging(shared, into_new=True)
        if UNKNOWN not in "".join(self._names).lower():
            values = {each.column.lower(): write(each.new_name) for each in alone}
            values |= {each.column.lower(): self._merged(each) for each in shared}
            yield (", ".join(self._projection(name, values) for name in self._names),)

    def only_passes_on(self, column: str) -> bool:
        """Whether the column has no part in any filter, nor in any other column."""
        uses = (each for branch in self.branches for each in branch.find_all(exp.Column))
        own = {id(b.expressions[at]) for b in self.branches for at in self._places(column)}
        return all(
            id(use) in own or id(use.find_ancestor(exp.Alias)) in own
            for use in uses
            if use.name.lower() == column.lower()
        )

    def _places(self, column: str) -> list[int]:
        return [at for at, name in enumerate(self._names) if name.lower() == column.lower()]

    @cached_property
    def _names(self) -> list[str]:
        names = [each.alias_or_name for each in self.branches[0].expressions]
        folds_up = self.rules.folds_to == "upper"
        return [name.lower() if folds_up and name.isupper() else name for name in names]

    def _is_shared(self, column: str) -> bool:
        """Whether more tables than the changed one have the column."""
        places = self._places(column)
        return sum(not _is_null(b.expressions[at]) for b in self.branches for at in places) > 1

    def _projection(self, name: str, values: dict[str, str]) -> str:
        written = self.rules.write(name)
        return f"{values[name.lower()]} as {written}" if name.lower() in values else written

    def _merged(self, rename: Rename) -> str:
        return f"coalesce({self.rules.write(rename.column)}, {self.rules.write(rename.new_name)})"

    def _merging(self, renames: Sequence[Rename], *, into_new: bool) -> str:
        left_out, merged = [], []
        for each in renames:
            kept, other = (each.new_name, each.column) if into_new else (each.column, each.new_name)
            left_out.append(self.rules.write(other))
            merged.append(f"{self._merged(each)} as {self.rules.write(kept)}")
        if not renames:
            return "*"
        return (
            f"* {self.rules.star_exclusion} ({', '.join(left_out)}) replace ({', '.join(merged)})"
        )

    def _renaming(self, renames: Sequence[Rename]) -> str:
        write = self.rules.write
        pairs = ", ".join(f"{write(each.new_name)} as {write(each.column)}" for each in renames)
        return f" rename ({pairs})" if renames else ""


def read_union(sql: str, renames: Sequence[Rename], rules: Rules) -> Union | None:
    """The union that some SQL is, if each of its branches lists as many columns. One will do."""
    statements = read_script(sql, [rules], None)
    branches = _branches(statements[0].tree) if len(statements) == 1 else None
    return Union(branches, renames, rules) if branches else None


def wrappers_in(template: str) -> list[tuple[int, int]]:
    """The spans of text that an earlier repair put around a macro."""
    spans = []
    for found in _WRAPPER.finditer(template):
        start, end = found.span()
        if outer := _OUTER.search(template, 0, start):
            start, end = outer.start(), template.find(CLOSING, end) + len(CLOSING)
        spans += [(start, found.start("tag")), (found.end("tag"), end)] if end > start else []
    return spans


def merged_in_branches(sql: str, rules: Rules) -> str:
    """The same query, with each of our queries around a union carried out in its branches.

    There one side of each `coalesce` is NULL, and what is left can be proved like any other SQL.
    """
    statements = read_script(sql, [rules], None)
    if len(statements) != 1 or not statements[0].tree:
        return sql
    tree = statements[0].tree.copy()
    for subquery in reversed(list(tree.find_all(exp.Subquery))):
        outer = subquery.parent_select
        if subquery.alias.lower() == ALIAS and outer and _push_down(outer, subquery.this, rules):
            inner = subquery.this.pop()
            tree = inner if outer is tree else tree
            outer.replace(inner)
    return tree.sql(rules.parser, comments=False)


def _branches(query: exp.Expr | None) -> list[exp.Select] | None:
    """The selects of a UNION ALL, if each gives one row for each that it reads."""
    found, pending = [], [query]
    while pending:
        node = pending.pop()
        if isinstance(node, exp.Subquery) and _has_only(node, "this"):
            pending.append(node.this)
        elif isinstance(node, exp.Union) and _has_only(node, "this", "expression"):
            pending += [node.expression, node.this]
        elif isinstance(node, exp.Select) and _has_only(node, "expressions", "from_", "where"):
            found.append(node)
        else:
            return None
    is_plain = not any(each.is_star or each.find(exp.AggFunc) for each in found)
    return found if is_plain and len({len(each.expressions) for each in found}) == 1 else None


def _push_down(outer: exp.Select, union: exp.Expr, rules: Rules) -> bool:
    """Give each branch the outer select list; False, with nothing altered, if that is unsound."""
    branches = _branches(union)
    if not branches or not _has_only(outer, "expressions", "from_"):
        return False
    names = [_name_of(each) for each in branches[0].expressions]
    keys = [rules.key_of(name) for name in names if name]
    outputs = _outputs(outer, [name for name in names if name], rules)
    if len(set(keys)) != len(names) or outputs is None:
        return False
    rows = [dict(zip(keys, branch.expressions, strict=True)) for branch in branches]
    lists = [_select_list(b, row, outputs, rules) for b, row in zip(branches, rows, strict=True)]
    if not all(lists):
        return False
    for branch, projections in zip(branches, lists, strict=True):
        branch.set("expressions", projections)
    return True


def _outputs(
    outer: exp.Select, names: Sequence[exp.Expr], rules: Rules
) -> list[tuple[exp.Expr, exp.Expr]] | None:
    """Each name that the outer query gives, with its value. A star is expanded."""
    star, key = outer.expressions[0], rules.key_of
    if not isinstance(star, exp.Star):
        named = [(name, each.unalias()) for each in outer.expressions if (name := _name_of(each))]
        return named if len(named) == len(outer.expressions) else None
    left_out = {key(each.this) for each in star.args.get("except_") or ()}
    values = {key(each.args["alias"]): each.this for each in star.args.get("replace") or ()}
    renamed = {key(each.this.this): each.args["alias"] for each in star.args.get("rename") or ()}
    if len(outer.expressions) > 1 or not {*left_out, *values, *renamed} <= set(map(key, names)):
        return None
    return [
        (renamed.get(key(name), name), values.get(key(name), exp.Column(this=name.copy())))
        for name in names
        if key(name) not in left_out
    ]


def _select_list(
    branch: exp.Select, row: _Row, outputs: Sequence[tuple[exp.Expr, exp.Expr]], rules: Rules
) -> list[exp.Expr] | None:
    projections: list[exp.Expr] = []
    for name, value in outputs:
        source = _source(value, row, rules)
        if source is None:
            return None
        if source is not row.get(rules.key_of(name)):
            # Some engines let a filter use an alias, which must then keep its meaning.
            if _uses(branch, name, rules) > _uses(source, name, rules):
                return None
            source = exp.Alias(this=source.unalias().copy(), alias=name.copy())
        projections.append(source)
    return projections


def _uses(node: exp.Expr, name: exp.Expr, rules: Rules) -> int:
    return sum(rules.key_of(each.this) == rules.key_of(name) for each in node.find_all(exp.Column))


def _source(value: exp.Expr, row: _Row, rules: Rules) -> exp.Expr | None:
    """The one projection of a branch that a column, or a `coalesce` of columns, comes to."""
    if isinstance(value, exp.Column):
        return row.get(rules.key_of(value.this))
    if not isinstance(value, exp.Coalesce):
        return None
    sources = [_source(each, row, rules) for each in (value.this, *value.expressions)]
    filled = [each for each in sources if each is None or not _is_null(each)]
    return None if len(filled) > 1 else (filled or sources)[0]


def _name_of(projection: exp.Expr) -> exp.Expr | None:
    name: exp.Expr | None = projection.args.get("alias")
    return projection.this if isinstance(projection, exp.Column) else name


def _is_null(projection: exp.Expr) -> bool:
    value = projection.unalias()
    return isinstance(value.this if isinstance(value, exp.Cast) else value, exp.Null)


def _has_only(node: exp.Expr, *keys: str) -> bool:
    return all(key in keys for key, value in node.args.items() if value)
