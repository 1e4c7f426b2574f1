"""Removes columns from one query: says what goes, and proves an edit of its text."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from tidegate.code.edits import Splice
from tidegate.code.lists import Span, list_at, select_lists
from tidegate.code.sql.analysis import Analysis, span_of, start_of
from tidegate.code.sql.expressions import present, star_columns
from tidegate.code.sql.queries import resolve
from tidegate.code.sql.script import Statement
from tidegate.patching.refactoring.dropping.removal import Cut, Removal, with_constants
from tidegate.patching.refactoring.dropping.renderer import DroppingRenderer
from tidegate.patching.refactoring.dropping.uses import real_uses, renumbered, table_behind
from tidegate.patching.sql.spelling import Speller

_BESIDE_NO_COMMA = (TokenType.COMMA, TokenType.SELECT, TokenType.FROM, TokenType.R_PAREN)


class QueryRemoval:
    """A query, and the ways in which it can lose columns, the tidiest first.

    `own` has, in lower case, the columns that go from the table which it defines.
    """

    def __init__(self, renderer: DroppingRenderer, statement: Statement, own: Sequence[str]):
        self._renderer, self._statement = renderer, statement
        tables = renderer.tables(statement.rules)
        analysis = resolve(statement, tables)
        tables.assumed = self.assumed = _assumed(analysis, own)
        self.analysis = resolve(statement, tables) if self.assumed else analysis
        self._speller = Speller(statement)
        self.removals = (
            _defining(self.analysis, own) if own else [with_constants(Removal(analysis))]
        )

    def spans(self, removal: Removal) -> Iterator[Span]:
        """Where the text has the items that go."""
        tokens, lists = self._statement.tokens, list(select_lists(self._statement.tokens))
        for item in removal.items:
            holder = item.parent
            if isinstance(holder, exp.Select):
                found = [each for each in lists if _is_list_of(holder, each)]
                yield from (each[item.index or 0] for each in found[-1:])
            elif isinstance(holder, exp.Star):
                listed = holder.args[item.arg_key or ""]
                at = self._token_at(start_of(listed[0]))
                if not all(map(removal.holds, listed)):
                    yield list_at(tokens, at)[item.index or 0]

    def splices(self, removal: Removal) -> Iterator[Splice]:
        """The other edits: of numbers, and of stars."""
        for key, number in renumbered(removal):
            if span := span_of(key):
                yield Splice(*span, str(number))
        stars = {id(e.parent): e.parent for e in removal.items if isinstance(e.parent, exp.Star)}
        for star in stars.values():
            for listed in present(star).values():
                if all(map(removal.holds, listed)):
                    yield self._without_modifier(listed)
        for node in {id(e.node): e.node for e in removal.cuts if e.is_at_star}.values():
            yield from self._leaving_out(node, [e for e in removal.cuts if e.node is node], removal)

    def _token_at(self, offset: int) -> int:
        return next(n for n, each in enumerate(self._statement.tokens) if each.start >= offset)

    def _without_modifier(self, listed: Sequence[exp.Expr]) -> Splice:
        tokens, at = self._statement.tokens, self._token_at(start_of(listed[0]))
        end = list_at(tokens, at)[len(listed) - 1][1]
        if tokens[at - 1].token_type is not TokenType.L_PAREN:
            return Splice(tokens[at - 2].end + 1, end, "")
        return Splice(tokens[at - 3].end + 1, tokens[self._token_at(end)].end + 1, "")

    def _leaving_out(self, node: exp.Expr, cuts: list[Cut], removal: Removal) -> Iterator[Splice]:
        """Have a star leave columns out, or else write out the others."""
        star, rules = node if isinstance(node, exp.Star) else node.this, self._statement.rules
        names = ", ".join(rules.write(each.column.spelling) for each in cuts)
        if (span := span_of(star)) is None:
            return
        if listed := star.args.get("except_"):
            tokens, at = self._statement.tokens, self._token_at(start_of(listed[0]))
            start, end = tokens[at].start, list_at(tokens, at)[len(listed) - 1][1]
            if tokens[at - 1].token_type is TokenType.L_PAREN:
                yield Splice(end, end, f", {names}")
            else:
                yield Splice(start, end, f"({self._statement.script[start:end]}, {names})")
        elif word := rules.star_exclusion:
            yield Splice(span[1], span[1], f" {self._speller.keyword(word)} ({names})")
        else:
            scope = self.analysis.scopes[id(node.parent)]
            kept = [e for e in star_columns(node, scope) or () if not (removal.goes(e) or e.gone)]
            is_bare = node is star and len(scope.sources) == 1
            if not present(star) and all(each.spelling for each in kept):
                written = (
                    ("" if is_bare or e.merged_by else self._speller.qualifier(e.source))
                    + rules.write(e.spelling)
                    for e in kept
                )
                yield Splice(start_of(node), span[1], ", ".join(written))

    def proves(self, removal: Removal, edited: str) -> bool:
        """Whether `edited`, once the columns have gone, is this query without what goes."""
        statements = self._renderer.statements(edited)
        if len(statements) != 1 or statements[0].failure:
            return False
        if _stray_commas(statements[0]) > _stray_commas(self._statement):
            return False
        tables = self._renderer.tables(self._statement.rules, after=True)
        tables.assumed = self.assumed
        wanted = resolve(replace(self._statement, tree=self._pruned(removal)), tables)
        after = resolve(statements[0], tables)
        names = [each.name for each in removal.outputs if not removal.goes(each)]
        return (
            after.form == wanted.form
            and not (after.doubts or any(each.match.stale for each in after.references))
            and _unresolved(after) <= _unresolved(self.analysis)
            and names == [each.name for each in Removal(after).outputs if not each.gone]
        )

    def _pruned(self, removal: Removal) -> exp.Expr:
        original = self._statement.tree
        assert original
        tree = original.copy()
        copies = {id(old): new for old, new in zip(original.walk(), tree.walk(), strict=True)}
        for key, number in renumbered(removal):
            copies[id(key)].set("this", str(number))
        for item in removal.items:
            copies[id(item)].pop()
        for cut in (each for each in removal.cuts if each.is_at_star):
            node = copies[id(cut.node)]
            star = node if isinstance(node, exp.Star) else node.this
            star.append("except_", exp.column(cut.column.name, quoted=True))
        return tree


def _defining(analysis: Analysis, own: Sequence[str]) -> list[Removal]:
    """Cut each column as early as nothing else needs it, or else only where it is last given."""
    whole = Removal(analysis)
    wanted = [each.name.lower() in own for each in whole.outputs]
    outputs = (each for each, goes in zip(whole.outputs, wanted, strict=True) if goes)
    last = best = Removal(analysis, [cut for each in outputs for cut in whole.last_cuts(each)])

    def deepened(cuts: Sequence[Cut]) -> Removal | None:
        earlier = [whole.earlier_cuts(each) for each in cuts]
        kept = [each for each in best.cuts if not (each.is_at_star and each in cuts)]
        known = {id(each.node) for each in kept}
        new = [each for found in earlier for each in found if id(each.node) not in known]
        trial = Removal(analysis, [*kept, *new])
        is_exact = all(earlier) and list(map(trial.goes, trial.outputs)) == wanted
        return trial if new and is_exact and not real_uses(trial) else None

    # The branches of a union that share a CTE can only lose its column together.
    while trial := next(
        filter(
            None, map(deepened, [*([e] for e in best.cuts), [e for e in best.cuts if e.is_at_star]])
        ),
        None,
    ):
        best = trial
    return [best] if best is last else [best, last]


def _assumed(analysis: Analysis, own: Sequence[str]) -> dict[str, list[str]]:
    """The one table of unknown columns from which a star must give some of a table's own."""
    outputs = Removal(analysis).outputs
    unknown = [each for each in outputs if each.is_unknown]
    if len(unknown) != 1 or not (table := table_behind(unknown[0])):
        return {}
    shown = {each.name.lower() for each in outputs}
    names = [each for each in own if each not in shown and unknown[0].may_hold(each)]
    return {table: names} if names else {}


def _is_list_of(select: exp.Select, spans: Sequence[Span]) -> bool:
    starts = list(map(start_of, select.expressions))
    return len(spans) == len(starts) and all(
        not at or start <= at < end for at, (start, end) in zip(starts, spans, strict=True)
    )


def _unresolved(analysis: Analysis) -> set[str]:
    return {each.identifier.name.lower() for each in analysis.references if not each.match.columns}


def _stray_commas(statement: Statement) -> int:
    """The parser passes over commas that most engines refuse."""
    kinds = [*(each.token_type for each in statement.tokens), TokenType.FROM]
    return sum(
        (one is TokenType.COMMA and two in _BESIDE_NO_COMMA)
        or (one is TokenType.SELECT and two is TokenType.COMMA)
        for one, two in pairwise(kinds)
    )
