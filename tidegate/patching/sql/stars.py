"""Edits that give a star, or the table itself, its old columns back."""

from collections.abc import Sequence

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from tidegate.code.edits import Splice
from tidegate.code.sql.analysis import span_of, start_of
from tidegate.code.sql.expressions import present
from tidegate.code.sql.relations import Column, Source
from tidegate.code.sql.script import Statement
from tidegate.patching.sql.analysis import PatchAnalysis, change_of
from tidegate.patching.sql.changed_table import ColumnChange
from tidegate.patching.sql.spelling import Speller

_MODIFIERS = ("exclude", "except", "replace")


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
        groups: dict[Source | None, list[Column]] = {}
        for column in columns:
            groups.setdefault(column.source, []).append(column)
        owner = "" if node is star else f"{self._speller.written(node.args['table'])}."
        if len(groups) == 1 and (modifier := self._modifier(columns, owner, star)):
            end = self._end_of_modifiers(span[1])
            return Splice(end, end, modifier)
        if present(star):
            return None
        lists = []
        for source, group in groups.items():
            is_alone = len(groups) == 1 and node is star
            if not is_alone and (source is None or source.alias is None):
                return None
            qualifier = (
                f"{self._speller.written(source.alias)}."
                if source and source.alias and not is_alone
                else ""
            )
            lists.append(self._select_list(group, qualifier))
        return (
            Splice(start_of(node), span[1], ", ".join(filter(None, lists))) if all(lists) else None
        )

    def wrap(self, table: exp.Table, note: str) -> list[Splice]:
        """Put a subquery with the old columns in the table's place, by insertions alone."""
        spans = [span for part in table.parts if (span := span_of(part))]
        if not spans or not isinstance(table.this, exp.Identifier):
            return []
        columns = self._analysis.catalog.target_columns()
        select_list = self._select_list(columns, "") or self._appended(columns)
        keyword = self._speller.keyword
        alias = "" if table.alias else f" {keyword('as')} {self._speller.written(table.this)}"
        start, end = min(spans)[0], max(spans)[1]
        return [
            Splice(start, start, f"({keyword('select')} {select_list}{note} {keyword('from')} "),
            Splice(end, end, f"){alias}"),
        ]

    def _pending(self, columns: Sequence[Column]) -> list[ColumnChange]:
        return [
            change
            for column in columns
            if column.star is None and (change := change_of(column)) and self._is_pending(change)
        ]

    def _is_pending(self, change: ColumnChange) -> bool:
        is_restorable = change.renamed or self._speller.can_cast_back(change)
        return is_restorable and change not in self._analysis.catalog.applied

    def _select_list(self, columns: Sequence[Column], qualifier: str) -> str | None:
        pending = self._pending(columns)
        if not pending:
            return f"{qualifier}*"
        if modifier := self._modifier(columns, qualifier):
            return f"{qualifier}*{modifier}"
        if any(column.is_unknown or not column.spelling for column in columns):
            return None
        return ", ".join(
            self._speller.restored(column.label, qualifier)
            if column.label in pending and column.label
            else qualifier + self._current_name(column)
            for column in columns
            if not (column.gone or (column.label and column.label.dropped))
        )

    def _current_name(self, column: Column) -> str:
        is_renamed = column.label and column.former
        return self._rules.write(
            column.label.new_name if column.label and is_renamed else column.spelling
        )

    def _modifier(
        self, columns: Sequence[Column], qualifier: str, star: exp.Expr | None = None
    ) -> str | None:
        speller, pending = self._speller, self._pending(columns)
        renames = [change for change in pending if change.renamed]
        casts = [change for change in pending if speller.can_cast_back(change)]
        # Engines refuse a second list of one kind, and one column in two lists.
        replaced = {item.alias.lower() for item in (star and star.args.get("replace")) or ()}
        if (
            (renames and not self._rules.has_star_rename)
            or (casts and (replaced or not self._rules.has_star_replace))
            or (star is not None and star.args.get("rename"))
            or any(change in casts or change.old_name.lower() in replaced for change in renames)
        ):
            return None
        # REPLACE takes expressions, which see every source. RENAME takes the star's own names.
        lists = {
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
            names = ", ".join(map(self._speller.new_name, pending))
            star = f"* {self._speller.keyword(word)} ({names})"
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
