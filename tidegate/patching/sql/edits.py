"""Proposes edits for the uses, stars and tables of one statement. The proof judges them all."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from tidegate.code.edits import Splice
from tidegate.code.sql.analysis import Match, Reference, Role, Scope, span_of, start_of
from tidegate.code.sql.expressions import names_a_field
from tidegate.code.sql.projections import SIMPLE_AGGREGATE, naming_identifier
from tidegate.code.sql.relations import Column, called
from tidegate.code.sql.script import Statement
from tidegate.patching.sql.baseline import marker
from tidegate.patching.sql.changed_table import ColumnChange, change_of
from tidegate.patching.sql.filled import keeps_its_value, may_stand_in
from tidegate.patching.sql.resolving import PatchAnalysis
from tidegate.patching.sql.spelling import Speller
from tidegate.patching.sql.stars import StarEditor
from tidegate.patching.sql.widened import Widened

_ENDS_A_PROJECTION = (TokenType.COMMA, TokenType.FROM, TokenType.INTO, TokenType.R_PAREN)


@dataclass(frozen=True, slots=True)
class Candidate:
    """An edit that has not been proved yet."""

    splices: tuple[Splice, ...]
    broad: bool = False


class Editor:
    """Proposes the edits of one statement, from the smallest to the broadest."""

    def __init__(self, statement: Statement, analysis: PatchAnalysis) -> None:
        self._statement = statement
        self._analysis = analysis
        self._speller = Speller(statement, analysis)
        self._stars = StarEditor(statement, analysis, self._speller)
        self._note = f" {marker(analysis.catalog)}" if analysis.catalog.reuses_names else ""

    def at_each_use(self) -> Candidate:
        """Edit each use of a changed column, and only the stars whose names show in the output."""
        showing = {id(column.star) for column in self._analysis.outputs if column.star}
        return self._edit(showing)

    def at_first_stars(self) -> Candidate:
        """Restore the old names at every star over the table, so that nothing after it changes."""
        return self._edit(set(self._analysis.stars))

    def at_the_table(self) -> Candidate:
        """Wrap each read of the table in a subquery that gives its old columns."""
        wraps = (self._stars.wrap(table, self._note) for table in self._analysis.reads)
        return Candidate(_in_order([splice for wrap in wraps for splice in wrap]), broad=True)

    def _edit(self, stars: set[int]) -> Candidate:
        restorations = {
            key: splice
            for key, (node, columns) in self._analysis.stars.items()
            if key in stars and (splice := self._stars.restore(node, columns))
        }
        restored = set(restorations)
        if not all(self._can_be_filled(each, restored) for each in self._analysis.references):
            return Candidate(())
        splices = list(restorations.values())
        rewritten: set[int] = set()
        for name, ours, theirs in self._analysis.usings:
            if splice := self._using_as_on(name, ours, theirs, restored):
                splices.append(splice)
                rewritten.add(id(name.parent))
        for reference in self._analysis.references:
            start = start_of(reference.identifier)
            if any(each.start <= start < each.end for each in restorations.values()):
                continue
            if id(reference.identifier.parent) not in rewritten:
                splices += self._reference(reference, restored, rewritten)
            if renamed := self._analysis.renamed_fields.get(reference):
                splices += self._field(*renamed)
        splices += list(self._keep_implicit_names(splices))
        splices += Widened(self._statement, self._analysis.catalog).casts()
        if splices and self._note:
            last = _in_order(splices)[-1]
            splices[splices.index(last)] = Splice(last.start, last.end, last.text + self._note)
        return Candidate(_in_order(splices))

    def _pending(self, column: Column | None, restored: set[int]) -> ColumnChange | None:
        """The change that is still to be absorbed where this column is used."""
        return None if column is None or id(column.star) in restored else change_of(column)

    def _can_be_filled(self, reference: Reference, restored: set[int]) -> bool:
        change = self._pending(reference.column, restored)
        value = change and change.fill_tree
        return not value or may_stand_in(self._analysis, reference, value)

    def _reference(
        self, reference: Reference, restored: set[int], rewritten: set[int]
    ) -> Iterator[Splice]:
        identifier, column, speller = reference.identifier, reference.column, self._speller
        span = span_of(identifier)
        if span is None or column is None:
            return
        change = self._pending(column, restored)
        if change in self._analysis.catalog.applied and not reference.match.stale:
            change = None
        is_split = id(column.merged_by) in rewritten and reference.scope is not None
        if call := self._analysis.merges.get(reference):
            yield from self._unmerged(call, identifier)
            return
        if change and change.fill and identifier.parent:
            text = speller.restored(change) if self._gives_its_name(identifier) else change.fill
            yield Splice(start_of(identifier.parent), span[1], text)
            return
        if change and change.successor and reference not in self._analysis.shielded:
            yield from self._merged(reference, column, change)
            return
        name = speller.new_name(change, identifier) if change else speller.written(identifier)
        plain = change.new_name if change else identifier.name
        if is_split or self._is_contested(reference, column, plain, restored):
            name = speller.qualifier(column.source) + name
        before, after = "", ""
        is_shielded = reference in self._analysis.shielded or reference.fields
        if change and reference.is_value and not is_shielded:
            before, after = speller.cast_around(change)
        node = identifier.parent
        if change and (change.renamed or before) and self._gives_its_name(identifier):
            after += f" {speller.keyword('as')} {speller.old_name(change, identifier)}"
        start = start_of(node) if before and isinstance(node, exp.Column) else span[0]
        text = before + self._statement.script[start : span[0]] + name + after
        end = span[1]
        if change and change.renamed and not before:
            end = self._end_of_own_alias(identifier, speller.new_name(change, identifier)) or end
        if text != self._statement.script[start:end]:
            yield Splice(start, end, text)

    def _merged(
        self, reference: Reference, column: Column, change: ColumnChange
    ) -> Iterator[Splice]:
        """`coalesce(new, old)` for a use of a superseded column."""
        identifier, speller, scope = reference.identifier, self._speller, reference.scope
        node, span = identifier.parent, span_of(identifier)
        if not (span and isinstance(node, exp.Column) and speller.computes(change)):
            return
        qualifier = self._statement.script[start_of(node) : span[0]]
        if scope and not self._is_plain(reference, scope, change):
            qualifier = speller.qualifier(column.source)
        text = speller.value(change, qualifier, identifier)
        if self._gives_its_name(identifier):
            text = speller.aliased(text, speller.old_name(change, identifier))
        yield Splice(start_of(node), span[1], text)

    def _is_plain(self, reference: Reference, scope: Scope, change: ColumnChange) -> bool:
        """Whether neither name of a coalesce could be taken for another column, or an alias."""
        assert change.successor
        new, rules = change.successor.new_name, self._analysis.rules
        key = rules.catalog_key(new)
        columns = (column for each in scope.outwards() for column in each.columns)
        rivals = (c for c in columns if c.label is not change.successor)
        if any(c.name == key or c.may_hold(key) for c in rivals):
            return False
        sees_aliases = reference.role not in (Role.OUTPUT, Role.FILTER, Role.JOIN)
        names = (key, rules.catalog_key(change.old_name))
        is_alias = sees_aliases and any(called(scope.outputs, name) for name in names)
        is_variable = new.lower() in self._statement.variables
        return not (is_alias or is_variable or (reference.column and reference.column.merged_by))

    def _unmerged(self, call: exp.Coalesce, old: exp.Expr) -> Iterator[Splice]:
        """Leave only `new` of `coalesce(new, old)`, once the old column is gone."""
        tokens = self._statement.tokens
        places = {token.start: index for index, token in enumerate(tokens)}
        new, last = call.this, places[start_of(old)]
        if isinstance(new, exp.Column) and (span := span_of(new.this)):
            start = tokens[places[start_of(new)] - 2].start
            yield Splice(start, tokens[last + 1].end + 1, self._text(start_of(new), span[1]))
        elif span := span_of(old):
            yield Splice(*span, self._speller.written(new.this.this))

    def _text(self, start: int, end: int) -> str:
        return self._statement.script[start:end]

    def _end_of_own_alias(self, identifier: exp.Expr, new_name: str) -> int | None:
        """Where `old as new` ends in a select list: once renamed, the column needs no alias."""
        node = identifier.parent
        holder = node.parent if isinstance(node, exp.Column) else None
        if not (isinstance(holder, exp.Alias) and isinstance(holder.parent, exp.Select)):
            return None
        own, alias = span_of(identifier), span_of(holder.args["alias"])
        if not (own and alias):
            return None
        words = self._statement.script[own[1] : alias[1]].split(" ")
        is_plain = len(words) == 3 and words[1].lower() == "as" and words[2] == new_name
        return alias[1] if is_plain else None

    def _field(self, identifier: exp.Expr, new_name: str) -> Iterator[Splice]:
        speller = self._speller
        if span := span_of(identifier):
            name = speller.new_name(ColumnChange(identifier.name, new_name), identifier)
            if self._gives_its_name(identifier):
                name = speller.aliased(name, speller.written(identifier))
            yield Splice(*span, name)

    def _gives_its_name(self, identifier: exp.Expr) -> bool:
        """Whether the column stands alone in a list that takes `new AS old`."""
        node = identifier.parent
        if not isinstance(node, exp.Column) or node.this is not identifier:
            return False
        if names_a_field(node):
            return self._analysis.rules.family in ("bigquery", "databricks")
        return node.arg_key == "expressions" and isinstance(node.parent, exp.Select | exp.Returning)

    def _is_contested(
        self, reference: Reference, column: Column, name: str, restored: set[int]
    ) -> bool:
        """Whether, after the change, the bare name could mean something else as well."""
        if reference.scope is None or name.lower() not in self._analysis.catalog.new_names:
            return False
        key = self._analysis.rules.catalog_key(name)
        is_renamed = self._pending(column, restored) is not None
        if is_renamed and name.lower() in self._statement.variables:
            return True
        for scope in reference.scope.outwards():
            for other in scope.columns:
                if other.value == column.value:
                    continue
                if change := self._pending(other, restored):
                    if change.new_name.lower() == name.lower():
                        return True
                elif is_renamed and (
                    other.name == key or (other.may_hold(key) and not scope.last_resort)
                ):
                    return True
            if is_renamed and any(a.value != column.value for a in called(scope.outputs, key)):
                return True
            # Further out a namesake does no harm, but would make the edit look like a use of it.
            if not is_renamed and column.source in scope.sources:
                break
        return False

    def _using_as_on(
        self, name: exp.Expr, ours: Match, theirs: Match, restored: set[int]
    ) -> Splice | None:
        """`USING (a)` cannot pair two names, so it becomes `ON t.b = u.a`."""
        join, span = name.parent, span_of(name)
        if not (join and span and len(ours.columns) == len(theirs.columns) == 1):
            return None
        sides = (ours.columns[0], theirs.columns[0])
        changes = [self._pending(side, restored) for side in sides]
        if len(join.args["using"]) > 1 or changes[0] is changes[1]:
            return None
        for side, change in zip(sides, changes, strict=True):
            fill = change.fill_tree if change else None
            if fill and not keeps_its_value(self._analysis, side, fill):
                return None
        tokens, speller = self._statement.tokens, self._speller
        at = next(index for index, token in enumerate(tokens) if token.start == span[0])
        operands = []
        for side, change in zip(sides, changes, strict=True):
            owner = speller.qualifier(side.source)
            value = speller.value(change, owner, name) if change else owner + speller.written(name)
            operands.append(value)
        condition = f"{speller.keyword('on')} {' = '.join(operands)}"
        return Splice(tokens[at - 2].start, tokens[at + 1].end + 1, condition)

    def _keep_implicit_names(self, splices: list[Splice]) -> Iterator[Splice]:
        """Alias `sum(a)` or PostgreSQL's `a::int`, whose output is named after the column."""
        edited = {splice.end for splice in splices}
        showing = {column.name for column in self._analysis.outputs}
        rules = self._analysis.rules
        for node, column in self._analysis.implicit_names:
            identifier = naming_identifier(self._analysis, node)
            parts = [identifier] if identifier else node.find_all(exp.Identifier)
            if not any(span[1] in edited for part in parts if (span := span_of(part))):
                continue
            if identifier:
                end, name = self._end_of_projection(node), self._speller.written(identifier)
            elif column.spelling and column.name in showing:
                call = SIMPLE_AGGREGATE.match(self._statement.script, start_of(node))
                end, name = call.end() if call else 0, rules.quote(column.spelling)
            else:
                continue
            yield Splice(end, end, f" {self._speller.keyword('as')} {name}")

    def _end_of_projection(self, node: exp.Expr) -> int:
        tokens, start = self._statement.tokens, start_of(node)
        at = next(index for index, token in enumerate(tokens) if token.start >= start)
        while tokens[at - 1].text.lower() in ("(", "cast"):
            at -= 1
        depth = 0
        for index in range(at, len(tokens)):
            kind = tokens[index].token_type
            if depth == 0 and kind in _ENDS_A_PROJECTION:
                return tokens[index - 1].end + 1
            depth += (kind is TokenType.L_PAREN) - (kind is TokenType.R_PAREN)
        return tokens[-1].end + 1


def _in_order(splices: list[Splice]) -> tuple[Splice, ...]:
    """The parser copies some arguments, so one place can be proposed twice."""
    return tuple(sorted(dict.fromkeys(splices), key=lambda splice: (splice.start, splice.end)))
