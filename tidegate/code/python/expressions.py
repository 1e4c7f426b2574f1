"""Works out what an expression may be."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

import libcst as cst

from tidegate.code.embedded.text import VALUE, Char, Chars, concatenations, generated, in_field
from tidegate.code.python import library
from tidegate.code.python.syntax import ParsedModule
from tidegate.code.python.values import (
    AnyValue,
    DictValue,
    Function,
    ListValue,
    Namespace,
    Text,
    Trace,
    Values,
    is_unknown,
    narrowed,
    union,
    unknown,
)


class ExpressionEvaluator(ABC):
    """Evaluates expressions. Subclasses supply calls, assignments and variables."""

    def __init__(self, syntax: ParsedModule) -> None:
        self.syntax = syntax
        self.trace = Trace()
        self._literals: dict[cst.CSTNode, Values] = {}

    @abstractmethod
    def call(self, node: cst.Call, scope: Namespace) -> Values:
        """What a call may return."""

    @abstractmethod
    def assign(self, target: cst.BaseExpression, values: Values, scope: Namespace) -> None:
        """Bind the target of an assignment."""

    @abstractmethod
    def variable(self, node: cst.Name, scope: Namespace) -> Values:
        """What a variable may hold."""

    def evaluate(self, node: cst.CSTNode, scope: Namespace) -> Values:
        """Every value that an expression may have."""
        self.trace.step()
        match node:
            case cst.Name():
                return self.variable(node, scope)
            case cst.Call():
                return self.call(node, scope)
            case cst.BaseString() | cst.Integer() | cst.Float():
                return self._string(node, scope)
            case cst.Attribute():
                return self.attribute(self.evaluate(node.value, scope), node.attr)
            case cst.Subscript():
                return self._subscript(node, scope)
            case cst.BinaryOperation():
                left, right = self.evaluate(node.left, scope), self.evaluate(node.right, scope)
                return self.operate(type(node.operator).__name__, left, right, node)
            case cst.List() | cst.Tuple() | cst.Set():
                return self._items(node, scope)
            case cst.Dict():
                return self._entries(node, scope)
        return self._compound(node, scope)

    def _compound(self, node: cst.CSTNode, scope: Namespace) -> Values:
        match node:
            case cst.IfExp():
                self.test(node.test, scope)
                return union(
                    self.evaluate(
                        branch, Namespace("call", scope, narrowed_by(node.test, scope, truth))
                    )
                    for branch, truth in ((node.body, True), (node.orelse, False))
                )
            case cst.BooleanOperation():
                return union(self.evaluate(side, scope) for side in (node.left, node.right))
            case cst.NamedExpr():
                self.assign(node.target, values := self.evaluate(node.value, scope), scope)
                return values
            case cst.Await():
                return self.evaluate(node.expression, scope)
            case cst.ListComp() | cst.GeneratorExp() | cst.SetComp():
                inner = Namespace("call", scope)
                items = (self.evaluate(node.elt, inner) for _ in self._rounds(node.for_in, inner))
                return (ListValue(tuple(items)),)
            case cst.DictComp():
                inner = Namespace("call", scope)
                rounds = self._rounds(node.for_in, inner)
                return (DictValue(tuple(self._entry(node.key, node.value, inner) for _ in rounds)),)
            case cst.Lambda():
                names = {each.name.value: self.unknown(each) for each in parameters(node.params)}
                self.trace.escape(self.evaluate(node.body, Namespace("call", scope, names)))
            case _:
                self.visit_children(node, scope)
        return self.unknown(node)

    def visit_children(self, node: cst.CSTNode, scope: Namespace) -> None:
        """Evaluate the parts of a node that is not understood, and let their texts escape."""
        for child in node.children:
            if isinstance(child, cst.BaseExpression):
                self.trace.escape(self.evaluate(child, scope))
            else:
                self.visit_children(child, scope)

    def test(self, node: cst.BaseExpression, scope: Namespace) -> None:
        """Evaluate a condition. Asking whether a text is empty is no use of what it says."""
        self.evaluate(node.expression if isinstance(node, cst.UnaryOperation) else node, scope)

    def unknown(self, node: cst.CSTNode) -> Values:
        if node not in self._literals:
            self._literals[node] = unknown(self.syntax.start(node))
        return self._literals[node]

    def attribute(self, owners: Values, name: cst.Name) -> Values:
        """What `owner.name` may be, for any of the owners."""
        found: list[Values] = []
        for owner in owners:
            if isinstance(owner, Namespace):
                values = owner.names.get(name.value) or self.unknown(name)
                found.append(tuple(_bound(value, owner) for value in values))
            else:
                is_enum_value = isinstance(owner, Text) and name.value == "value"
                found.append((owner,) if is_enum_value else self.unknown(name))
        return union(found)

    def operate(self, operator: str, left: Values, right: Values, node: cst.CSTNode) -> Values:
        """Apply a binary operator, given by LibCST's name for it."""
        offset = self.syntax.start(node)
        if all(is_unknown(value) for value in left + right):
            return self.unknown(node)
        if operator == "Add" and any(isinstance(value, ListValue) for value in left + right):
            lists = (ListValue(tuple(library.elements((value,), offset))) for value in left)
            return union(library.grown(each, "extend", right, offset) for each in lists)
        if operator == "Add":
            parts = [self.trace.consume(side, offset) for side in (left, right)]
            return self.trace.build(concatenations(parts))
        texts = [value for value in left if isinstance(value, Text)]
        if operator == "Modulo" and any("%" in text.string for text in texts):
            return union(library.percent(self.trace, text, right) for text in texts)
        if operator == "Multiply" and not any(re.match(r"\d", text.string) for text in texts):
            return left
        self.trace.escape(left + right)
        is_number = any(isinstance(v, Text) and re.match(r"\d", v.string) for v in left + right)
        return unknown(offset, VALUE) if is_number else self.unknown(node)

    def _string(self, node: cst.BaseExpression, scope: Namespace) -> Values:
        if isinstance(node, cst.Integer | cst.Float):
            return (Text(generated(node.value.replace("_", ""), self.syntax.start(node))),)
        if node in self._literals:
            return self._literals[node]
        pieces, rest = [], node
        while isinstance(rest, cst.ConcatenatedString):
            pieces.append(rest.left)
            rest = rest.right
        literals = [*pieces, rest]
        parts = [part for literal in literals for part in self._parts(literal, scope)]
        values = self.trace.build(concatenations(parts))
        if all(isinstance(literal, cst.SimpleString) for literal in literals):
            self._literals[node] = values
        return values

    def _parts(self, node: cst.CSTNode, scope: Namespace) -> list[Sequence[Chars]]:
        if isinstance(node, cst.SimpleString):
            return [[self.syntax.literal(node, node.prefix + node.quote)]]
        parts: list[Sequence[Chars]] = []
        for part in node.parts if isinstance(node, cst.FormattedString) else ():
            quoting = cst.ensure_type(node, cst.FormattedString).start.lower()
            if isinstance(part, cst.FormattedStringText):
                parts.append([self.syntax.literal(part, quoting)])
            elif isinstance(part, cst.FormattedStringExpression):
                start, end = self.syntax.span(part)
                options = self.trace.consume(self.evaluate(part.expression, scope), start)
                spec = part.conversion or "".join(map(self.syntax.code, part.format_spec or ()))
                field = [Char("", start, end, quoting)]
                parts.append([in_field(field, o) for o in library.formatted(options, spec, start)])
        return parts

    def _subscript(self, node: cst.Subscript, scope: Namespace) -> Values:
        containers = self.evaluate(node.value, scope)
        index = node.slice[0].slice
        if len(node.slice) > 1 or not isinstance(index, cst.Index):
            self.trace.escape(containers)
            for element in node.slice:
                self.visit_children(element, scope)
            return self.unknown(node)
        keys = self.evaluate(index.value, scope)
        is_dict = all(isinstance(container, DictValue) for container in containers)
        self.trace.escape(keys, "key" if is_dict else "other")
        self.trace.escape(tuple(each for each in containers if isinstance(each, Text)))
        return union(library.look_up(each, keys, self.syntax.start(node)) for each in containers)

    def _items(self, node: cst.List | cst.Tuple | cst.Set, scope: Namespace) -> Values:
        items: list[Values] = []
        for element in node.elements:
            values = self.evaluate(element.value, scope)
            is_spread = isinstance(element, cst.StarredElement)
            items += library.elements(values, self.syntax.start(node)) if is_spread else [values]
        return (ListValue(tuple(items)),)

    def _entries(self, node: cst.Dict, scope: Namespace) -> Values:
        result: Values = (DictValue(()),)
        for element in node.elements:
            if isinstance(element, cst.DictElement):
                added: Values = (DictValue((self._entry(element.key, element.value, scope),)),)
            else:
                added = self.evaluate(element.value, scope)
            result = library.grown(result[0], "update", added, self.syntax.start(node))
        return result

    def _entry(
        self, key: cst.CSTNode, value: cst.CSTNode, scope: Namespace
    ) -> tuple[Values, Values]:
        self.trace.escape(keys := self.evaluate(key, scope), "key")
        return keys, self.evaluate(value, scope)

    def _rounds(self, clause: cst.CompFor, scope: Namespace) -> Iterator[None]:
        """Binds a comprehension's variables for each of its rounds in turn."""
        for item in self.elements(clause.iter, scope):
            self.assign(clause.target, item, scope)
            for condition in clause.ifs:
                self.test(condition.test, scope)
            if clause.inner_for_in:
                yield from self._rounds(clause.inner_for_in, scope)
            else:
                yield None

    def elements(self, node: cst.BaseExpression, scope: Namespace) -> list[Values]:
        """The items that a loop over the expression goes through."""
        values = self.evaluate(node, scope)
        self.trace.escape(tuple(value for value in values if isinstance(value, Text)))
        return library.elements(values, self.syntax.start(node)) or [self.unknown(node)]


def parameters(params: cst.Parameters) -> list[cst.Param]:
    """The named parameters, in order."""
    return [*params.posonly_params, *params.params, *params.kwonly_params]


def narrowed_by(test: cst.BaseExpression, scope: Namespace, truth: bool) -> dict[str, Values]:
    """What `if name:` or `if not name:` shows about the name in one of its branches."""
    if isinstance(test, cst.UnaryOperation) and isinstance(test.operator, cst.Not):
        return narrowed_by(test.expression, scope, not truth)
    if isinstance(test, cst.Name) and (values := scope.get(test.value)):
        return {test.value: narrowed(values, truth)}
    return {}


def _bound(value: AnyValue, owner: Namespace) -> AnyValue:
    if isinstance(value, Function) and owner.kind != "module":
        return replace(value, owner=owner)
    return value
