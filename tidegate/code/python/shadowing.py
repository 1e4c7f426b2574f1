"""Finds queries in which a table's name means a frame of that name instead."""

import re

import libcst as cst

from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.values import Call, constant

_REGISTERS_A_VIEW = re.compile(r"register(TempTable)?|create\w*Temp(orary)?View|create_view")
_SCANS_VARIABLES = re.compile(r"duckdb\.(sql|query)|pl\.sql|.*sqldf")
_OPENS_A_DATABASE = re.compile(r"\battach\b|set_default_connection|connection=", re.I)


class TableShadowing:
    """Tells where a variable or a registered view hides the table."""

    def __init__(self, module: Interpreter, table: str) -> None:
        self._module = module
        self._syntax = module.syntax
        self._table = table
        self._unqualified = re.compile(rf"\b(from|join)\s+{re.escape(table)}\b(?!\.)", re.I)

    def hides_table_from(self, call: Call) -> bool:
        """Whether the call's query can only mean the variable."""
        qualified = re.compile(rf"\.\W?{re.escape(self._table)}\b", re.I)
        return (
            self._scans_variable(call)
            and not _OPENS_A_DATABASE.search(self._syntax.source)
            and not qualified.search(constant(call.argument(0)) or "")
        )

    def ambiguous_calls(self) -> list[Call]:
        """The calls that leave it unclear whether a query means the table or a frame."""
        return [
            call
            for call in self._module.trace.calls
            if self._registers(call)
            or (self._scans_variable(call) and not self.hides_table_from(call))
        ]

    def _registers(self, call: Call) -> bool:
        name = (constant(call.argument(0)) or "").lower()
        return bool(_REGISTERS_A_VIEW.fullmatch(call.name) and name == self._table) and any(
            self._unqualified.search(use.text.string) for use in self._module.trace.uses if use.call
        )

    def _scans_variable(self, call: Call) -> bool:
        syntax = self._syntax
        if not _SCANS_VARIABLES.fullmatch(syntax.code(call.node.func)):
            return False
        holders = (syntax.parents[name] for name in syntax.names.get(self._table, ()))
        is_bound = any(
            syntax.span(syntax.parents[each] if isinstance(each, cst.AssignTarget) else each)[1]
            < syntax.start(call.node)
            for each in holders
            if isinstance(each, cst.AssignTarget | cst.Param)
        )
        return is_bound and bool(self._unqualified.search(constant(call.argument(0)) or ""))
