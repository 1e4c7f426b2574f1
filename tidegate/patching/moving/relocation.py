"""Tells whether a name in code is the moved table's, and respells it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tidegate.code.dbt.identity import FoundTable
from tidegate.code.dbt.names import Match
from tidegate.code.edits import Splice
from tidegate.code.problems import Problem
from tidegate.code.sql.dialects import Rules
from tidegate.code.table_mentions import Schema, TableMention, TableMentions
from tidegate.code.words import cased_like
from tidegate.core.changes import Move
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName

_PART = re.compile(r'(?<=")[^".][^"]*(?=")|(?<=\[)[^\]]+(?=\])|[^\s."`\[\]]+')
_SCHEMA_BEFORE = re.compile(r"""(?<![\w$%&@:{])(\w+)[\\"`\]]*\.[\\"`\[]*\Z""")
_LOOK_BACK = 160
_QUOTES = {'"': '"', "[": "]", "`": "`"}
_KNOWN = re.compile(r"(?!.*(?:tidegate|looker_unknown))[\w$ .-]*", re.I)
"""A qualifier that is neither a client's placeholder nor one of ours."""


class Relocation:
    """One table's way from its old name to its new one."""

    def __init__(self, table: FoundTable, move: Move, other_names: Sequence[str] = ()) -> None:
        self.old, self.new = table.name, move.destination(str(table.name))
        self.lookups = table.lookups
        self._names = {table.name: "", **table.other_names}
        self._names |= {TableName.parse(each): "" for each in other_names}
        before = ("", "", *self.old.folded())
        places = enumerate(reversed(self.new), 1)
        self.changed = {at: part for at, part in places if part.lower() != before[-at]}
        """The parts that differ, by their place from the end: 1 is the table, 2 its schema."""
        self.mentions = TableMentions(str(self.old), self._names)

    def doubt_about(self, path: Sequence[str]) -> str | None:
        """Empty if the name has to change, a reason if it may have to, and otherwise None."""
        known = [part if _KNOWN.fullmatch(part) else "" for part in path[:-1]]
        doubts = (
            why for name, why in self._names.items() if name.is_written_as([*known, path[-1]])
        )
        doubt = min(doubts, key=len, default=None)
        if doubt is None or self.moved(path).folded() == TableName(path).folded():
            return None
        if len(self.old) == 1 and any(known[-1:]):
            return self._doubt_about_schema(known[-1].lower())
        is_open = len(path) > 1 and path[-2] and not known[-1]
        return "Its schema is only known at run time." if is_open and self.old[1:] else doubt

    def _doubt_about_schema(self, schema: str) -> str | None:
        """A model that was given by its bare name is still in only one schema."""
        fits = [each.names.fit(node, schema) for each in self.lookups for node in each.builders]
        if not fits or max(fits) >= Match.OPEN:
            return ""
        return f"The model may be built in {schema}." if max(fits) else None

    def among(self, text: str, mentions: Iterable[TableMention]) -> Iterator[TableMention]:
        """Those mentions that may have to change. A model's own schema counts as the same."""
        builders = ((each.names, node) for each in self.lookups for node in each.builders)
        schemas = {schema for names, node in builders for schema in names.spelt_schemas(node)}
        for each in mentions:
            found = _SCHEMA_BEFORE.search(text[max(each.start - _LOOK_BACK, 0) : each.start])
            path = [*(found.groups() if found else ()), self.old.table]
            if each.schema is Schema.OTHER or each.is_part:
                continue
            if 3 in self.changed or self.doubt_about(path) is not None:
                yield replace(each, schema=Schema.SAME) if path[0].lower() in schemas else each

    def tied_in(self, sql: str) -> list[TableMention]:
        """Where SQL that is not parsed queries the table, or names it with its schema."""
        found = self.among(sql, self.mentions.find(sql))
        return [each for each in found if each.is_queried or each.schema is Schema.SAME]

    def moved(self, path: Sequence[str], depth: int = 0) -> TableName:
        """The new name, as far qualified as `path`, as `depth`, and as the move demands."""
        size = max(len(path), min(depth, len(self.new)), *self.changed, 0)
        parts = [*self.new[-size : -len(path)], *path] if size > len(path) else list(path)
        for at, part in self.changed.items():
            parts[-at] = part
        return TableName(parts)

    def respelt(
        self, text: str, start: int, end: int, rules: Rules, depth: int = 0
    ) -> list[Splice]:
        """The edits of the name in this span, each of one part. Empty if it has an odd form."""
        parts = list(_PART.finditer(text, start, end))
        if not parts or ".." in text[start:end] or parts[-1][0].lower() not in self.mentions.names:
            return []
        path = self.moved([each[0] for each in parts], depth)
        opener = text[start] if text[start] in _QUOTES else ""

        def spelt(name: str, quoted: bool) -> str:
            name = cased_like(name, parts[-1][0], self.old.table)
            return rules.quote(name, "") if not quoted and rules.needs_quotes(name) else name

        splices = []
        if added := [spelt(each, bool(opener)) for each in path[: -len(parts)]]:
            # Inside backticks, the whole dotted name is one quoted text in BigQuery alone.
            is_whole = not opener or (opener == "`" and rules.family == "bigquery")
            joint = "." if is_whole else f"{_QUOTES[opener]}.{opener}"
            splices.append(Splice(parts[0].start(), parts[0].start(), joint.join([*added, ""])))
        for part, name in zip(parts, path[-len(parts) :], strict=True):
            if name != part[0]:
                is_quoted = text[part.start() - 1 : part.start()] in _QUOTES or opener == "`"
                splices.append(Splice(*part.span(), spelt(name, is_quoted)))
        return splices

    def by_hand(self, offset: int, cause: str) -> Problem:
        """The problem of a place that names the table, and cannot be edited."""
        reason = f"This names {self.old}, which becomes {self.new}. {cause} Edit it by hand."
        return Problem.breaks(FindingKind.TABLE, offset, reason)

    def in_doubt(self, offset: int, cause: str) -> Problem:
        """The problem of a place that may name the table."""
        reason = f"{cause} If this is {self.old}, change it to {self.new}."
        return Problem.unknown(FindingKind.TABLE, offset, reason)
