"""Finds the uses of changed columns in text that tidegate does not edit."""

import re
from collections.abc import Iterator
from functools import cached_property

from tidegate.code.embedded.masking import is_statement
from tidegate.code.embedded.text import HOLE, Char, has_hole, text_of
from tidegate.code.problems import Problem
from tidegate.core.changes import Rename, Supersede
from tidegate.core.findings import Certainty, FindingKind
from tidegate.patching.embedded import EmbeddedSqlAnalyzer
from tidegate.patching.model import PatchRequest, changed_columns

_GENERATED = re.compile(r"@generated\b|generated\b.{0,120}\bdo not (edit|modify)", re.I | re.S)
_HEAD = 500
_UNIT = re.compile(
    r"(?P<hole>\{\{.*?\}\}|\{%.*?%\}|[$#]\{[^{}]*\}|\$\([^()]*\)|\$[A-Za-z_]\w*)|\\(?P<escape>.)|.",
    re.S,
)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def is_generated(text: str) -> bool:
    """Whether a file's first lines say that a tool writes it."""
    return _GENERATED.search(text, 0, _HEAD) is not None


class SpeltUses:
    """Judges whole queries with the SQL patcher, and any other text by its spelling."""

    def __init__(self, request: PatchRequest) -> None:
        self.columns = changed_columns(request)
        self._request = request
        self._recased = {each.new_name for each in request.renames if each.only_changes_case}

    def in_query(self, written: str, start: int) -> list[Problem] | None:
        """The problems of a query that a file writes at `start`; None if only spelling can tell."""
        chars = tuple(_unescaped(written, start))
        if not is_statement(text_of(chars)):
            return None
        analysis = self._analyzer.analyze(chars)
        is_undecided = any(each.certainty is Certainty.UNKNOWN for each in analysis.problems)
        if is_undecided or (has_hole(text_of(chars)) and not analysis.reads_table):
            return None
        if analysis.broken_at is None:
            return list(analysis.problems)
        reason = (
            f"This query needs an edit for {self._request.table}, and tidegate does not edit SQL "
            f"in this kind of file. {self._remedy}"
        ).strip()
        uses = [start + found.start() for found in self.spellings(written)]
        if not uses:
            return [Problem.breaks(FindingKind.STAR, analysis.broken_at, reason)]
        return [Problem.breaks(FindingKind.COLUMN, at, reason) for at in uses]

    def spellings(self, text: str) -> Iterator[re.Match[str]]:
        """Where the text spells a changed column, other than to give it its old name back."""
        # A pattern is slow to compile, and a wide table may have thousands of renames.
        lowered = text.lower()
        renames = (each for each in self._request.renames if each.new_name.lower() in lowered)
        repaired = [range(*found.span()) for e in renames for found in _repair(e).finditer(text)]
        for each in self._request.supersessions:
            if not each.is_dropped and each.new_name.lower() in lowered:
                lines = re.finditer(rf"(?im)^.*(?<!\w){re.escape(each.new_name)}(?!\w).*", text)
                repaired += [range(*line.span()) for line in lines]  # it reads the two together
        for found in self.columns.find(text):
            if found[0] not in self._recased and not any(found.start() in s for s in repaired):
                yield found

    def problem(self, offset: int, column: str) -> Problem:
        """The problem of a column that is spelt where the file means the table."""
        changes = [
            str(each)
            for each in self._request.changes
            if each.column.rpartition(".")[2].lower() == column.lower()
        ]
        reason = (
            f"This names {column} of {self._request.table}, in a file that tidegate does not edit. "
            f"Update it by hand for the change: {', '.join(changes) or column}."
        )
        return Problem.unknown(FindingKind.COLUMN, offset, reason)

    @cached_property
    def _analyzer(self) -> EmbeddedSqlAnalyzer:
        return EmbeddedSqlAnalyzer(self._request)

    @property
    def _remedy(self) -> str:
        renames = self._request.renames
        match self._request.changes:
            case [Supersede(column=old, new_name=new, is_dropped=is_dropped)]:
                value = new if is_dropped else f"coalesce({new}, {old})"
                return f"Read {value}, and select it as {old}."
        if len(self._request.changes) != 1 or not renames:
            return "Edit it by hand."
        return f"Read {renames[0].new_name}, and select it as {renames[0].column}."


def _unescaped(written: str, start: int) -> Iterator[Char]:
    """The text that a string gives in most languages, with a hole for what is filled in."""
    for unit in _UNIT.finditer(written):
        escaped = unit["escape"]
        value = HOLE if unit["hole"] else _ESCAPES.get(escaped, escaped) if escaped else unit[0]
        yield Char(value, start + unit.start(), start + unit.end(), "")


def _repair(rename: Rename) -> re.Pattern[str]:
    """The usual ways to rename back: `new AS old`, `old = new`, and `rename("new", "old")`."""
    old, new = (rf"(?<!\w){re.escape(name)}(?!\w)" for name in (rename.column, rename.new_name))
    quote = r"""[\\"'`\[\] \t]{0,9}"""
    return re.compile(
        rf"""{new}{quote}(\bas\b|=>|:){quote}{old}|{old}{quote}(=|:){quote}{new}"""
        rf"""|(renamed?\w*|as|alias)\({quote}{new}{quote},{quote}{old}"""
        rf"""|{new}{quote}\)\.(as|alias)\({quote}{old}"""
        # An ORM's field keeps its name, and is mapped to the column beside it or on the line above.
        rf"""|{old}.*["'`:]{new}["'`;]|[@\[]\w*column\(.*["']{new}["'].*\n.*{old}""",
        re.I,
    )
