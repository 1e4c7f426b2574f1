"""Goes through a module's statements, taking every branch, to find the texts that it builds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import libcst as cst
from libcst.helpers import get_full_name_for_node

from tidegate.code.embedded.text import generated
from tidegate.code.python import library
from tidegate.code.python.calls import CallEvaluator
from tidegate.code.python.expressions import narrowed_by
from tidegate.code.python.syntax import ParsedModule
from tidegate.code.python.values import (
    AnyValue,
    Call,
    DictValue,
    Function,
    ListValue,
    Namespace,
    Text,
    Values,
    union,
    unknown,
)

_DEFINITIONS = cst.FunctionDef | cst.ClassDef
Importer = Callable[[str], Namespace | None]
"""The variables of another module of the repository, by its name as an import spells it."""


class Interpreter(CallEvaluator):
    """Runs one module in the abstract. `trace` then has its texts and calls."""

    def __init__(
        self, syntax: ParsedModule, importer: Importer, is_exported: Callable[[str], bool]
    ) -> None:
        super().__init__(syntax)
        self.globals = Namespace("module")
        self._importer = importer
        self.is_exported = is_exported
        self.classes: dict[cst.ClassDef, Namespace] = {}
        self.imports: dict[str, str] = {}
        """The dotted name behind each imported name."""
        self._entered: set[Function] = set()
        self._returns: list[list[Values]] = []
        self._rebound = {
            item.name.value
            for node in syntax.parents
            if isinstance(node, cst.Global | cst.Nonlocal)
            for item in node.names
        }

    def run(self, calls: Sequence[Call] = ()) -> None:
        """Run the top level, the `calls` of other modules, and whatever else may be called."""
        self._block(self.syntax.module.body, self.globals)
        for call in calls:
            self._answer(call)
        for name, values in self.globals.names.items():
            if self.is_exported(name):
                self.trace.escape(values)
        while entries := self._entries_left():
            for function in entries:
                if self._is_entry(function):
                    self._enter_from_outside(function)

    def _answer(self, foreign: Call) -> None:
        """Run another module's call of a function, a class or a method of this one."""
        owners = (each for each in self.classes.values() if foreign.name in each.names)
        callees = self.globals.names.get(foreign.name) or self.attribute(
            tuple(self.instantiate(each, None) for each in owners), cst.Name(foreign.name)
        )
        # What the caller passes is attributed to the line that defines the callee.
        titles = self.syntax.names.get(foreign.name, ())
        defined = (n for n in titles if isinstance(self.syntax.parents[n], _DEFINITIONS))
        offset = next(map(self.syntax.start, defined), 0)
        args = [_imported(each, offset) for each in foreign.args]
        keywords = {name: _imported(each, offset) for name, each in foreign.keywords.items()}
        for callee in callees:
            self.trace.escape(self._enter(callee, replace(foreign, args=args, keywords=keywords)))

    def _entries_left(self) -> list[Function]:
        """Callers come before what they call, whose parameters are then known."""
        if not any(map(self._is_entry, self.functions)):
            for class_ in [each for each in self.classes.values() if each not in self.instantiated]:
                self.instantiate(class_, None)
        self.trace.step(len(self.functions) // 50)
        waiting = list(filter(self._is_entry, self.functions))
        unnamed = [each for each in waiting if len(self.syntax.names[each.node.name.value]) == 1]
        return unnamed or waiting[::-1]

    def _is_entry(self, function: Function) -> bool:
        return function not in self._entered and (
            function not in self.called
            or function in self.trace.callbacks
            or self.is_exported(function.node.name.value)
        )

    def _enter_from_outside(self, function: Function) -> None:
        self._entered.add(function)
        is_exported = self.is_exported(function.node.name.value)
        self.trace.escape(self.invoke(function, None, defaults=not is_exported))

    def run_body(self, node: cst.FunctionDef, scope: Namespace) -> Values:
        self._returns.append([])
        self._block(node.body.body, scope)
        return union(self._returns.pop()) or self.unknown(node)

    def variable(self, node: cst.Name, scope: Namespace) -> Values:
        values = scope.get(node.value)
        if not values or node.value in self._rebound:
            return values + self.unknown(node)
        return values

    def assign(self, target: cst.BaseExpression, values: Values, scope: Namespace) -> None:
        if isinstance(target, cst.Name):
            scope.names[target.value] = values
        elif isinstance(target, cst.Tuple | cst.List):
            for index, element in enumerate(target.elements):
                parts = (self._unpacked(value, index, target) for value in values)
                self.assign(element.value, union(parts), scope)
        elif isinstance(target, cst.Attribute):
            for owner in self.evaluate(target.value, scope):
                if isinstance(owner, Namespace):
                    # Methods run in any order, so an attribute may have any value it is ever given.
                    earlier = owner.names.get(target.attr.value, ())
                    owner.names[target.attr.value] = union([earlier, values])
                else:
                    self.trace.escape(values)
        elif isinstance(target, cst.Subscript):
            self._store(target, values, scope)

    def _unpacked(self, value: AnyValue, index: int, target: cst.Tuple | cst.List) -> Values:
        if isinstance(value, ListValue) and len(value.items) == len(target.elements):
            return value.items[index]
        self.trace.escape((value,))
        return self.unknown(target)

    def _store(self, target: cst.Subscript, values: Values, scope: Namespace) -> None:
        containers, index = self.evaluate(target.value, scope), target.slice[0].slice
        if isinstance(index, cst.Index) and all(isinstance(c, DictValue) for c in containers):
            self.trace.escape(keys := self.evaluate(index.value, scope), "key")
            added = (DictValue(((keys, values),)),)
            grown = union(library.grown(each, "update", added, 0) for each in containers)
            self.assign(target.value, grown, scope)
        else:
            self.trace.escape(values)
            self.evaluate(target, scope)

    def _block(self, statements: Sequence[cst.CSTNode], scope: Namespace) -> bool:
        """Run the statements, and tell whether control can reach their end."""
        return all([self._statement(statement, scope) for statement in statements])  # noqa: C419

    def _statement(self, node: cst.CSTNode, scope: Namespace) -> bool:
        match node:
            case cst.SimpleStatementLine() | cst.BaseSuite():
                return self._block(node.body, scope)
            case cst.Else() | cst.Finally() | cst.ExceptHandler() | cst.ExceptStarHandler():
                return self._statement(node.body, scope)
            case cst.If():
                self.test(node.test, scope)
                branches = [(node.body, True), (node.orelse, False)]
                return self._either(
                    scope, [(b, narrowed_by(node.test, scope, t)) for b, t in branches]
                )
            case cst.For() | cst.While():
                self._loop(node, scope)
            case cst.Try() | cst.TryStar():
                self._either(scope, [(branch, {}) for branch in (node.body, *node.handlers)])
                self._block([part for part in (node.orelse, node.finalbody) if part], scope)
            case cst.With():
                for item in node.items:
                    values = self.evaluate(item.item, scope)
                    if item.asname:
                        self.assign(item.asname.name, values, scope)
                return self._statement(node.body, scope)
            case cst.Match():
                self.trace.escape(self.evaluate(node.subject, scope))
                self._either(scope, [(None, {}), *((case.body, {}) for case in node.cases)])
            case cst.FunctionDef() | cst.ClassDef():
                self._define(node, scope)
            case _:
                self._simple(node, scope)
        return not isinstance(node, cst.Return | cst.Raise)

    def _simple(self, node: cst.CSTNode, scope: Namespace) -> None:
        match node:
            case cst.Assign():
                values = self.evaluate(node.value, scope)
                for target in node.targets:
                    self.assign(target.target, values, scope)
            case cst.AnnAssign():
                values = self.evaluate(node.value, scope) if node.value else self.unknown(node)
                self.assign(node.target, values, scope)
            case cst.AugAssign():
                left, right = self.evaluate(node.target, scope), self.evaluate(node.value, scope)
                operator = type(node.operator).__name__.removesuffix("Assign")
                self.assign(node.target, self.operate(operator, left, right, node), scope)
            case cst.Return(value=cst.BaseExpression() as value) if self._returns:
                self._returns[-1].append(self.evaluate(value, scope))
            case cst.Expr(value=cst.BaseString()):
                pass  # a docstring
            case cst.Expr():
                self.evaluate(node.value, scope)
            case cst.Import() | cst.ImportFrom():
                self._import(node, scope)
            case _:
                self.visit_children(node, scope)

    def _either(
        self, scope: Namespace, branches: Sequence[tuple[cst.CSTNode | None, dict[str, Values]]]
    ) -> bool:
        """Run each branch from the same state, and merge the variables that they leave."""
        before, outcomes = scope.names, []
        for branch, known in branches:
            scope.names = before | known
            if branch is None or self._statement(branch, scope):
                outcomes.append(scope.names)
        self.trace.step(len(before) // 20)
        names = dict.fromkeys(name for outcome in outcomes for name in outcome)
        scope.names = before | {
            name: union(each.get(name) or scope.get(name) for each in outcomes)
            for name in names
            if any(each.get(name) is not before.get(name) for each in outcomes)
        }
        return bool(outcomes)

    def _loop(self, node: cst.For | cst.While, scope: Namespace) -> None:
        if isinstance(node, cst.While):
            self.test(node.test, scope)
            self._either(scope, [(None, {}), (node.body, {})])
        else:
            for item in self.elements(node.iter, scope):
                self.assign(node.target, item, scope)
                self._statement(node.body, scope)
        if node.orelse:
            self._either(scope, [(None, {}), (node.orelse, {})])

    def _define(self, node: cst.FunctionDef | cst.ClassDef, scope: Namespace) -> None:
        for decorator in node.decorators:
            self.evaluate(decorator.decorator, scope)
        if isinstance(node, cst.FunctionDef):
            is_method = scope.kind == "class"
            function = Function(node, (scope.parent if is_method else None) or scope)
            scope.names[node.name.value] = (function,)
            self.functions += [] if is_method else [function]
            return
        given = union(self.evaluate(base.value, scope) for base in node.bases)
        bases = tuple(each for each in given if isinstance(each, Namespace))
        class_ = Namespace("class", scope, definition=node, bases=bases)
        for base in reversed(bases):
            class_.names |= base.names
        self._statement(node.body, class_)
        self.classes[node] = class_
        scope.names[node.name.value] = (class_,)

    def _import(self, node: cst.Import | cst.ImportFrom, scope: Namespace) -> None:
        offset, package = self.syntax.start(node), ""
        if isinstance(node, cst.ImportFrom):
            package = "." * len(node.relative) + (get_full_name_for_node(node.module or "") or "")
        source = self._importer(package) if package else None
        if isinstance(node.names, cst.ImportStar):
            for name, values in source.names.items() if source else ():
                scope.names[name] = _imported(values, offset)
            return
        for alias in node.names:
            name = alias.evaluated_name
            values = source.names.get(name, ()) if source else ()
            dotted = f"{package}.{name}" if package.strip(".") else package + name
            self.imports[alias.evaluated_alias or name] = dotted
            if not values and (module := self._importer(dotted)):
                values = (module,)
            scope.names[alias.evaluated_alias or name] = _imported(values, offset)


def _imported(values: Values, offset: int, depth: int = 4) -> Values:
    """Another module's constants, which cannot be edited from here."""
    inner = partial(_imported, offset=offset, depth=depth - 1)
    found: list[AnyValue] = []
    for value in values if depth else ():
        if isinstance(value, Text):
            found.append(Text(generated(value.string, offset), is_imported=True))
        elif isinstance(value, ListValue):
            found.append(ListValue(tuple(map(inner, value.items))))
        elif isinstance(value, DictValue):
            pairs = ((inner(keys), inner(item)) for keys, item in value.entries)
            found.append(DictValue(tuple(pairs)))
        elif isinstance(value, Namespace):
            names = {name: inner(each) for name, each in value.names.items()}
            found.append(replace(value, kind="module", parent=None, names=names))
        else:
            found += unknown(offset)
    return tuple(found) or unknown(offset)
