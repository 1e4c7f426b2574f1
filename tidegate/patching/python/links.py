"""Follows the table between modules: into helpers that get its name, and out through imports."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import libcst as cst

from tidegate.code.problems import Problem
from tidegate.code.python.folder import PythonFolder
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.library import elements, keywords_of
from tidegate.code.python.modules import ModuleReader
from tidegate.code.python.syntax import keyword_of, last_name
from tidegate.code.python.table_references import ReferenceFinder
from tidegate.code.python.values import Call
from tidegate.core.findings import FindingKind
from tidegate.patching.embedded import EmbeddedSqlAnalyzer
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult
from tidegate.patching.python.module import ChangedModels, ModulePatcher, Surroundings
from tidegate.patching.python.table_code import Exports, TableCode
from tidegate.patching.python.ties import SELECTS_ALL, Ties

_MAX_CALL_DEPTH = 3
_DEFINITION = re.compile(r"\b(?:def|class)\s+(\w+)")


@dataclass
class Callers:
    """The calls with which other modules give the table's name to one module."""

    locations: list[Path] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)


class ModuleLinks:
    """Interprets the modules that name the table, for what they pass on to others."""

    def __init__(
        self,
        request: PatchRequest,
        analyzer: EmbeddedSqlAnalyzer,
        folder: PythonFolder,
        reader: ModuleReader,
        ties: Ties,
    ) -> None:
        self._request = request
        self._analyzer = analyzer
        self._folder = folder
        self._reader = reader
        self._ties = ties
        self._exports: dict[Path, Exports] = {}
        self._callers: dict[tuple[Path, int], Callers] = {}
        self._calls_with_table = lru_cache(maxsize=32)(self._find_calls_with_table)
        self._definers = lru_cache(maxsize=32)(self._find_definers)

    def patcher(
        self, location: Path, source: str, models: ChangedModels, calls: Sequence[Call] = ()
    ) -> ModulePatcher:
        """The patcher of a module, which knows what the others give it."""
        read = partial(self._reader.read, location, calls=calls)
        module = read(source)
        surroundings = Surroundings(
            models,
            self.imported_by(location, source),
            partial(self._is_followed, location, module),
            partial(self._ties.settings.read_for, location, source),
            partial(self._ties.may_be_given_table, location, source),
        )
        code = self._code(location, module)
        return ModulePatcher(module, read, self._request, self._analyzer, code, surroundings)

    def check_helper(self, location: Path, source: str, own: FileResult) -> FileResult:
        """Report what breaks, beyond `own`, when other modules pass the table's name.

        A helper may serve other tables too, so it is never edited for its callers.
        """
        callers = self._callers_of(location)
        if not callers.calls:
            return FileResult()
        result = self.patcher(location, source, {}, callers.calls).patch()
        known = {each.offset for each in own.problems} | {each.start for each in own.splices}
        places = {each.offset for each in result.problems if each.kind is FindingKind.STAR}
        # Otherwise the column comes from the caller, where it is reported.
        if self._ties.spells_column(source) or self._selects_all(location, source, callers):
            places |= {each.offset for each in result.problems} | {s.start for s in result.splices}
        caller = self._folder.path(callers.locations[0])
        reason = (
            f"{caller} calls this code with {self._request.table}, which the change breaks here. "
            "It may serve other tables too, so edit it by hand."
        )
        problems = (
            Problem.unknown(FindingKind.COLUMN, at, reason) for at in sorted(places - known)
        )
        return FileResult(problems=tuple(problems), reads_table=result.reads_table)

    def _selects_all(self, location: Path, source: str, callers: Callers) -> bool:
        module = self._reader.read(location, source, callers.calls)
        texts = (use.text.string for use in module.trace.uses)
        has_star = any(SELECTS_ALL.search(e) and self._analyzer.table.occur_in(e) for e in texts)
        return has_star or bool(self._code(location, module).frame_loads)

    def _code(self, location: Path, module: Interpreter) -> TableCode:
        """What an interpreted module does with the table outside SQL."""
        return TableCode(module, self._request, self._analyzer, self._folder.app_label(location))

    def imported_by(self, location: Path, source: str) -> Exports:
        """The names in a module that stand for the table in the modules that it imports."""
        found = Exports()
        for holder in self._ties.holders_imported_by(location, source):
            if holder not in self._exports:
                module = self._reader.module(holder, self._folder.sources[holder])
                self._exports[holder] = (
                    self._code(holder, module).exports() if module else Exports()
                )
            found |= self._exports[holder]
        return found.among(self._ties.names_in(source))

    def _is_followed(self, location: Path, module: Interpreter, call: Call) -> bool:
        """Whether the folder defines what the call calls."""
        return call.name in self._definers(location, module)

    def _callers_of(self, helper: Path, depth: int = _MAX_CALL_DEPTH) -> Callers:
        """The calls that give a module the table's name, directly or through other modules."""
        if (helper, depth) not in self._callers:
            found = self._callers[helper, depth] = Callers()
            for location, source in self._ties.possible_callers(helper, depth).items():
                given = self._callers_of(location, depth - 1).calls
                has_name = given or self._has_name(location, source)
                module = self._reader.module(location, source, given) if has_name else None
                for callee, call in self._calls_with_table(location, module) if module else ():
                    if callee == helper:
                        found.locations.append(location)
                        found.calls.append(call)
        return self._callers[helper, depth]

    def _has_name(self, location: Path, source: str) -> bool:
        return location in self._ties.callers and (
            self._ties.has_name(source) or bool(self.imported_by(location, source).constants)
        )

    def _find_calls_with_table(
        self, location: Path, module: Interpreter
    ) -> list[tuple[Path, Call]]:
        found = []
        finder = ReferenceFinder(module, self._analyzer.name, self._analyzer.engine.is_target)
        for given in finder.calls_with_name():
            call = _called_later(given) or given
            call = replace(call, name=module.imports.get(call.name, call.name).rpartition(".")[2])
            found += [(each, call) for each in self._definers(location, module).get(call.name, ())]
        return found

    def _find_definers(self, location: Path, module: Interpreter) -> dict[str, set[Path]]:
        """For each function, class and method, the imported modules that define one."""
        found: dict[str, set[Path]] = {}
        for each in self._folder.imported_by(location, module.syntax.source):
            for name in _DEFINITION.findall(self._folder.sources[each]):
                found.setdefault(name, set()).add(each)
        return found


def _called_later(call: Call) -> Call | None:
    """The call that Airflow's `PythonOperator`, or `functools.partial`, will make."""
    if function := keyword_of(call.node, "python_callable"):
        args = elements(call.keywords.get("op_args", ()), 0)
        keywords = keywords_of(call.keywords.get("op_kwargs", ()))
        return Call(call.node, last_name(function), args, keywords)
    match call.node:
        case cst.Call(args=[first, *_]) if call.name == "partial":
            return Call(call.node, last_name(first.value), call.args[1:], call.keywords)
    return None
