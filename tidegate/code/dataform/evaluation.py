"""Works out the strings that JavaScript expressions give, by reading them.

It follows constants, templates, `+`, conditions, lists, and functions that only return a value.
Anything else is unknown, and becomes a hole in the text.
"""

import re
from collections.abc import Mapping, Sequence
from functools import partial

from tidegate.code.dataform.scopes import (
    Expression,
    Function,
    Scope,
    Texts,
    Value,
    constant,
    function_in,
)
from tidegate.code.dataform.tokens import Token, Tokens, index_of, split, statements
from tidegate.code.embedded.text import (
    HOLE,
    Char,
    Chars,
    TooComplex,
    concatenations,
    generated,
    in_field,
    text_of,
)

_MAX_DEPTH = 40
_MAX_STEPS = 200_000
_UNIT = re.compile(r"\\(\r\n|.)|.", re.S)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\n": " ", "\r\n": " "}
_BOOLEANS = {"true": True, "false": False}
_PLAIN_STATEMENTS = ("const", "let", "var", "function", "return")
_FROM_THE_CONTEXT = ("ref", "resolve", "self", "name", "schema", "database", "when", "incremental")


class Evaluator:
    """Evaluates expressions, within limits of depth and work."""

    def __init__(self) -> None:
        self._depth = 0
        self._steps = 0

    def value(self, tokens: Tokens, scope: Scope) -> Value:
        """The value of an expression. Raises TooComplex."""
        self._steps += 1
        if self._steps > _MAX_STEPS:
            raise TooComplex(f"Its JavaScript takes more than {_MAX_STEPS:,} steps to read.")
        if not tokens or self._depth > _MAX_DEPTH:
            return None
        self._depth += 1
        try:
            return self._expression(tokens, scope)
        finally:
            self._depth -= 1

    def settled(self, value: Value) -> Value:
        """The value of a name or a member, which may not have been worked out yet."""
        return self.value(value.tokens, value.scope) if isinstance(value, Expression) else value

    def field(self, group: Token, scope: Scope, quoting: str) -> list[Chars]:
        """Each text that a `${…}` may give."""
        options = options_of(self.value(group.inside, scope))
        if scope.is_elsewhere:
            return list(options)
        place = (Char("$", group.start, group.end, quoting),)
        return [in_field(place, placed(each, group.start)) for each in options]

    def call(self, function: Value, arguments: Sequence[Value]) -> Value:
        if not isinstance(function, Function):
            return function(arguments) if callable(function) else None
        scope = self.scope_of_call(function, arguments)
        if len(function.body) != 1 or not function.body[0].is_one_of(("{",)):
            return self.value(function.body, scope)
        block = function.body[0].inside
        steps = list(statements(block))
        if not steps or not all(each[0].is_one_of(_PLAIN_STATEMENTS) for each in steps):
            return None
        returned = next((each[1:] for each in steps if each[0].text == "return"), ())
        return self.value(returned, scope.inner({}, block))

    def scope_of_call(self, function: Function, arguments: Sequence[Value]) -> Scope:
        """The scope of a function's body, given its arguments."""
        names: dict[str, Value] = {}
        for at, parameter in enumerate(function.parameters):
            given = (
                arguments[at] if at < len(arguments) else self.value(parameter[2:], function.scope)
            )
            names[parameter[0].text] = given
            for part in split(parameter[0].inside):  # `{ name, schema }`
                names[part[-1].text] = self._member(given, part[0].text)
        return function.scope.inner(names)

    def _expression(self, tokens: Tokens, scope: Scope) -> Value:
        if function := function_in(tokens, scope):
            return function
        if (mark := index_of(tokens, "?")) and (colon := index_of(tokens[mark:], ":")):
            parts = (tokens[:mark], tokens[mark + 1 : mark + colon], tokens[mark + colon + 1 :])
            return either([self.value(part, scope) for part in parts])
        if len(terms := split(tokens, ("+",))) > 1:
            values = [self.value(term, scope) for term in terms]
            is_text = any(isinstance(each, Texts) and not _is_number(each) for each in values)
            return Texts(concatenations(map(options_of, values))) if is_text else None
        if tokens[0].is_one_of(("!",)):
            operand = self.value(tokens[1:], scope)
            return not operand if isinstance(operand, bool) else None
        return self._chain(tokens, scope)

    def _chain(self, tokens: Tokens, scope: Scope) -> Value:
        """A value followed by any members and calls."""
        value, at = self._atom(tokens[0], scope), 1
        while at < len(tokens):
            token = tokens[at]
            if token.is_one_of((".", "?.")) and at + 1 < len(tokens):
                name = tokens[at + 1].text
                is_context = at == 1 and value is None and name in _FROM_THE_CONTEXT
                value = scope.get(f".{name}") if is_context else self._member(value, name)
                at += 1
            elif token.is_one_of(("(",)):
                value = self.call(value, [self.value(each, scope) for each in split(token.inside)])
            elif token.is_one_of(("[",)):
                value = self._member(value, constant(self.value(token.inside, scope)) or "")
            else:
                return None
            at += 1
        return value

    def _atom(self, token: Token, scope: Scope) -> Value:
        if token.kind == "string":
            return Texts([_literal(token.text[1:-1], token.start + 1, token.text[0], scope)])
        if token.kind == "template":
            return Texts(concatenations(self._template_part(each, scope) for each in token.inside))
        if token.kind == "group":
            return self._group(token, scope)
        if token.text.isdigit():
            return Texts.of(token.text)
        if token.text in _BOOLEANS:
            return _BOOLEANS[token.text]
        return self._named(scope.get(token.text))

    def _named(self, value: Value) -> Value:
        """A constant of one word may serve other code too, so it is edited where it is used."""
        if not isinstance(value, Expression):
            return value
        settled = self.settled(value)
        text = constant(settled)
        return Texts.of(text) if text and text.isidentifier() else settled

    def _template_part(self, part: Token, scope: Scope) -> list[Chars]:
        if part.kind == "text":
            return [_literal(part.text, part.start, "`", scope)]
        return self.field(part, scope, "`")

    def _group(self, group: Token, scope: Scope) -> Value:
        if group.text == "(":
            return self.value(group.inside, scope)
        items = split(group.inside)
        if group.text == "[":
            return [self.value(item, scope) for item in items]
        return {item[0].text.strip("\"'"): Expression(item[2:] or item, scope) for item in items}

    def _member(self, value: Value, name: str) -> Value:
        if isinstance(value, Mapping):
            return self._named(value.get(name))
        if isinstance(value, list) and name == "map":
            return lambda given: [self.call(given[0], [each]) for each in value] if given else None
        if isinstance(value, list) and name == "join":
            return partial(_joined, value)
        if isinstance(value, Texts) and name == "trim":
            return lambda _: value
        return None


def options_of(value: Value) -> Sequence[Chars]:
    """Each text that a value gives in a template."""
    if isinstance(value, bool):
        value = Texts.of(str(value).lower())
    elif isinstance(value, list):
        value = _joined(value, ())
    return value.options if isinstance(value, Texts) else [generated(HOLE, 0)]


def placed(chars: Chars, offset: int) -> Chars:
    """Attribute the characters that the file does not write to the place that brings them in."""
    return tuple(each if each.end else each._replace(start=offset, end=offset) for each in chars)


def either(arguments: Sequence[Value]) -> Value:
    """The value of `when(condition, a, b)`, and of `condition ? a : b`."""
    condition, *branches = (*arguments, Texts([()]), Texts([()]), Texts([()]))[:3]
    if isinstance(condition, bool):
        return branches[0] if condition else branches[1]
    return Texts([option for branch in branches for option in options_of(branch)])


def _joined(items: list[Value], arguments: Sequence[Value]) -> Value:
    separator = options_of(arguments[0] if arguments else Texts.of(","))
    parts = [part for item in items for part in (separator, options_of(item))]
    return Texts(concatenations(parts[1:]))


def _is_number(value: Texts) -> bool:
    return (constant(value) or "").isdigit()


def _literal(written: str, start: int, quoting: str, scope: Scope) -> Chars:
    chars = tuple(
        Char(_ESCAPES.get(unit[1], unit[0][-1]), start + unit.start(), start + unit.end(), quoting)
        for unit in _UNIT.finditer(written)
    )
    return generated(text_of(chars), 0) if scope.is_elsewhere else chars
