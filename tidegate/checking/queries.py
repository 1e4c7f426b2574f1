"""Reduces a query to its shape. Layout, comments, aliases and the names of CTEs leave no trace."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from tidegate.checking.expressions import Note, Notes, Scope, Terms
from tidegate.checking.shapes import Field, Rest, Shape, digest
from tidegate.code.dbt.sandbox import UNKNOWN
from tidegate.code.sql.analysis import start_of

_NO_CLAUSES = ("expressions", "from_", "joins", "with_", "alias", "this", "expression", "hint")
_MULTIPLIES_ROWS = (exp.Explode, exp.Unnest, exp.GenerateSeries, exp.Inline)


class Reducer:
    def __init__(self, table: Callable[[exp.Table], Shape], *, trusts_casts: bool) -> None:
        self.notes = Notes()
        self._table = table
        self._terms = Terms(self.notes, self._query, trusts_casts)

    def shape(self, query: exp.Expr) -> Shape:
        return self._query(query, Scope({}))

    def _query(self, node: exp.Expr, scope: Scope) -> Shape:
        for cte in node.ctes if isinstance(node, exp.Query) else ():
            name, body = cte.alias.lower(), cte.this
            inner = dict(scope.ctes)
            if isinstance(body, exp.SetOperation) and _reads(body.expression, name):
                anchor = self._query(body.this, Scope(inner, scope.parent))
                inner[name] = _relabelled(anchor, cte.alias_column_names).within("recursion")
            shape = self._query(body, Scope(inner, scope.parent))
            scope.ctes = {**scope.ctes, name: _relabelled(shape, cte.alias_column_names)}
        if isinstance(node, exp.Select):
            shape = self._select(node, scope)
        elif isinstance(node, exp.SetOperation):
            shape = scope.visible = self._set_operation(node, scope)
        elif isinstance(node, exp.Subquery):
            shape = scope.visible = self._query(node.this, Scope(scope.ctes, scope.parent))
        elif isinstance(node, exp.Table):
            rows = self._from(node, node.args.get("joins") or (), scope)
            return replace(scope.visible, rows=rows)
        else:
            tables = [self._source(each, scope) for each in node.find_all(exp.Table)]
            read = [(each.rows, self._terms.row(each, node)) for each in tables]
            return Shape.unlisted(digest(node.sql(comments=False, normalize=True), read))
        clauses = self._clauses(node, shape, scope)
        return replace(shape, rows=digest(shape.rows, clauses)) if clauses else shape

    def _select(self, node: exp.Select, scope: Scope) -> Shape:
        first = node.args.get("from_")
        rows = self._from(first.this, node.args.get("joins") or (), scope) if first else "one"
        for lateral in node.args.get("laterals") or ():
            rows = digest(rows, self._add(lateral, scope).rows)
        for window in node.args.get("windows") or ():
            named = Field("", self._terms.term(window, scope))
            scope.aliases[f"window {window.name.lower()}"] = named
        shape = Shape(rows)
        for projection in node.expressions:
            shape = shape.beside(self._projection(projection, scope))
            if _own(projection, _MULTIPLIES_ROWS):
                shape = replace(shape, rows=digest(shape.rows, list(shape.values())[-1:]))
        if not node.args.get("group") and any(map(_aggregates, node.expressions)):
            return replace(shape, rows=digest(shape.rows, "aggregated"))
        return shape

    def _projection(self, node: exp.Expr, scope: Scope) -> Shape:
        if isinstance(node, exp.Star | exp.Column) and node.is_star:
            return self._star(node, scope)
        if UNKNOWN in node.alias_or_name.lower() or node.find(exp.Columns):
            # A macro or the engine lists columns here that the code does not show.
            listed = self._terms.row(scope.visible, node)
            return Shape.unlisted(digest(node.sql(comments=False, normalize=True), listed))
        value = self._terms.value(node, scope)
        name = node.output_name or node.sql(comments=False)
        if value.constant and not node.find(exp.Column):
            # Macros fill in NULL for columns that they cannot see, and these are not all one.
            value = value.within(name.lower())
        windows = [f"window {each.alias.lower()}" for each in node.find_all(exp.Window)]
        if named := [scope.aliases[each].term for each in windows if each in scope.aliases]:
            value = value.within(named)
        value = replace(value, name=name)
        if isinstance(node, exp.Alias):
            scope.aliases[value.key] = value
        return Shape("", (value,))

    def _star(self, node: exp.Expr, scope: Scope) -> Shape:
        star = node if isinstance(node, exp.Star) else node.this
        shape = scope.sources.get(node.text("table").lower()) if star is not node else scope.visible
        if shape is None or star.args.get("ilike"):
            return Shape.unlisted(self._terms.term(node, scope))
        for name in star.args.get("except_") or ():
            noted = len(self.notes.uses)
            self._terms.pick(shape, name.name, name)
            del self.notes.uses[noted:]
            shape = shape.without([name.name])
        swaps = {
            item.alias.lower(): replace(self._terms.value(item, scope), name=item.alias)
            for item in star.args.get("replace") or ()
        } | {
            item.this.name.lower(): replace(
                self._terms.pick(shape, item.this.name, item), name=item.alias
            )
            for item in star.args.get("rename") or ()
        }
        rests = shape.without(swaps).rests
        fields = [
            replace(each, star=start_of(node)) if each.news and each.star is None else each
            for each in shape.fields
        ]
        fields = [swaps.pop(each.key, each) for each in fields]
        return Shape("", (*fields, *swaps.values()), rests)

    def _from(self, first: exp.Expr, joins: Sequence[exp.Expr], scope: Scope) -> str:
        rows = self._add(first, scope).rows
        for join in joins:
            left = scope.visible
            right = self._add(join.this, scope)
            shared = [(each.name, each) for each in join.args.get("using") or ()]
            if join.text("method").lower() == "natural":
                shared = [(each.name, join) for each in left.live if right.named(each.name)]
            keys = [
                [self._terms.pick(side, name, place).term for side in (left, right)]
                for name, place in shared
            ]
            if shared:
                scope.visible = left.beside(right.without(name for name, _ in shared))
            kind = join.text("kind").lower().replace("inner", "").replace("outer", "")
            how = [join.text("side").lower(), join.text("method").lower(), kind]
            on = [self._terms.term(join.args.get(key), scope) for key in ("on", "match_condition")]
            rows = digest(rows, right.rows, how, keys, on)
        return rows

    def _add(self, node: exp.Expr, scope: Scope) -> Shape:
        shape = self._source(node, scope)
        for pivot in node.args.get("pivots") or ():
            parts = (pivot.sql(comments=False, normalize=True), self._terms.row(shape, pivot))
            shape = Shape.unlisted(digest(shape.rows, parts))
        if sample := node.args.get("sample"):
            shape = replace(shape, rows=digest(shape.rows, sample.sql(comments=False)))
        shape = _relabelled(shape, node.alias_column_names)
        if scope.sources:
            shape = shape.within(len(scope.sources))
        scope.sources[node.alias_or_name.lower() or f"#{len(scope.sources)}"] = shape
        scope.visible = scope.visible.beside(shape)
        return shape

    def _source(self, node: exp.Expr, scope: Scope) -> Shape:
        if isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier | exp.Dot):
            cte = None if node.db else scope.ctes.get(node.name.lower())
            return cte or self._table(node)
        if isinstance(node, exp.Subquery):
            return self._query(node.this, Scope(scope.ctes, scope.parent))
        if isinstance(node, exp.Lateral) and isinstance(node.this, exp.Subquery):
            return self._query(node.this, Scope(scope.ctes, scope))
        parts = [part for key, part in sorted(node.args.items()) if key not in ("alias", "joins")]
        return Shape.unlisted(self._terms.term([part for part in parts if part], scope))

    def _set_operation(self, node: exp.SetOperation, scope: Scope) -> Shape:
        left, right = (
            self._query(arm, Scope(scope.ctes, scope.parent))
            for arm in (node.this, node.expression)
        )
        rows = digest(node.key, left.rows, right.rows)
        lost = tuple(each for each in left.fields if each.gone)
        if node.args.get("by_name"):
            names = {each.key: each.name for each in (*left.live, *right.live)}.values()
            fields = [_stacked(name, left.find(name), right.find(name)) for name in names]
            return Shape(rows, (*fields, *lost), left.rests + right.within("arm").rests)
        if left.rests or right.rests:
            # Positions are unknown, so any column of one arm may land under any of the other.
            arms = digest(list(left.values()), list(right.values()))
            return replace(left.within(arms), rows=rows)
        if len(left.live) != len(right.live):
            reason = "The two sides of this set operation no longer have as many columns."
            self.notes.faults.append(Note(start_of(node.expression), reason))
        pairs = zip(left.live, right.live, strict=False)
        return Shape(rows, (*(_stacked(one.name, one, other) for one, other in pairs), *lost))

    def _clauses(self, node: exp.Expr, shape: Shape, scope: Scope) -> list[object]:
        def key(part: exp.Expr) -> object:
            if isinstance(part, exp.Ordered):
                is_bare = isinstance(part.this, exp.Column) and not part.this.table
                output = shape.named(part.this.name) if is_bare else []
                by = output[0].term if output else key(part.this)
                return by, bool(part.args.get("desc")), part.args.get("nulls_first")
            if isinstance(part, exp.Literal) and part.is_int:
                at = int(part.name)
                listed = not shape.rests and 0 < at <= len(shape.live)
                return shape.live[at - 1].term if listed else (at, list(shape.values()))
            if isinstance(part, exp.Rollup | exp.Cube | exp.GroupingSets | exp.Tuple):
                return part.key, [key(each) for each in part.expressions]
            return self._terms.term(part, scope)

        found: list[object] = []
        on = node.args.get("distinct")
        is_cut = any(map(node.args.get, ("limit", "offset"))) or isinstance(on, exp.Distinct)
        for name, clause in sorted(node.args.items()):
            if not clause or name in (*_NO_CLAUSES, "windows", "laterals", "pivots"):
                continue
            if name == "order":
                keys = [key(each) for each in clause.expressions]
                found += [keys] if is_cut else []
            elif name == "group":
                keys = [key(each) for each in clause.iter_expressions()]
                if clause.args.get("all"):
                    totals = {each.output_name for each in node.expressions if _aggregates(each)}
                    keys += _varying(shape.without(totals))
                found.append((name, sorted(set(map(str, keys)))))
            elif name == "distinct":
                picked = isinstance(clause, exp.Distinct) and clause.args.get("on")
                found.append((name, key(picked) if picked else _varying(shape)))
            else:
                found.append((name, self._terms.term(clause, scope)))
        if isinstance(node, exp.Except | exp.Intersect):
            found.append(_varying(shape))
        return found


def _varying(shape: Shape) -> list[str]:
    """What tells one row from another."""
    terms = {each.term for each in shape.live if not each.constant}
    return sorted(terms | {rest.term for rest in shape.rests})


def _stacked(name: str, one: Field | None, other: Field | None) -> Field:
    arms = [each for each in (one, other) if each]
    telling = next((each for each in arms if each.news), arms[0])
    term = digest(one and one.term, other and other.term)
    return Field(name, term, news=telling.news, star=telling.star)


def _relabelled(shape: Shape, names: Sequence[str]) -> Shape:
    if not names:
        return shape
    if shape.rests:
        whole = digest(*shape.values())
        fields = tuple(Field(name, digest(whole, at)) for at, name in enumerate(names))
        return Shape(shape.rows, fields, (Rest(whole),))
    renamed = [replace(each, name=name) for each, name in zip(shape.live, names, strict=False)]
    return Shape(shape.rows, (*renamed, *shape.live[len(names) :]))


def _own(node: exp.Expr, kinds: tuple[type[exp.Expr], ...]) -> bool:
    parts = node.walk(prune=lambda part: isinstance(part, exp.Query | exp.Window))
    return any(isinstance(part, kinds) for part in parts)


def _aggregates(node: exp.Expr) -> bool:
    return _own(node, (exp.AggFunc,))


def _reads(node: exp.Expr, name: str) -> bool:
    return any(table.name.lower() == name and not table.db for table in node.find_all(exp.Table))
