"""Parses a module, and knows each node's parent and its place in the text."""

import io
import re
import tokenize
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from tidegate.code.embedded.text import Char, Chars, TooComplex
from tidegate.code.problems import Unparsable

_ESCAPE = r"\\(?:\r\n|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|N\{[^}]*\}|[0-7]{1,3}"
_ESCAPE += r"|[\\'\"abfnrtv\n\r])|"
_LEAVES = (cst.Name, cst.Comma, cst.Dot, cst.EmptyLine, cst.TrailingWhitespace, cst.AssignEqual)
MAX_NESTING = 40
MAX_CHAIN = 250
MAX_TOKENS = 200_000
_TOO_DEEP = f"It is nested more deeply than the limit of {MAX_NESTING} levels."
_TOO_LONG = f"It chains more operators, strings or branches than the limit of {MAX_CHAIN}."
_NOT_PYTHON = "It cannot be parsed as Python."
_NESTING_WORDS = {"not", "and", "or", "if", "else", "await", "for"}
_INSIDE_A_FIELD = re.compile(r"\{[^}]*")


class ParsedModule:
    """A module's LibCST tree, with `parents` by node and `names` by spelling."""

    def __init__(self, source: str) -> None:
        self.source = source
        self._lines = [0, *(found.end() for found in re.finditer(r"\r\n?|\n", source))]
        refuse_past_limits(source)
        try:
            self.module = cst.parse_module(source)
        except cst.ParserSyntaxError as error:
            line = min(max(error.raw_line, 1), len(self._lines))
            raise Unparsable(self._lines[line - 1], _NOT_PYTHON) from error
        except (cst.CSTValidationError, cst.CSTLogicError, SyntaxError, ValueError) as error:
            raise Unparsable(0, _NOT_PYTHON) from error
        wrapper = MetadataWrapper(self.module, unsafe_skip_copy=True)
        self._ranges = wrapper.resolve(PositionProvider)
        index = _Index()
        self.module.visit(index)
        self.parents = index.parents
        self.names = index.names
        self.literal = cache(self._literal)

    def span(self, node: cst.CSTNode) -> tuple[int, int]:
        start, end = self._ranges[node].start, self._ranges[node].end
        return self._lines[start.line - 1] + start.column, self._lines[end.line - 1] + end.column

    def start(self, node: cst.CSTNode) -> int:
        return self.span(node)[0]

    def code(self, node: cst.CSTNode) -> str:
        return self.source[slice(*self.span(node))]

    def node_at(self, offset: int) -> cst.CSTNode:
        """The innermost node around an offset."""
        node: cst.CSTNode = self.module
        while True:
            spans = ((child, *self.span(child)) for child in node.children if child in self._ranges)
            inner = next((child for child, start, end in spans if start <= offset < end), None)
            if inner is None:
                return node
            node = inner

    def ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def _literal(self, node: cst.SimpleString | cst.FormattedStringText, quoting: str) -> Chars:
        """The characters that a literal, or a stretch of an f-string, stands for."""
        start, end = self.span(node)
        if self.source[start:end] != node.value:
            raise Unparsable(start, "The parser does not keep this line as it is written.")
        if isinstance(node, cst.SimpleString):
            start, end = start + len(quoting), end - len(node.quote)
        unit = ("" if "r" in quoting else _ESCAPE) + r"\{\{|\}\}|" * ("f" in quoting) + r"\r\n|."
        is_name = isinstance(node, cst.SimpleString) and not re.search(r"\s|\\n", node.value)
        return tuple(
            Char(value, *found.span(), quoting, "name" if is_name else "text")
            for found in re.compile(unit, re.S).finditer(self.source, start, end)
            for value in _unescaped(found[0])
        )


def can_parse(source: str) -> bool:
    """Whether LibCST accepts the code."""
    try:
        ParsedModule(source)
    except (Unparsable, TooComplex, RecursionError):
        return False
    return True


def last_name(node: cst.CSTNode) -> str:
    """`c` of `a.b.c` or of `a.b.c()`."""
    node = node.func if isinstance(node, cst.Call) else node
    node = node.attr if isinstance(node, cst.Attribute) else node
    return node.value if isinstance(node, cst.Name) else ""


def keyword_of(call: cst.Call, name: str) -> cst.BaseExpression | None:
    """The argument that a call gives under a keyword."""
    return next((a.value for a in call.args if a.keyword and a.keyword.value == name), None)


def string_of(node: cst.CSTNode | None) -> str | None:
    """The text of a plain string literal."""
    if not isinstance(node, cst.SimpleString) or "b" in node.prefix:
        return None
    if "r" in node.prefix:
        return node.raw_value
    return re.sub(_ESCAPE.removesuffix("|"), lambda found: _unescaped(found[0]), node.raw_value)


def strings_under(node: cst.CSTNode) -> Iterator[tuple[cst.SimpleString, str]]:
    """Each plain string literal in a node, with its text."""
    if isinstance(node, cst.SimpleString):
        yield node, string_of(node) or ""
    elif not isinstance(node, _LEAVES):
        for child in node.children:
            yield from strings_under(child)


def code_of(node: cst.CSTNode) -> str:
    """The code of a node of any module."""
    return cst.Module([]).code_for_node(node)


def refuse_past_limits(source: str) -> None:
    """Raise TooComplex for a module that is too deep or too long to parse.

    LibCST's compiled parser would overflow the stack on it, and not raise.
    """
    chains = [0]
    """For each open bracket, the operators since the last comma."""
    branches: dict[int, int] = {}
    lambdas = 0
    # What cannot be tokenized cannot be parsed either, and the parser says where.
    with suppress(tokenize.TokenError, SyntaxError):
        lines = io.StringIO(source, newline=None)
        for count, token in enumerate(tokenize.generate_tokens(lines.readline)):
            _count(token, chains)
            lambdas = 0 if token.type == tokenize.NEWLINE else lambdas + (token.string == "lambda")
            column = token.start[1]
            if token.string in ("if", "elif"):
                branches[column] = branches.get(column, 0) + 1 if token.string == "elif" else 0
            if len(chains) > MAX_NESTING or (token.type == tokenize.INDENT and token.end[1] > 400):
                raise TooComplex(_TOO_DEEP)
            if max(sum(chains), lambdas, branches.get(column, 0)) > MAX_CHAIN:
                raise TooComplex(_TOO_LONG)
            if count > MAX_TOKENS:
                raise TooComplex(f"It is longer than the limit of {MAX_TOKENS:,} tokens.")


class _Index(cst.CSTVisitor):
    def __init__(self) -> None:
        self.parents: dict[cst.CSTNode, cst.CSTNode] = {}
        self.names: dict[str, list[cst.Name]] = defaultdict(list)
        self._path: list[cst.CSTNode] = []

    def on_visit(self, node: cst.CSTNode) -> bool:
        if self._path:
            self.parents[node] = self._path[-1]
        if isinstance(node, cst.Name):
            self.names[node.value].append(node)
        self._path.append(node)
        return not isinstance(node, _LEAVES)

    def on_leave(self, original_node: cst.CSTNode) -> None:
        self._path.pop()


def _unescaped(unit: str) -> str:
    if len(unit) == 1 or not unit.startswith("\\"):
        return unit[-1]
    try:
        return "" if unit[1] in "\r\n" else unit.encode().decode("unicode_escape")
    except UnicodeError:
        return unit


def _count(token: tokenize.TokenInfo, chains: list[int]) -> None:
    text = token.string
    if token.type == tokenize.NEWLINE or text in (",", ";"):
        chains[-1] = 0
    elif text in (")", "]", "}"):
        del chains[max(len(chains) - 1, 1) :]
    elif token.type in (tokenize.OP, tokenize.STRING) or text in _NESTING_WORDS:
        chains[-1] += 1
        if text in ("(", "[", "{"):
            chains.append(0)
    # Python 3.11 gives an f-string as one token, with the code in its fields.
    if token.type == tokenize.STRING and re.match("r?f", text, re.I):
        for field in _INSIDE_A_FIELD.findall(text):
            if sum(map(field.count, "([{")) > MAX_NESTING:
                raise TooComplex(_TOO_DEEP)
            if len(re.findall(r"\w+|\S", field)) > 2 * MAX_CHAIN:
                raise TooComplex(_TOO_LONG)
