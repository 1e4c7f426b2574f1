"""Writes names and keywords the way that the statement around them does."""

from sqlglot import exp
from sqlglot.tokenizer_core import TokenType

from tidegate.code.edits import Splice
from tidegate.code.sql.analysis import Analysis, span_of
from tidegate.code.sql.casts import casts_back_exactly
from tidegate.code.sql.dialects import read_type
from tidegate.code.sql.relations import Source
from tidegate.code.sql.script import Statement
from tidegate.patching.sql.changed_table import ColumnChange, changes_of
from tidegate.patching.sql.superseded import fit_of

_TELLING = (TokenType.SELECT, TokenType.FROM, TokenType.UPDATE, TokenType.INSERT, TokenType.MERGE)


class Speller:
    """Spells new code in the case and with the quotes that one statement uses."""

    def __init__(self, statement: Statement, analysis: Analysis | None = None) -> None:
        self._rules = statement.rules
        self._text = statement.script
        tokens = (token for token in statement.tokens if token.token_type in _TELLING)
        first = next(tokens, statement.tokens[0])
        self._shouts = self._text[first.start : first.end + 1].isupper()
        self._seen = {
            change: reference.identifier
            for reference in reversed(analysis.references if analysis else ())
            for change in changes_of(reference)
            if reference.identifier.name.lower() == change.old_name.lower()
        }

    def keyword(self, word: str) -> str:
        return word.upper() if self._shouts else word

    def written(self, identifier: exp.Expr) -> str:
        """A name exactly as the statement has it."""
        span = span_of(identifier)
        source = self._text[span[0] : span[1]] if span else ""
        # The parts of BigQuery's `project.dataset.table` share one span.
        if source and source.count(".") == identifier.name.count("."):
            return source
        return self._rules.write(identifier.name)

    def aliased(self, expression: str, name: str) -> str:
        """`expression AS name`, unless the two are the same."""
        return expression if expression == name else f"{expression} {self.keyword('as')} {name}"

    def qualifier(self, source: Source | None) -> str:
        """What goes before a column of this source, as in `o.`; empty if it has no name."""
        return f"{self.written(source.alias)}." if source and source.alias else ""

    def wrapped(self, table: exp.Table, select_list: str) -> list[Splice]:
        """Put a subquery of the table in its place, by insertions alone."""
        spans = [span for part in table.parts if (span := span_of(part))]
        if not spans or not isinstance(table.this, exp.Identifier):
            return []
        alias = "" if table.alias else f" {self.keyword('as')} {self.written(table.this)}"
        opening = f"({self.keyword('select')} {select_list} {self.keyword('from')} "
        start, end = min(spans)[0], max(spans)[1]
        return [Splice(start, start, opening), Splice(end, end, f"){alias}")]

    def old_name(self, change: ColumnChange, like: exp.Expr | None = None) -> str:
        """The column's old name, spelled as in `like` or in its first use."""
        like = like or self._seen.get(change)
        # DuckDB names an output as the table spells the column, not as the query does.
        if like is None or (self._rules.family == "duckdb" and like.name != change.old_name):
            return self._rules.write(change.old_name)
        return self.written(like)

    def new_name(self, change: ColumnChange, like: exp.Expr | None = None) -> str:
        """The column's new name, in the case and quotes of `like` or of its first use."""
        like = like or self._seen.get(change)
        name, rules = change.new_name, self._rules
        if like is None or change.recased:
            return rules.write(name)
        if not change.renamed:
            return self.written(like)
        if like.name != change.old_name and name in (name.lower(), name.upper()):
            name = name.upper() if like.name.isupper() else name
            name = name.lower() if like.name.islower() else name
        if like.args.get("quoted"):
            opener = self.written(like)[0]
            return rules.quote(name, opener if opener in '"`[' else "")
        # An old name that worked without quotes shows that the request's case means nothing.
        if rules.keeps_case(change.old_name) or not rules.keeps_case(change.new_name):
            return rules.write(name) if rules.needs_quotes(name) else name
        return rules.write(change.new_name)

    def can_cast_back(self, change: ColumnChange) -> bool:
        """Whether a cast to the old type gives exactly the old values."""
        old, new = (read_type(kind, self._rules) for kind in (change.old_type, change.new_type))
        # MySQL casts only to a few types of its own.
        return change.retyped and self._rules.family != "mysql" and casts_back_exactly(old, new)

    def cast_around(self, change: ColumnChange) -> tuple[str, str]:
        """What goes before and after a use of the column to give it its old type."""
        if not self.can_cast_back(change):
            return "", ""
        kind = self.keyword((change.old_type or "").lower())
        return f"{self.keyword('cast')}(", f" {self.keyword('as')} {kind})"

    def computes(self, change: ColumnChange) -> bool:
        """Whether there is an expression that gives the column's old values."""
        if change.successor:
            return fit_of(change.old_type, change.new_type, self._rules) is not None
        return bool(change.fill) or self.can_cast_back(change)

    def value(self, change: ColumnChange, qualifier: str = "", like: exp.Expr | None = None) -> str:
        """What takes the place of a use of the column: its new name, or an expression."""
        if change.fill:
            return change.fill
        own = qualifier + self.new_name(change, like)
        if not (change.successor and self.computes(change)):
            before, after = self.cast_around(change)
            return before + own + after
        as_renamed = ColumnChange(change.old_name, change.successor.new_name)
        new = first = qualifier + self.new_name(as_renamed, like or self._seen.get(change))
        if kind := fit_of(change.old_type, change.new_type, self._rules):
            first = f"{self.keyword('cast')}({new} {self.keyword(f'as {kind.lower()}')})"
        elif change.retired:
            return new
        return f"{self.keyword('coalesce')}({first}, {new if change.retired else own})"

    def restored(self, change: ColumnChange, qualifier: str = "") -> str:
        """The projection that gives the column as it was."""
        return self.aliased(self.value(change, qualifier), self.old_name(change))
