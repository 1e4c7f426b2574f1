"""Gathers what one module does with the table outside SQL: mappings, frames and references."""

from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass
from functools import cached_property

import libcst as cst

from tidegate.code.python.flow import StatementFlow
from tidegate.code.python.interpreter import Interpreter
from tidegate.code.python.loads import FrameLoad, LoadFinder
from tidegate.code.python.table_references import ReferenceFinder, TableReference
from tidegate.code.python.values import Call, Namespace, Values, texts_in, union
from tidegate.patching.embedded import EmbeddedSqlAnalyzer
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult
from tidegate.patching.python.orm import OrmPatcher
from tidegate.patching.python.orm_uses import OrmUses
from tidegate.patching.python.untracked_uses import UntrackedUses


@dataclass(frozen=True)
class Exports:
    """The names of a module through which others can reach the table."""

    constants: Set[str] = frozenset()
    """They hold its name."""
    handles: Set[str] = frozenset()
    """They hold the table or its rows, with the columns as the database names them."""
    models: Set[str] = frozenset()
    """They map it, so a renamed column keeps its attribute."""

    def __or__(self, other: "Exports") -> "Exports":
        return Exports(
            self.constants | other.constants,
            self.handles | other.handles,
            self.models | other.models,
        )

    def among(self, names: Set[str]) -> "Exports":
        return Exports(self.constants & names, self.handles & names, self.models & names)


class TableCode:
    """One module's code about the table, apart from its SQL statements."""

    def __init__(
        self,
        module: Interpreter,
        request: PatchRequest,
        analyzer: EmbeddedSqlAnalyzer,
        app_label: str,
    ) -> None:
        self._module = module
        self._syntax = module.syntax
        self._request = request
        self._analyzer = analyzer
        self.loads = LoadFinder(module.syntax, request.dialect)
        self.finder = ReferenceFinder(module, analyzer.name, analyzer.engine.is_target)
        self.untracked = UntrackedUses(module, request, self.finder, lambda: self._flow)
        self._orm = OrmPatcher(module, request, self.finder.names_table, app_label)

    @cached_property
    def frame_loads(self) -> list[FrameLoad]:
        """The calls that load any table into a frame of a known library."""
        loads = map(self.loads.of_table, self._module.trace.calls)
        return [each for each in loads if each and each.library and each.tables]

    def patch(self, imported: Exports, is_followed: Callable[[Call], bool]) -> FileResult:
        """Patch the mappings, and report what else ties a changed column to the table."""
        references = [*self._references, *self._uses_of(imported.handles)]
        described = [each.node for each in self._orm.tables if each.orm == "other"]
        problems = (
            *self.untracked.problems(references, is_followed),
            *self.untracked.in_descriptions(described),
        )
        parts = [self._orm.patch(), FileResult(problems=problems, reads_table=bool(references))]
        mappings = [each for each in self._orm.tables if each.orm != "other"]
        if mappings or imported.models:
            uses = OrmUses(self._syntax, self._flow, self._request, self._analyzer)
            parts.append(uses.patch(mappings, imported.models))
        return FileResult.combined(parts)

    def exports(self) -> Exports:
        """What importers can get from the module."""
        flow, models = self._flow, set()
        for table in self._orm.tables:
            models |= flow.globals_bound_by([flow.statement(table.node)])
            models |= {each.name.value for each in table.classes[:1]}
        values = (each.node for each in self._references if each.handles_data)
        reached = flow.after(each for each in values if not self._is_listed(each))
        handles = flow.globals_bound_by(e for e in reached if not isinstance(e, cst.Expr))
        names = self._module.globals.names
        constants = {name for name in names if self._holds_name(names[name])} - models
        return Exports(constants, handles, models)

    @cached_property
    def _flow(self) -> StatementFlow:
        return StatementFlow(self._syntax)

    @cached_property
    def _references(self) -> list[TableReference]:
        """The references that neither a frame's load nor a mapping accounts for."""
        orm = self._orm
        mapped = [t for t in orm.tables if not t.is_reflected or orm.declares_changed_column(t)]
        understood = {each.node for each in mapped} | {each.call.node for each in self.frame_loads}
        calls = (
            each
            for each in self.finder.calls()
            if understood.isdisjoint([each.node, *self._classes_around(each.node)])
        )
        # `metadata.tables["orders"]` is the module's own mapping, if it has one.
        members = () if mapped else self.finder.members()
        return list(dict.fromkeys([*calls, *members]))

    def _is_listed(self, node: cst.CSTNode) -> bool:
        """Whether it is one entry of a list of tables, which as a whole is not this table."""
        around = self._syntax.ancestors(node)
        return any(isinstance(n, cst.Dict | cst.List | cst.Set) and n.elements[1:] for n in around)

    def _classes_around(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        return (each for each in self._syntax.ancestors(node) if isinstance(each, cst.ClassDef))

    def _uses_of(self, names: Set[str]) -> Iterator[TableReference]:
        for name in sorted(names):
            for node in self._syntax.names.get(name, ()):
                yield TableReference(node, node)

    def _holds_name(self, values: Values) -> bool:
        inner = (each.names.values() for each in values if isinstance(each, Namespace))
        texts = texts_in(union([values, *(each for names in inner for each in names)]))
        return any(self._analyzer.table.occur_in(text.string) for text in texts)
