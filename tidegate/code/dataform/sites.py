"""Visits each expression of a JavaScript file with the names that are in reach there."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from tidegate.code.dataform.evaluation import Evaluator
from tidegate.code.dataform.scopes import Expression, Function, Scope, Value, function_in
from tidegate.code.dataform.tokens import Tokens, index_of, split, statements

_BETWEEN_EXPRESSIONS = (",", "=", "+=", "return")
_LOOPS = ("forEach", "map")


def sites_in(block: Tokens, scope: Scope, evaluator: Evaluator) -> Iterator[Expression]:
    """Each expression, the outer ones first. A loop over a known list is visited for each item."""
    scope = scope.inner({}, block)
    for statement in statements(block):
        for tokens in split(statement, _BETWEEN_EXPRESSIONS):
            is_member = index_of(tokens, ":") == 1
            yield from _within(tokens[2:] if is_member else tokens, scope, evaluator)


def calls_to(site: Expression, evaluator: Evaluator, *names: str) -> dict[str, Sequence[Value]]:
    """The arguments with which a chain such as `publish(…).config(…)` calls some functions."""
    return {
        name.text: [evaluator.value(each, site.scope) for each in split(group.inside)]
        for name, group in pairwise(site.tokens)
        if name.is_one_of(names) and group.is_one_of(("(",))
    }


def _within(tokens: Tokens, scope: Scope, evaluator: Evaluator) -> Iterator[Expression]:
    if function := function_in(tokens, scope):
        yield from _in_function(function, [None], evaluator)
        return
    yield Expression(tokens, scope)
    for at, token in enumerate(tokens):
        is_loop = at > 2 and tokens[at - 1].is_one_of(_LOOPS)
        function = function_in(token.inside, scope) if is_loop else None
        if function:
            items = evaluator.value(tokens[: at - 2], scope)
            yield from _in_function(
                function, items if isinstance(items, list) else [None], evaluator
            )
        elif token.kind == "group":
            yield from sites_in(token.inside, scope, evaluator)


def _in_function(
    function: Function, items: list[Value], evaluator: Evaluator
) -> Iterator[Expression]:
    unknown = [None] * len(function.parameters)
    for item in items:
        yield from sites_in(
            function.body, evaluator.scope_of_call(function, [item, *unknown]), evaluator
        )
