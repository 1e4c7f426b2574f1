"""Finds uses of a changed column that the rendered SQL does not show."""

import re
from collections.abc import Iterator, Sequence

from tidegate.code.lookml.contexts import SqlContext
from tidegate.code.lookml.project import LookmlProject
from tidegate.code.lookml.syntax import LookmlNode
from tidegate.code.lookml.template import TABLE, UNKNOWN
from tidegate.code.problems import Problem
from tidegate.code.source_map import SourceMap
from tidegate.code.words import Words
from tidegate.core.findings import FindingKind
from tidegate.patching.model import PatchRequest, changed_columns

_PARAMETER = re.compile(r"parameter\s+(?:\w+\.)?(\w+)|(\w+)\._parameter_value")
_NAME = re.compile(r"""(\b(?:from|join)\s+)?([\w."`\[\]-]+)""", re.I)
_STAR = re.compile(r"(?:select|distinct|[,.])\s*\*", re.I)
_INERT = re.compile(r"'[^']*'|--[^\r\n]*|/\*.*?\*/", re.S)


class HiddenUses:
    """Checks Liquid tags, tables named at run time, and bare names in an explore."""

    def __init__(self, request: PatchRequest, project: LookmlProject) -> None:
        self._table = request.table
        self._project = project
        self._columns = changed_columns(request)
        self.new_names = Words(request.new_names)

    def in_liquid_tags(
        self, text: str, rendering: SourceMap, node: LookmlNode
    ) -> Iterator[Problem]:
        """Report tags that may write a column's name, in SQL that reads the changed table."""
        for piece in rendering.slices:
            if piece.is_literal:
                continue
            tag = text[piece.source_start : piece.source_end]
            placeholder, before = (
                rendering.text[piece.start : piece.end],
                rendering.text[: piece.start],
            )
            is_column = re.search(rf"{TABLE}\.\W?\w*$", before[-200:]) is not None
            if self._may_write_a_column(tag, placeholder, is_column, node):
                reason = (
                    f"{tag[:80]} may write the name of a changed column of {self._table} when the "
                    "query runs. Check its values by hand."
                )
                yield Problem.unknown(FindingKind.RUNTIME, piece.source_start, reason)

    def in_unknown_tables(self, rendering: SourceMap) -> Iterator[Problem]:
        """Report tables whose name is only known at run time, and may be the changed one."""
        sql = rendering.text
        if not self._columns.occur_in(sql) and not _STAR.search(sql):
            return
        for found in _NAME.finditer(sql):
            if UNKNOWN in found[2] and _is_a_table(found) and self._project.may_be_target(found[2]):
                reason = (
                    f"This table is only known when the query runs, and may be {self._table}. "
                    "Check its columns by hand."
                )
                offset = rendering.source_offset(found.start(2))
                yield Problem.unknown(FindingKind.TABLE, offset, reason)

    def in_bare_names(
        self, rendering: SourceMap, contexts: Sequence[SqlContext]
    ) -> Iterator[Problem]:
        """Report bare names in another table's view or join that may mean the changed table."""
        sql = _INERT.sub(lambda inert: " " * len(inert[0]), rendering.text)
        beside = [
            context
            for context in contexts
            if context.own == "other"
            and context.role not in ("statement", "table")
            and any("target" in each for aliases in context.explores for each in aliases.values())
        ]
        if not beside or re.search(r"\bselect\b", sql, re.I):
            return
        # A field's bare name is its own view's, but an explore's may belong to any of its views.
        in_explore = any(context.own_alias for context in beside)
        for found in (*self.new_names.find(sql), *(self._columns.find(sql) if in_explore else ())):
            before, after = sql[: found.start()].rstrip('"`[ '), sql[found.end() :].lstrip('"`] ')
            if not before.endswith(".") and not after.startswith(("(", ".")):
                reason = (
                    f"{found[0]} has no qualifier, and {self._table} is in the same explore with "
                    "that name before or after the change. Qualify it."
                )
                offset = rendering.source_offset(found.start())
                yield Problem.breaks(FindingKind.CLASH, offset, reason)

    def _may_write_a_column(
        self, tag: str, placeholder: str, is_column: bool, node: LookmlNode
    ) -> bool:
        if re.match(r"\W*(assign|for)\b", tag):
            return any(map(self._columns.occur_in, re.findall(r"""["'][^"']*["']""", tag)))
        if UNKNOWN not in placeholder or tag.startswith("$"):
            return False
        if tag.startswith("@"):
            values = self._project.constants_in(tag, node) or [UNKNOWN]
        elif parameter := _PARAMETER.search(tag):
            values = self._project.parameter_values(parameter[1] or parameter[2])
        else:
            values = [UNKNOWN]
        # A default value is a filter expression, where ^_ is an underscore.
        spelled = (value.replace("^_", "_") for value in values)
        return (is_column and UNKNOWN in values) or any(map(self._columns.occur_in, spelled))


def _is_a_table(name: re.Match[str]) -> bool:
    if not name[1]:  # after a comma, only a name that is partly known can be told from a value
        return "." in name[2] and UNKNOWN not in name[2].rpartition(".")[2]
    lead_in = name.string[max(0, name.start() - 80) : name.start()]
    return not re.search(r"\bextract\s*\([^()]*$", lead_in, re.I)
