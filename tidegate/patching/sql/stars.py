"""Proposes the edits after which a star, or a read of the table, gives the old columns."""

from collections.abc import Sequence

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from tidegate.code.edits import Splice, line_end
from tidegate.code.sql.analysis import span_of, start_of
from tidegate.code.sql.expressions import present
from tidegate.code.sql.relations import Column, Source, placed
from tidegate.code.sql.script import Statement
from tidegate.patching.sql.changed_table import ColumnChange, change_of, current_name
from tidegate.patching.sql.filled import keeps_its_value
from tidegate.patching.sql.resolving import PatchAnalysis
from tidegate.patching.sql.spelling import Speller

_MODIFIERS = ("exclude", "except", "replace")
_LONGEST_LINE = 100


class StarEditor:
    """Proposes edits to the stars of one statement, and to its reads of the table."""

    def __init__(self, statement: Statement, analysis: PatchAnalysis, speller: Speller) -> None:
        self._statement = statement
        self._analysis = analysis
        self._rules = statement.rules
        self._speller = speller

    def restore(self, node: exp.Expr, columns: Sequence[Column]) -> Splice | None:
        """The edit after which this star gives the old names and types, if there is one."""
        star = node if isinstance(node, exp.Star) else node.this
        span = span_of(star)
        if span is None or any(column.merged_by for column in columns):
            return None
        for column in columns:
            value = column.label.fill_tree if column.label and column.star is None else None
            if value and not keeps_its_value(self._analysis, column, value):
                return None
        groups: dict[Source | None, list[Column]] = {}
        for column in columns:
            groups.setdefault(column.source, []).append(column)
        owner = "" if node is star else f"{self._speller.written(node.args['table'])}."
        if len(groups) == 1 and (modifier := self._modifier(columns, owner, star)):
            end = self._end_of_modifiers(span[1])
            return Splice(end, end, modifier)
        is_retired = any(each.retired for each in self._pending(columns))
        if present(star) and not is_retired:
            return None
        is_alone = len(groups) == 1 and node is star
        lists = []
        for source, group in groups.items():
            qualifier = "" if is_alone else self._speller.qualifier(source)
            if not (is_alone or qualifier) or not (
                listed := self._select_list(group, qualifier, node)
            ):
                return None
            lists.append(listed)
        return Splice(start_of(node), self._end_of_modifiers(span[1]), ", ".join(lists))

    def wrap(self, table: exp.Table, note: str) -> list[Splice]:
        """Put a subquery with the old columns in the table's place."""
        columns = self._analysis.catalog.target_columns()
        select_list = self._select_list(columns, "", table) or self._appended(columns)
        return self._speller.wrapped(table, select_list + note)

    def _pending(self, columns: Sequence[Column]) -> list[ColumnChange]:
        changes = (change_of(column) for column in columns if column.star is None)
        pending = (each for each in changes if each and each not in self._analysis.catalog.applied)
        return [each for each in pending if each.renamed or self._speller.computes(each)]

    def _hidden(self, columns: Sequence[Column]) -> list[str]:
        """The names of the successors that the star did not give before."""
        changes = (change_of(each) for each in columns if each.star is None and each.gone)
        return [self._speller.new_name(each) for each in changes if each and each.succeeds]

    def _select_list(self, columns: Sequence[Column], qualifier: str, at: exp.Expr) -> str | None:
        if not (self._pending(columns) or self._hidden(columns)):
            return f"{qualifier}*"
        if modifier := self._modifier(columns, qualifier):
            return f"{qualifier}*{modifier}"
        if any(column.is_unknown or not column.spelling for column in columns):
            return self._leading(columns, qualifier, at)
        return ", ".join(self._listed(columns, qualifier))

    def _listed(self, columns: Sequence[Column], qualifier: str) -> list[str]:
        pending = self._pending(columns)
        return [
            self._speller.restored(column.label, qualifier)
            if column.label in pending
            else qualifier + self._rules.write(current_name(column))
            for column in columns
            if not (
                column.gone
                or (column.label and column.label.dropped and column.label not in pending)
            )
        ]

    def _leading(self, columns: Sequence[Column], qualifier: str, at: exp.Expr) -> str | None:
        """`id, total AS amount, * EXCEPT (id, total)`, which needs only the first columns."""
        pending, known = self._pending(columns), placed(columns)
        places = [place for place, column in enumerate(known) if column.label in pending]
        if len(places) < max(len(pending), 1) or not (word := self._rules.star_exclusion):
            return None
        first = known[: places[-1] + 1]
        names = [
            self._speller.new_name(column.label)
            if column.label in pending
            else self._rules.write(current_name(column))
            for column in first
            if not (column.label and (column.label.retired or column.label.fill))
        ] + self._hidden(columns)
        rest = f"{qualifier}* {self._speller.keyword(word)} ({self._joined(names, at, '  ')})"
        rest = rest if names else f"{qualifier}*"
        return self._joined([*self._listed(first, qualifier), rest], at)

    def _joined(self, items: list[str], at: exp.Expr, indent: str = "") -> str:
        """A list on one line or, if that is long, with each item on a line below that of `at`."""
        if len(", ".join(items)) <= _LONGEST_LINE:
            return ", ".join(items)
        script, start = self._statement.script, start_of(at)
        line = script[script.rfind("\n", 0, start) + 1 : start]
        new_line = line_end(script) + line.removesuffix(line.lstrip())
        listed = f",{new_line}{indent}".join(items)
        return f"{new_line}{indent}{listed}{new_line}" if indent else listed

    def _modifier(
        self, columns: Sequence[Column], qualifier: str, star: exp.Expr | None = None
    ) -> str | None:
        speller, pending = self._speller, self._pending(columns)
        renames = [change for change in pending if change.renamed]
        casts = [change for change in pending if speller.computes(change)]
        hidden, exclusion = self._hidden(columns), self._rules.star_exclusion
        # Engines refuse a second list of one kind, and one column in two lists.
        replaced = {item.alias.lower() for item in (star and star.args.get("replace")) or ()}
        if (
            (renames and not self._rules.has_star_rename)
            or (hidden and (not exclusion or (star is not None and present(star))))
            or any(change.retired or change.fill for change in pending)
            or (casts and (replaced or not self._rules.has_star_replace))
            or (star is not None and star.args.get("rename"))
            or any(change in casts or change.old_name.lower() in replaced for change in renames)
        ):
            return None
        # REPLACE takes expressions, which see every source. RENAME takes the star's own names.
        lists = {
            exclusion or "": hidden,
            "replace": [speller.restored(change, qualifier) for change in casts],
            "rename": [speller.restored(change) for change in renames],
        }
        return "".join(
            f" {speller.keyword(word)} ({', '.join(items)})"
            for word, items in lists.items()
            if items
        )

    def _appended(self, columns: Sequence[Column]) -> str:
        """A star with the old columns after it. Their places are lost, which only a star shows."""
        pending = self._pending(columns)
        star = "*"
        if word := self._rules.star_exclusion:
            kept = (
                self._speller.new_name(each) for each in pending if not (each.retired or each.fill)
            )
            names = ", ".join([*kept, *self._hidden(columns)])
            star = f"* {self._speller.keyword(word)} ({names})" if names else star
        return ", ".join([star, *map(self._speller.restored, pending)])

    def _end_of_modifiers(self, end: int) -> int:
        depth, wants_operand = 0, False
        for token in self._statement.tokens:
            if token.start < end:
                continue
            if depth or wants_operand:
                depth += token.token_type is TokenType.L_PAREN
                depth -= token.token_type is TokenType.R_PAREN
                end, wants_operand = token.end + 1, False
            elif token.text.lower() in _MODIFIERS:
                wants_operand = True
            else:
                break
        return end
