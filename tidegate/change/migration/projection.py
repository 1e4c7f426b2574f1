"""Adds columns to the query that builds the table, or takes them out, keeping its rows."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from tidegate.change.migration.moves import Move, folded
from tidegate.change.migration.select_list import (
    SelectList,
    config_calls,
    indent_at,
    masked,
    select_list,
)
from tidegate.code.edits import Splice, apply_splices, line_end
from tidegate.code.sql.dialects import Rules
from tidegate.patching.file_patches import NeedsPerson

METHOD = "The edited query was resolved, and gives the columns that this phase calls for."
# Written twice, these would give two different values.
_VOLATILE = re.compile(
    r"rand\w*\s*\(|uuid|newid|nextval|seq\d|clock_|\bover\b|any_value|agg\b", re.I
)
_MAKES_ROWS = re.compile(
    r"unnest|explode|generate_series|_elements|_each|_to_table|array_?join", re.I
)


@dataclass(frozen=True)
class Projection:
    """The query, or the template of a query, that builds the table."""

    text: str
    rules: Rules
    outputs: Callable[[str], Sequence[str] | None]
    """The names that a version of the text gives, where the code shows them all."""
    assumed: Sequence[str]
    """The names that it is taken to give otherwise."""

    @property
    def columns(self) -> list[str]:
        """The names that it gives now."""
        if known := self.outputs(self.text):
            return list(known)
        return list(self.assumed)

    def expanded(self, moves: Sequence[Move]) -> str:
        """The text with each new column beside the old ones. Raises NeedsPerson."""
        columns = self.columns
        copies = [self._aliased(move.copy(self.rules), move.new) for move in moves]
        items = [*map(self.rules.write, columns), *copies]
        wanted = [*columns, *(move.new for move in moves)]
        return self._first_giving(wanted, self._with_copies(moves), *self._listing(items))

    def contracted(self, moves: Sequence[Move]) -> str:
        """The text without the old columns. Raises NeedsPerson."""
        gone = {move.old.lower() for move in moves}
        wanted = [name for name in self.columns if name.lower() not in gone]
        if not wanted:
            raise NeedsPerson("No column would be left. Retire the table instead.")
        listing = self._listing([self.rules.write(name) for name in wanted])
        return self._first_giving(wanted, self._without(moves), *listing)

    def _first_giving(self, wanted: Sequence[str], *texts: str | None) -> str:
        for text in filter(None, texts):
            if sorted(folded(self.outputs(text))) == sorted(folded(wanted)):
                return text
        raise NeedsPerson("No edit of this query could be shown to give the right columns.")

    def _aliased(self, value: str, name: str) -> str:
        written = self.rules.write(name)
        return value if value == written else f"{value} {self._keyword('as')} {written}"

    def _keyword(self, word: str) -> str:
        return word.upper() if "SELECT" in self.text and "select" not in self.text else word

    def _with_copies(self, moves: Sequence[Move]) -> str | None:
        found = select_list(self.text, self.rules)
        additions = []
        for move in moves:
            item = found and found.named(move.old)
            if not found or not item:
                return None
            value = found.source(item.value)
            is_itself = item.value.name == move.new.lower() and not move.new_type
            if _VOLATILE.search(value) or _MAKES_ROWS.search(value):
                return None
            # Where the query already uses the new name, an alias could capture that use.
            if move.new.lower() in found.words and not is_itself:
                return None
            additions.append(self._aliased(move.value(value), move.new))
        return apply_splices(self.text, found.appended(additions)) if found else None

    def _without(self, moves: Sequence[Move]) -> str | None:
        text = self.text
        for move in moves:
            found = select_list(text, self.rules)
            splices = _removal(found, move) if found else None
            if splices is None:
                return None
            text = apply_splices(text, splices)
        return text

    def _listing(self, items: Sequence[str]) -> Iterator[str]:
        """The items in place of a last `select *`, or else selected from the whole query."""
        text, ending = self.text, line_end(self.text)
        found = select_list(text, self.rules)
        if found and len(found.items) == 1 and found.items[0].is_star and len(found.clauses) == 2:
            start = len(text[: found.items[0].start].rstrip())
            indent = ending + indent_at(text, start)
            lines = ",".join(f"{indent}    {item}" for item in items)
            if not found.is_distinct and "--" not in text[:start].rpartition("\n")[2]:
                yield text[:start] + lines + indent + text[found.clauses[0].start :]
        calls = config_calls(text)
        start = calls[0].end() if calls and not text[: calls[0].start()].strip() else 0
        body = text[start:].strip()
        start = text.index(body, start)
        select, source, alias = map(self._keyword, ("select", "from", "as"))
        lines = ",".join(f"{ending}    {item}" for item in items)
        query = f"{select}{lines}{ending}{source} ({ending}{body}{ending}) {alias} built"
        yield text[:start] + query + text[start + len(body) :]


def _shapes_rows(found: SelectList, value: str) -> bool:
    """Whether an item decides the rows, as an unnest or an aggregate with no GROUP BY may."""
    try:
        is_aggregate = sqlglot.parse_one(masked(value)).find(exp.AggFunc) is not None
    except SqlglotError:
        return True
    is_grouped = bool({"group by", "over"} & set(found.words))
    return bool(_MAKES_ROWS.search(value)) or (is_aggregate and not is_grouped)


def _removal(found: SelectList, move: Move) -> list[Splice] | None:
    """Remove an old column's item. None where the rows or the rest of the query may need it."""
    old, new = found.named(move.old), found.named(move.new) if move.new else None
    if not old or len(found.items) == 1 or (move.new and not new):
        return None
    values = [item.value for item in (old, new) if item]
    own_uses = 1 + sum(t.text.lower() == old.name for value in values for t in value.tokens)
    is_alias = old.is_aliased and old.value.name != old.name
    if is_alias and found.words.count(old.name) > own_uses:
        return None
    is_copy = new is not None and found.source(new.value) == found.source(old.value)
    if (found.is_distinct or found.counts_on_positions) and not is_copy:
        return None
    if not new:
        return None if _shapes_rows(found, found.source(old.value)) else found.removed(old)
    # The successor takes the old column's place, so that positions keep their meaning.
    return [Splice(old.start, old.end, found.source(new)), *found.removed(new)]
