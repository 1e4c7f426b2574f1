"""A frame that goes by the table's name takes the table's place in SQL."""

import re

import libcst as cst

from tidegate.code.problems import Problem
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.values import Call, constant
from tidegate.core.findings import FindingKind

_REGISTERS_A_VIEW = re.compile(r"register(TempTable)?|create\w*Temp(orary)?View|create_view")
_SCANS_VARIABLES = re.compile(r"duckdb\.(sql|query)|pl\.sql|.*sqldf")
_OPENS_A_DATABASE = re.compile(r"\battach\b|set_default_connection|connection=", re.I)


class Shadows:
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

    def doubts(self) -> list[Problem]:
        reason = (
            f"This may query a frame called {self._table} instead of the table, so it is not "
            "clear which queries the change breaks."
        )
        return [
            Problem.unknown(FindingKind.TABLE, self._syntax.start(call.node), reason)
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
