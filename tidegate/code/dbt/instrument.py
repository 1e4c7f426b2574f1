"""Parses a template so that rendering it reports origins and lets conditions be steered.

Jinja keeps only line numbers, so each token's offset travels through the parser as its "line".
The hooks are filters, whose names no template can spell; the sandbox defines them.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.lexer import TokenStream
from jinja2.parser import Parser
from jinja2.visitor import NodeTransformer

from tidegate.code.dbt.traced import Origin, trace

# What differs from one run of dbt to the next.
_RUN_SETTINGS = {"var", "env_var", "target", "flags"}
# These are steered, or fixed, where they are defined.
_DECIDED_ELSEWHERE = {"is_incremental", "execute"}


class Unparsable(Exception):
    """The template is not valid Jinja at `offset`."""

    def __init__(self, message: str, offset: int) -> None:
        super().__init__(message)
        self.offset = offset


@dataclass(frozen=True)
class Excerpt:
    """A template, and where in which file it starts."""

    text: str
    file: str = ""
    start: int = 0


@dataclass(frozen=True)
class Constant:
    """Template text or a string literal."""

    text: str
    origin: Origin


class Instrumenter(NodeTransformer):
    """Parses one template, and wraps its text, expressions, loops and conditions in hooks."""

    def __init__(self, excerpt: Excerpt, *, steer: bool) -> None:
        self._excerpt = excerpt
        self.constants: list[Constant] = []
        self._steer = steer
        self._origins: dict[int, Origin] = {}
        self.expressions: list[Origin] = []
        self._varying: set[str] = {"loop"}
        self._in_macro = False
        self._reached = 0

    def parse(self, environment: Environment) -> nodes.Template:
        """Return the tree, and fill `constants` and `expressions`. Raises Unparsable."""
        parser = Parser(environment, "")
        try:
            tokens = environment.lexer.wrap(self._tokens(environment))
            parser.stream = TokenStream(tokens, None, None)
            tree = parser.parse()
        except TemplateSyntaxError as error:
            raise Unparsable(error.message or "", self._excerpt.start + self._reached) from error
        self.visit(tree)
        tree.set_environment(environment)
        return tree

    def _tokens(self, environment: Environment) -> Iterator[tuple[int, str, str]]:
        text, file, base = self._excerpt.text, self._excerpt.file, self._excerpt.start
        position = opened = 0
        for _, kind, value in environment.lexer.tokeniter(text, None):
            start, position = _locate(text, value, position)
            if kind == "data":
                self._origins[start + 1] = Origin("text", file, base + start, base + position)
            elif kind == "string":
                inside = (base + start + 1, base + position - 1)
                self._origins[start + 1] = Origin("string", file, *inside)
            elif kind == "variable_begin":
                opened = start
            elif kind == "variable_end":
                end = start + len(value.rstrip())
                self.expressions.append(Origin("expression", file, base + opened, base + end))
            self._reached = position if kind == "data" else start
            yield start + 1, kind, value

    def visit_Const(self, node: nodes.Const) -> nodes.Expr:  # noqa: N802 - Jinja's naming
        return self._constant(node, node.value) if isinstance(node.value, str) else node

    def visit_TemplateData(self, node: nodes.TemplateData) -> nodes.Expr:  # noqa: N802
        return self._constant(node, node.data)

    def _constant(self, node: nodes.Expr, value: str) -> nodes.Expr:
        origin = self._origins.get(node.lineno)
        if origin is None:
            return node
        start = origin.start - self._excerpt.start
        written = self._excerpt.text[start : start + origin.end - origin.start]
        if origin.kind == "text":
            value = written  # with its line ends as they were saved
        self.constants.append(Constant(trace(value, origin) if value == written else value, origin))
        return _hook("constant", nodes.Const(len(self.constants) - 1))

    def visit_Output(self, node: nodes.Output) -> nodes.Output:  # noqa: N802
        for index, child in enumerate(node.nodes):
            offset = self._excerpt.start + child.lineno - 1
            around = (n for n, at in enumerate(self.expressions) if at.start <= offset < at.end)
            number, visited = next(around, None), self.visit(child)
            node.nodes[index] = visited if number is None else _hook("expression", visited, number)
        return node

    def visit_Concat(self, node: nodes.Concat) -> nodes.Expr:  # noqa: N802
        return _hook("concatenate", nodes.List([self.visit(part) for part in node.nodes]))

    def visit_Macro(self, node: nodes.Macro) -> nodes.Node:  # noqa: N802
        outer, self._in_macro = self._in_macro, True
        self.generic_visit(node)
        self._in_macro = outer
        return node

    def visit_For(self, node: nodes.For) -> nodes.For:  # noqa: N802
        outer = self._varying
        assigned = {name.name for name in node.find_all(nodes.Name) if name.ctx == "store"}
        self._varying = outer | assigned
        self.generic_visit(node)
        self._varying = outer
        node.iter = _hook("loop", node.iter)
        return node

    def visit_If(self, node: nodes.If | nodes.CondExpr) -> nodes.Node:  # noqa: N802
        condition = self._open_condition(node.test)
        self.generic_visit(node)
        if condition:
            node.test = _hook("condition", node.test, *condition)
        return node

    visit_CondExpr = visit_If  # noqa: N815

    def _open_condition(self, test: nodes.Node) -> tuple[str, bool] | None:
        """For a condition that another run may answer otherwise: its key, and whether negated.

        `a`, `not a`, and likewise `a == b` and `a != b`, share a key, so they flip together.
        """
        names = {name.name for name in nodes.Tuple([test], "load").find_all(nodes.Name)}
        by_the_data = self._in_macro or names & self._varying or names <= _DECIDED_ELSEWHERE
        if not self._steer or (by_the_data and not names & _RUN_SETTINGS):
            return None
        negated = False
        while isinstance(test, nodes.Not):
            test, negated = test.node, not negated
        if isinstance(test, nodes.Compare) and [each.op for each in test.ops] == ["ne"]:
            test = nodes.Compare(test.expr, [nodes.Operand("eq", test.ops[0].expr)])
            negated = not negated
        return repr(test), negated


def _locate(text: str, token: str, position: int) -> tuple[int, int]:
    """The lexer drops trimmed whitespace and turns every line end into a newline."""
    if "\r" not in text or "\n" not in token:
        start = text.index(token, position)
        return start, start + len(token)
    pattern = r"(?:\r\n|\r(?!\n)|\n)".join(map(re.escape, token.split("\n")))
    found = re.compile(pattern).search(text, position)
    assert found
    return found.span()


def _hook(name: str, value: nodes.Node, *arguments: Any) -> nodes.Filter:
    constants = [nodes.Const(argument) for argument in arguments]
    return nodes.Filter(value, f"<{name}>", constants, [], None, None, lineno=1)
