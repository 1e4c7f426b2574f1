"""Splits a script into statements, and parses those that may use a table.

Limits are checked on tokens, because the compiled parser overflows the stack instead of raising.
"""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from tidegate.code.problems import Problem, unreadable
from tidegate.code.sql import procedures
from tidegate.code.sql.client_commands import with_stand_ins, without_client_commands
from tidegate.code.sql.dialects import Rules, rules_to_try
from tidegate.code.sql.remote_queries import remote_queries, without_remote_queries
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName

MAX_NESTING = 60
# The parser's time doubles with each one, since it may be the start of a nested join.
MAX_OPEN_JOINS = 12
TOO_DEEP = f"It is nested more deeply than the limit of {MAX_NESTING} levels."
TOO_MANY_JOINS = f"It has more joins in a row without ON than the limit of {MAX_OPEN_JOINS}."
_RUNS_TEXT = re.compile(r"\b(exec|execute|prepare|sp_\w+|identifier)\b|\btable\s*\(\s*[$:]", re.I)
SPACED_NAME = r"""((?:(?:"[^"]*"|\S+) \. )*(?:"[^"]*"|\S+))"""
"""A pattern that captures a table's name in `Statement.spaced`, for `TableName.parse`."""
_ROUGH_TOKEN = re.compile(r"""('[^']*'|"[^"]*")|--[^\n]*|/\*.*?\*/|{#.*?#}|(\w+|\S)""", re.S)
_MESSAGES = ("exception", "info", "log", "notice", "print", "raiserror", "return", "warning")

# sqlglot warns about each statement that it keeps as text. We report those ourselves.
logging.getLogger("sqlglot").addFilter(lambda record: "Falling back" not in str(record.msg))


def _kinds(names: str) -> frozenset[TokenType]:
    return frozenset(TokenType[name] for name in names.split())


_OPENERS = _kinds("L_PAREN L_BRACKET L_BRACE CASE")
_CLOSERS = _kinds("R_PAREN R_BRACKET R_BRACE END")
_PREFIXES = _kinds("NOT DASH PLUS TILDE")
# These nest without brackets: `a -> b -> c`, `array<array<int>>`.
_LINKS = _kinds("ARROW COLON_EQ DCOLON INTERVAL LT")
_ENDS_A_CHAIN = _kinds("AND COMMA DASH DPIPE JOIN OR PLUS SELECT STAR WHEN")
_CLOSES_JOINS = _kinds("COMMA CROSS NATURAL ON SELECT USING")


def past_a_limit(tokens: list[Token]) -> Problem | None:
    """The first place where a statement is nested or joined too deeply to parse safely."""
    depth = prefixes = links = joins = 0
    for token in tokens:
        kind = token.token_type
        depth += (kind in _OPENERS) - (kind in _CLOSERS)
        prefixes = prefixes + 1 if kind in _PREFIXES else 0
        links = 0 if kind in _ENDS_A_CHAIN else links + (kind in _LINKS)
        joins = 0 if kind in _CLOSES_JOINS else joins + (kind is TokenType.JOIN)
        if depth + prefixes + links > MAX_NESTING:
            return unreadable(token.start, TOO_DEEP)
        if joins > MAX_OPEN_JOINS:
            return unreadable(token.start, TOO_MANY_JOINS)
    return None


@dataclass(eq=False)
class Statement:
    """One statement of a script, with its tree if it was parsed."""

    script: str
    tokens: list[Token]
    rules: Rules
    tree: exp.Expr | None = None
    failure: Problem | None = None
    """With neither a tree nor a failure, the statement does not mention the table."""
    text: str = ""
    """With the comments around it."""
    start: int = 0
    in_block: bool = False
    """It is a part of procedural code."""
    in_string: bool = False
    enclosing_quote: str = ""
    """For a query that is sent to another database, the mark that ends its string."""
    is_scaffolding: bool = False
    variables: frozenset[str] = frozenset()
    """Lower-case names that the script may declare, and that a column could be taken for."""

    @property
    def words(self) -> list[str]:
        """The text of each token, without its quotes."""
        return [token.text for token in self.tokens]

    def spaced(self, limit: int | None = None) -> str:
        """The first tokens with spaces between them, for patterns to match.

        A quoted name keeps its quotes only if it holds a dot, which then does not split it.
        """
        return " ".join(
            str(TableName([token.text]))
            if token.token_type is TokenType.IDENTIFIER and self.script[token.start] != "`"
            else token.text
            for token in self.tokens[:limit]
        )


def read_script(
    text: str, dialects: Sequence[Rules], mention: re.Pattern[str] | None
) -> list[Statement]:
    """Split a script, and parse the statements that hold `mention`, or all if that is None.

    It is read in the first dialect that parses it all, or else in the one that parses most.
    """
    attempts = []
    for rules in dialects:
        statements = _read(text, rules, mention)
        failures = sum(len(s.text) for s in statements if s.failure)
        if not failures:
            return statements
        attempts.append((failures, statements))
    return min(attempts, key=lambda attempt: attempt[0])[1]


def rough_tokens(code: str) -> list[str]:
    """Split code that may not parse into words, strings and signs, without comments or layout."""
    return [quoted or plain for quoted, plain in _ROUGH_TOKEN.findall(code) if quoted or plain]


def _read(text: str, rules: Rules, mention: re.Pattern[str] | None) -> list[Statement]:
    readable = without_client_commands(text, rules, mention)
    try:
        tokens = rules.parser.tokenize(readable)
    except SqlglotError:
        found = mention.search(text) if mention else None
        reason = "It cannot be parsed: a quote or a comment is never closed."
        failure = unreadable(found.start() if found else 0, reason)
        return [Statement(text, [], rules, failure=failure, text=text)]
    statements: list[Statement] = []
    for start, end, chunk in _split(tokens, 0, len(text)):
        statement = Statement(readable, chunk, rules, text=readable[start:end], start=start)
        if mention is None:
            _parse(statement)
        elif mention.search(statement.text) and _mentions(chunk, mention):
            statements += _with_inner_statements(statement, mention)
            continue
        statements.append(statement)
    if rules.name != "tsql" and procedures.DECLARATION.search(readable):
        _note_variables(statements)
    return statements


def reread(statement: Statement, text: str) -> Statement | None:
    """Parse an edited text as the statement that it replaces was. None unless it is just one."""
    try:
        tokens = _tokens(text, statement.rules, 0)
    except SqlglotError:
        return None
    if [chunk for *_, chunk in _split(tokens, 0, len(text))] != [tokens]:
        return None
    tokens = without_remote_queries(tokens, text)
    edited = replace(statement, script=text, tokens=tokens, text=text, start=0, tree=None)
    _parse(edited)
    return edited if edited.tree else None


def _with_inner_statements(whole: Statement, mention: re.Pattern[str]) -> list[Statement]:
    """Parse a statement, and those that it holds as procedural code or sends elsewhere."""
    remote = list(remote_queries(whole.tokens, whole.script))
    whole.tokens = without_remote_queries(whole.tokens, whole.script)
    _parse(whole)
    if _may_hold_statements(whole):
        return _taken_apart(whole, mention)
    return [whole, *(_remote(whole, token, mention) for token in remote)]


def _remote(outer: Statement, string: Token, mention: re.Pattern[str]) -> Statement:
    """The query in a string, in the first dialect that parses it: its engine is unknown."""
    start = outer.script.rindex(string.text, 0, string.end)
    text = string.text.rstrip().removesuffix(";")
    inner = replace(outer, tokens=[], tree=None, text=text, start=start, in_string=True)
    inner.enclosing_quote = outer.script[string.end]
    for rules in rules_to_try(None) if mention.search(text) else ():
        inner.rules, inner.failure = rules, None
        try:
            inner.tokens = _tokens(text, rules, start)
        except SqlglotError:
            inner.tokens, inner.failure = [], unreadable(start, "It cannot be parsed.")
        else:
            _parse(inner)
        if inner.tree:
            break
    return inner


def _may_hold_statements(statement: Statement) -> bool:
    if procedures.opens_a_block(statement.tokens):
        return True
    return statement.failure is not None and not past_a_limit(statement.tokens)


def _taken_apart(whole: Statement, mention: re.Pattern[str]) -> list[Statement]:
    """The statements inside procedural code and the scaffolding between them, or else the whole."""
    try:
        tokens = _tokens(whole.text, whole.rules, whole.start)
        is_block = procedures.opens_a_block(tokens)
        parts = list(_parts(replace(whole, tokens=tokens, in_block=is_block)))
    except SqlglotError:
        return [whole]
    # Any other statement may give a query inside it names to refer to.
    if parts[0].is_scaffolding and not is_block and whole.rules.name != "tsql":
        return [whole]
    for part in parts:
        if part.is_scaffolding:
            part.failure = _use_in_scaffolding(part, mention)
        elif _mentions(part.tokens, mention):
            _parse(part)
    return parts


def _parts(whole: Statement) -> Iterator[Statement]:
    def part(tokens: list[Token], start: int, end: int, **flags: Any) -> Statement:
        text = whole.script[start:end]
        return replace(
            whole, tokens=tokens, tree=None, failure=None, text=text, start=start, **flags
        )

    tokens, end = whole.tokens, whole.start + len(whole.text)
    at = None if whole.in_string else procedures.body_of(tokens)
    # A string with escapes in it is not spelled as its content is, and stays closed.
    inside = -1 if at is None else whole.script.rfind(tokens[at].text, 0, tokens[at].end)
    if at is not None and inside > tokens[at].start:
        body = tokens[at].text
        yield part(tokens[:at] + tokens[at + 1 :], whole.start, end, is_scaffolding=True)
        inner = _tokens(body, whole.rules, inside)
        for first, last, chunk in _split(inner, inside, inside + len(body)):
            yield from _parts(part(chunk, first, last, in_string=True))
        return
    pieces = list(procedures.pieces(tokens, is_tsql=whole.rules.name == "tsql"))
    edges = [whole.start, *(piece.tokens[0].start for piece in pieces[1:]), end]
    for piece, (first, last) in zip(pieces, pairwise(edges), strict=True):
        yield part(piece.tokens, first, last, is_scaffolding=piece.is_scaffolding)


def _tokens(text: str, rules: Rules, offset: int) -> list[Token]:
    tokens = rules.tokenize_commands(text)
    for token in tokens:
        token.start += offset
        token.end += offset
    return tokens


def _use_in_scaffolding(part: Statement, mention: re.Pattern[str]) -> Problem | None:
    """Find a trigger on the table, a use of its row type, or SQL that is put together as text."""
    is_message = False
    for token in part.tokens:
        if _mentions([token], mention):
            if "STRING" not in token.token_type.name:
                reason = "Procedural code around statements is not analysed."
                return Problem.unknown(FindingKind.UNSUPPORTED, token.start, reason)
            if not is_message and (" " in token.text or _RUNS_TEXT.search(part.script)):
                reason = "SQL inside this string is not analysed."
                return Problem.unknown(FindingKind.RUNTIME, token.start, reason)
        is_message = token.text.lower() in _MESSAGES or (is_message and token.text == "(")
    return None


def _note_variables(statements: list[Statement]) -> None:
    variables = frozenset(
        name
        for each in statements
        for name in procedures.declared_names(each.tokens, is_scaffolding=each.is_scaffolding)
    )
    for statement in statements:
        statement.variables = variables


def _mentions(tokens: list[Token], mention: re.Pattern[str]) -> bool:
    """Whether the code matches, comments aside. The backtick is for a wildcard table's pattern."""
    return mention.search("` ".join(token.text for token in tokens) + "`") is not None


def _split(tokens: list[Token], start: int, end: int) -> Iterator[tuple[int, int, list[Token]]]:
    first = 0
    for index, token in enumerate(tokens):
        if token.token_type is TokenType.SEMICOLON:
            if index > first:
                yield start, token.start, tokens[first:index]
            start, first = token.end + 1, index + 1
    if first < len(tokens):
        yield start, end, tokens[first:]


def _parse(statement: Statement) -> None:
    start = statement.tokens[0].start
    if refusal := past_a_limit(statement.tokens):
        statement.failure = refusal
        return
    tokens, rules = statement.tokens, statement.rules
    if statement.in_block and rules.name != "tsql":
        tokens = procedures.as_plain_sql(tokens)
    tokens = with_stand_ins(tokens, statement.script, rules.name)
    try:
        tree = rules.parser.parser().parse(tokens, statement.script)[0]
    except ParseError as error:
        statement.failure = _parse_problem(statement, error)
    except RecursionError:
        statement.failure = unreadable(start, TOO_DEEP)
    except (SqlglotError, AttributeError, IndexError, KeyError, TypeError, ValueError):
        # The parser's builders raise these on arguments that they do not expect.
        statement.failure = unreadable(start, "It cannot be parsed.")
    else:
        # A lone expression is the parser's reading of a statement that it does not know.
        is_statement = isinstance(tree, exp.Query) or not isinstance(
            tree, exp.Alias | exp.Condition
        )
        # The parser forgives a missing bracket after CAST, which no engine does.
        kinds = [token.token_type for token in tokens]
        is_whole = kinds.count(TokenType.L_PAREN) == kinds.count(TokenType.R_PAREN)
        if tree is not None and is_statement and is_whole and not tree.find(exp.Command):
            statement.tree = tree
            if kinds.count(TokenType.FROM) > kinds.count(TokenType.SELECT):
                _place_implied_stars(tree, tokens)
        else:
            reason = f"This {statement.tokens[0].text[:40].upper()} statement cannot be parsed."
            statement.failure = unreadable(start, reason)


def _place_implied_stars(tree: exp.Expr, tokens: list[Token]) -> None:
    """Give the star that the parser makes up for a bare `FROM t` a position in this text."""
    written = {token.start for token in tokens if token.token_type is TokenType.STAR}
    for star in tree.find_all(exp.Star):
        if star.meta_get("start") not in written:
            name = star.parent.find(exp.Identifier) if star.parent else None
            star.meta.update(start=name.meta_get("start") if name else None, end=None)


def _parse_problem(statement: Statement, error: ParseError) -> Problem:
    detail = error.errors[0] if error.errors else {}
    place = (detail.get("line"), detail.get("col"))
    token = next((t for t in statement.tokens if (t.line, t.col) == place), statement.tokens[0])
    dialect = f" as {statement.rules.family} SQL" if statement.rules.family else ""
    return unreadable(token.start, f"It cannot be parsed{dialect}, near {token.text[:40]!r}.")
