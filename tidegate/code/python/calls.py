"""Follows calls into the module's own functions and classes, and records the others."""

import re
from abc import abstractmethod
from collections import Counter

import libcst as cst

from tidegate.code.embedded.text import HOLE, VALUE
from tidegate.code.python import library
from tidegate.code.python.expressions import ExpressionEvaluator, parameters
from tidegate.code.python.syntax import ParsedModule, last_name
from tidegate.code.python.values import (
    AnyValue,
    Call,
    DictValue,
    Function,
    ListValue,
    Namespace,
    Text,
    Values,
    is_unknown,
    texts_in,
    union,
    unknown,
)

_MAX_DEPTH = 6
_MAX_INSTANCES = 32
"""How many instances one call makes. A method that copies its object would never stop."""
_GROWING = ("append", "extend", "add", "insert", "update")
_MESSAGES = re.compile(
    r"p?print|debug|info|warn(ing)?|error|exception|critical|log|s?echo|exit|add_argument"
    r"|ArgumentParser|\w+(Error|Exception)"
)
_PROSE_KEYWORDS = re.compile(r"help|description|doc(_\w+)?|title|subject|label|comment")
_SQLMESH_NAMES = re.compile(r"(context|ctx|evaluator)\.(resolve_)?table")
"""These give the table's name in the current environment."""
_VALUE_TYPES = re.compile(r"(\w+\.)?(int|float|bool|date|datetime|Decimal)( \| None)?")


class CallEvaluator(ExpressionEvaluator):
    """Evaluates calls, on top of the other expressions."""

    def __init__(self, syntax: ParsedModule) -> None:
        super().__init__(syntax)
        self.functions: list[Function] = []
        self.called: set[Function] = set()
        self.instantiated: set[Namespace] = set()
        self._stack: list[cst.CSTNode] = []
        self._callers: list[Namespace] = []
        self._results: dict[object, Values] = {}
        self._instances: dict[object, Namespace] = {}
        self._made_at: Counter[cst.Call] = Counter()
        self._class_of: dict[Namespace, Namespace] = {}

    @abstractmethod
    def run_body(self, node: cst.FunctionDef, scope: Namespace) -> Values:
        """Run a function's statements, and return what it may return."""

    def call(self, node: cst.Call, scope: Namespace) -> Values:
        """Follow a call of the module's own code or of a known function; record any other."""
        function, offset = node.func, self.syntax.start(node)
        receivers: Values = ()
        if isinstance(function, cst.Attribute):
            receivers = self.evaluate(function.value, scope)
            callees = self.attribute(receivers, function.attr)
        else:
            callees = self.evaluate(function, scope)
        call = self._arguments(node, scope)
        if all(isinstance(callee, Function | Namespace) for callee in callees):
            self._callers.append(scope)
            values = union(self._enter(callee, call) for callee in callees)
            self._callers.pop()
            return values
        is_collection = receivers and all(
            isinstance(each, ListValue | DictValue) for each in receivers
        )
        if isinstance(function, cst.Attribute) and is_collection and call.name in _GROWING:
            added = call.args[-1] if call.args else ()
            grown = union(library.grown(each, call.name, added, offset) for each in receivers)
            self._update_aliases(receivers, grown, scope)
            self.assign(function.value, grown or receivers, scope)
            return self.unknown(node)
        results = [library.call_method(self.trace, each, call, offset) for each in receivers]
        if results and None not in results:
            return union(filter(None, results)) or self.unknown(node)
        callee = self.syntax.code(function)[-60:]
        if call.args and _SQLMESH_NAMES.fullmatch(callee) and "sqlmesh" in self.syntax.names:
            return call.args[0]
        if known := library.call_function(self.trace, call, callee, offset):
            return known
        self.trace.escape(receivers + callees)
        self._record(call)
        return union([*filter(None, results), self.unknown(node)])

    def _update_aliases(self, before: Values, grown: Values, scope: Namespace) -> None:
        """Other variables that hold the same list, here or in a caller, may see it grown."""
        pending = [scope, *self._callers]
        while pending:
            each = pending.pop()
            pending += [each.parent] if each.parent else []
            self.trace.step(len(each.names) // 20)
            for name, values in each.names.items():
                if not set(before).isdisjoint(values):
                    each.names[name] = union([values, grown])

    def _arguments(self, node: cst.Call, scope: Namespace) -> Call:
        call = Call(node, last_name(node), [], {})
        for argument in node.args:
            values = self.evaluate(argument.value, scope)
            if argument.keyword:
                call.keywords[argument.keyword.value] = values
            elif argument.star == "**":
                call.keywords |= library.keywords_of(values)
            elif argument.star:
                call.args += library.elements(values, self.syntax.start(argument))
            else:
                call.args.append(values)
        return call

    def _record(self, call: Call) -> None:
        if call.node not in self.syntax.parents:
            return  # another module's call, which is recorded there
        self.trace.calls.append(call)
        for keyword, values in [*(("", each) for each in call.args), *call.keywords.items()]:
            is_message = _MESSAGES.fullmatch(call.name) and keyword != "default"
            is_prose = is_message or _PROSE_KEYWORDS.fullmatch(keyword)
            self.trace.escape(values, "message" if is_prose else "argument", call, keyword)

    def _enter(self, callee: AnyValue, call: Call) -> Values:
        if isinstance(callee, Namespace):
            return (self.instantiate(callee, call),)
        return self.invoke(callee, call) if isinstance(callee, Function) else ()

    def instantiate(self, class_: Namespace, call: Call | None) -> Namespace:
        """The instance that a class gives for these arguments, made only once."""
        class_ = self._class_of.get(class_, class_)  # `cls` is bound to an instance
        self.instantiated.add(class_)
        key = (class_, _signature(call))
        if call and key not in self._instances:
            self._made_at[call.node] += 1
            if self._made_at[call.node] > _MAX_INSTANCES:
                self._record(call)
                return self.instantiate(class_, None)
        if key not in self._instances:
            instance = self._instances[key] = Namespace("instance", names=dict(class_.names))
            self._class_of[instance] = class_
            methods = [
                Function(value.node, value.closure, instance)
                for values in class_.names.values()
                for value in values
                if isinstance(value, Function)
            ]
            self.functions += methods
            starts = [method for method in methods if method.node.name.value == "__init__"]
            if call and not starts:
                self._record(call)
                fields = [name for name in class_.names if not name.startswith("__")]
                instance.names |= dict(zip(fields, call.args, strict=False)) | call.keywords
            for method in starts:
                self.invoke(method, call)
        return self._instances[key]

    def invoke(self, function: Function, call: Call | None, *, defaults: bool = True) -> Values:
        """Run a function for what it may return.

        Without a call, a parameter has its default, or is unknown.
        """
        node = function.node
        key = (function, _signature(call), defaults)
        if node in self._stack or len(self._stack) >= _MAX_DEPTH:
            self.trace.callbacks.add(function)
            if call:
                self._record(call)
            return self.unknown(node)
        self.called.add(function)
        if key not in self._results:
            self._stack.append(node)
            scope = Namespace("call", function.closure, self._bind(function, call, defaults))
            self._results[key] = self.run_body(node, scope)
            self._stack.pop()
        return self._results[key]

    def _bind(self, function: Function, call: Call | None, defaults: bool) -> dict[str, Values]:
        params = function.node.params
        args, keywords = (list(call.args), dict(call.keywords)) if call else ([], {})
        decorators = [last_name(each.decorator) for each in function.node.decorators]
        if function.owner and "staticmethod" not in decorators:
            args.insert(0, (function.owner,))
        names: dict[str, Values] = {}
        for each in parameters(params):
            is_positional = args and each not in params.kwonly_params
            values = args.pop(0) if is_positional else keywords.pop(each.name.value, ())
            if not values and each.default and defaults:
                values = self.evaluate(each.default, function.closure)
                values = values if call else self._assumed(values)
            if all(map(is_unknown, values)):
                values = self._unknown_parameter(each)
            names[each.name.value] = values
        if isinstance(params.star_arg, cst.Param):
            rest = (ListValue(tuple(args)),) if call else self.unknown(params.star_arg)
            names[params.star_arg.name.value] = rest
        if params.star_kwarg:
            names[params.star_kwarg.name.value] = self.unknown(params.star_kwarg)
        if call and keywords:
            self._record(Call(call.node, call.name, [], keywords))
        return names

    def _assumed(self, default: Values) -> Values:
        """An empty default says nothing of what callers out of sight give."""
        return tuple(
            library.as_setting(self.trace, value)
            if isinstance(value, Text) and " " not in value.string
            else value
            for value in default
            if _has_content(value)
        )

    def _unknown_parameter(self, parameter: cst.Param) -> Values:
        kind = self.syntax.code(parameter.annotation.annotation) if parameter.annotation else ""
        if _VALUE_TYPES.fullmatch(kind) or isinstance(parameter.default, cst.Integer | cst.Float):
            return unknown(self.syntax.start(parameter), VALUE)
        return self.unknown(parameter)


def _has_content(value: AnyValue) -> bool:
    return bool(value.chars if isinstance(value, Text) else getattr(value, "items", True))


def _signature(call: Call | None) -> object:
    """Equal for calls that give the same known values."""
    if call is None:
        return None
    given = [*enumerate(call.args), *call.keywords.items()]
    return tuple((name, _known_part(values)) for name, values in given)


def _known_part(values: Values) -> object:
    return () if all(map(is_unknown, values)) else frozenset(map(_identity, values))


def _identity(value: AnyValue) -> object:
    """A path such as `f"{a}/{b}"` is a new text each time, and tells no more than the last."""
    if isinstance(value, Text) and HOLE in value.string and len(value.string.split()) == 1:
        return value.string
    if isinstance(value, ListValue) and value.items and all(map(is_unknown, texts_in((value,)))):
        return tuple(map(_known_part, value.items))
    return value
