"""Traces which part of a template wrote each character, and lets its conditions be steered.

Strings carry their origins through Jinja's rendering. Jinja keeps only line numbers, so each
token's offset travels through the parser as its "line". The hooks are filters, whose names no
template can spell; the sandbox defines them.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple, Self, cast

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.lexer import TokenStream
from jinja2.parser import Parser
from jinja2.visitor import NodeTransformer

from tidegate.code.dbt.conditions import Question, Questions
from tidegate.code.problems import Unparsable
from tidegate.code.source_map import Escape, Slice, SourceMap

MAX_OUTPUT_CHARACTERS = 4_000_000
_MAX_UNGATHERED = 20_000
# What these are given does not choose between branches.
_NO_BRANCHES = ("config", "var", "env_var", "log", "print", "ref", "source")


class LimitExceeded(Exception):
    """Rendering went past a limit, which the message names."""


@dataclass(frozen=True)
class Excerpt:
    """A template, and where in which file it starts."""

    text: str
    file: str = ""
    start: int = 0


class Origin(NamedTuple):
    """A span of a file: its text, the inside of a Jinja string, or a whole `{{ expression }}`."""

    kind: Literal["text", "string", "expression"]
    file: str
    start: int
    end: int


class TracedSpan(NamedTuple):
    """A span of a string, and its origin."""

    start: int
    end: int
    origin: Origin


class TracedStr(str):
    """A `str` that carries its origins.

    An operation that is not overridden here works as usual, and forgets them. Most strings are
    only ever joined into longer ones, so the origins of their parts are gathered on demand.
    """

    # The underscores hide these from templates.
    _spans: tuple[TracedSpan, ...]
    _parts: Sequence[str]
    """The strings that it was joined from, until their origins are among `_spans`."""

    def __new__(
        cls, text: str, spans: Iterable[TracedSpan] = (), parts: Sequence[str] = ()
    ) -> Self:
        traced = super().__new__(cls, text)
        traced._spans, traced._parts = tuple(spans), parts
        return traced

    def __str__(self) -> str:
        return self

    def __add__(self, other: str) -> str:
        return concatenate([self, other]) if isinstance(other, str) else NotImplemented

    def __radd__(self, other: str) -> str:
        return concatenate([other, self]) if isinstance(other, str) else NotImplemented

    def join(self, parts: Iterable[str], /) -> str:
        return concatenate([each for part in parts for each in (self, part)][1:])

    def lower(self) -> str:
        return self._recased(super().lower())

    def upper(self) -> str:
        return self._recased(super().upper())

    def _recased(self, text: str) -> str:
        return TracedStr(text, parts=[self]) if len(text) == len(self) else text


def traced_spans(text: str) -> tuple[TracedSpan, ...]:
    """The origins that a string carries, the inner ones first."""
    if not isinstance(text, TracedStr):
        return ()
    if text._parts:
        text._spans, text._parts = tuple(_spans_backwards(text))[::-1], ()
    return text._spans


def _spans_backwards(whole: TracedStr) -> Iterator[TracedSpan]:
    # A loop, since a string that grew piece by piece is nested too deeply for recursion.
    pending = [(whole, 0)]
    while pending:
        text, offset = pending.pop()
        for start, end, origin in reversed(text._spans):
            yield TracedSpan(offset + start, offset + end, origin)
        for part in text._parts:
            if isinstance(part, TracedStr):
                pending.append((part, offset))
            offset += len(part)


def plain(text: str) -> str:
    """The text as an exact `str`, which compiled libraries insist on."""
    return str.__str__(text)


def trace(text: str, origin: Origin) -> TracedStr:
    """Record that `origin` wrote all of the text."""
    return TracedStr(
        text, [TracedSpan(0, len(text), origin)], [text] if isinstance(text, TracedStr) else ()
    )


def concatenate(parts: Iterable[str]) -> TracedStr:
    """Join strings and keep their origins."""
    texts: list[str] = []
    length = 0
    for part in parts:
        texts.append(part)
        length += len(part)
        check_size(length)
    joined = TracedStr("".join(texts), parts=texts)
    if length > _MAX_UNGATHERED and max(map(len, texts)) > length // 2:
        traced_spans(joined)  # or a text that grows in a loop would keep each of its stages
    return joined


def check_size(size: int) -> None:
    """Raise LimitExceeded if the output is too long."""
    if size > MAX_OUTPUT_CHARACTERS:
        raise LimitExceeded(f"its output is over the limit of {MAX_OUTPUT_CHARACTERS:,} characters")


def source_map_of(template: Excerpt, rendered: str) -> SourceMap:
    """Map rendered SQL to one template. What other templates wrote has no place in it."""
    slices = []
    for start, end, origin in traced_spans(rendered):
        offset = origin.start - template.start
        if origin.file == template.file and 0 <= offset < len(template.text):
            escape: Escape = str
            if origin.kind == "string":
                escape = partial(_escaped, quote=template.text[offset - 1])
            is_tag = origin.kind == "expression"
            slices.append(
                Slice(start, end, origin.start, origin.end, "tag" if is_tag else "text", escape)
            )
    return SourceMap(plain(rendered), slices)


def foreign_origin(template: Excerpt, rendered: str, offset: int) -> Origin | None:
    """The place in another file, such as a macro's, that wrote the character at `offset`."""
    for start, end, origin in traced_spans(rendered):
        if start <= offset < end and origin.file not in (template.file, ""):
            return origin._replace(start=origin.start + offset - start)
    return None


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
        self._reader: Questions | None = None
        self.questions: list[Question] = []
        self._origins: dict[int, Origin] = {}
        self.expressions: list[Origin] = []
        self._varying: set[str] = {"loop"}
        self._in_macro = False
        self._reached = 0

    def parse(self, environment: Environment) -> nodes.Template:
        """Return the tree, and fill the three lists. Raises Unparsable."""
        parser = Parser(environment, "")
        try:
            tokens = environment.lexer.wrap(self._tokens(environment))
            parser.stream = TokenStream(tokens, None, None)
            tree = parser.parse()
        except TemplateSyntaxError as error:
            raise Unparsable(self._excerpt.start + self._reached, error.message or "") from error
        self._reader = Questions(tree) if self._steer else None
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
            number = bisect_right(self.expressions, offset, key=lambda at: at.start) - 1
            is_in_tag = number >= 0 and offset < self.expressions[number].end
            visited = self.visit(child)
            node.nodes[index] = _hook("expression", visited, number) if is_in_tag else visited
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
        node.iter = _hook("loop", node.iter, _width(node.target))
        return node

    def visit_Assign(self, node: nodes.Assign) -> nodes.Assign:  # noqa: N802
        self.generic_visit(node)
        if width := _width(node.target):
            node.node = _hook("unpack", node.node, width)
        return node

    def visit_If(self, node: nodes.If | nodes.CondExpr) -> nodes.Node:  # noqa: N802
        test, node.test = node.test, nodes.Const(True)
        self.generic_visit(node)
        node.test = self._steered(test)
        return node

    visit_CondExpr = visit_If  # noqa: N815

    def visit_Call(self, node: nodes.Call) -> nodes.Call:  # noqa: N802
        """Steer a setting that is handed to a macro, since the macro may branch on it."""
        callee = node.node.name if isinstance(node.node, nodes.Name) else ""
        if callee in _NO_BRANCHES:
            self.generic_visit(node)
            return node
        arguments, options = node.args, node.kwargs
        node.args, node.kwargs = [], []
        self.generic_visit(node)
        node.args = [self._argument(each) for each in arguments]
        node.kwargs = [nodes.Keyword(each.key, self._argument(each.value)) for each in options]
        return node

    def _argument(self, value: nodes.Expr) -> nodes.Expr:
        if self._reader and self._reader.is_setting(value):
            return self._asked("switch", value)
        return cast(nodes.Expr, self.visit(value))

    def _steered(self, test: nodes.Node) -> nodes.Expr:
        """Steer each part of a test by itself, so that a known part is never contradicted."""
        if isinstance(test, nodes.And | nodes.Or):
            test.left, test.right = self._steered(test.left), self._steered(test.right)
        elif isinstance(test, nodes.Not):
            test.node = self._steered(test.node)
        else:
            return self._asked("condition", test)
        return test

    def _asked(self, hook: str, test: nodes.Node) -> nodes.Expr:
        reader = self._reader
        question = reader and reader.read(test, in_macro=self._in_macro, varying=self._varying)
        visited: nodes.Expr = self.visit(test)
        if not question:
            return visited
        self.questions.append(question)
        return _hook(hook, visited, len(self.questions) - 1)


def _width(target: nodes.Node) -> int:
    """Into how many names a value is unpacked; 0 if it is not."""
    return len(target.items) if isinstance(target, nodes.Tuple) else 0


def _escaped(text: str, quote: str) -> str:
    return text.replace("\\", "\\\\").replace(quote, "\\" + quote)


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
