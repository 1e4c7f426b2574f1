"""Splits a script into statements, and parses those that may have to do with the table."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from tidegate.patching.sql.dialects import Rules
from tidegate.patching.sql.limits import TOO_DEEP, past_a_limit
from tidegate.patching.sql.outcome import Problem

_BATCH_END = re.compile(r"^[ \t]*go[ \t]*(?=\r?$)", re.I | re.M)

# sqlglot warns about each statement that it keeps as text. We report those ourselves.
logging.getLogger("sqlglot").addFilter(lambda record: "Falling back" not in str(record.msg))


@dataclass(eq=False)
class Statement:
    script: str
    tokens: list[Token]
    rules: Rules
    tree: exp.Expr | None = None
    failure: Problem | None = None
    """With neither a tree nor a failure, the statement does not mention the table."""
    text: str = ""
    """With the comments around it."""
    start: int = 0

    @property
    def words(self) -> list[str]:
        return [token.text for token in self.tokens]


def read_script(
    text: str, dialects: Sequence[Rules], mention: re.Pattern[str] | None
) -> list[Statement]:
    """Read in the first dialect that parses it all, or else in the one that parses most."""
    attempts = []
    for rules in dialects:
        statements = _read(text, rules, mention)
        failures = sum(len(s.text) for s in statements if s.failure)
        if not failures:
            return statements
        attempts.append((failures, statements))
    return min(attempts, key=lambda attempt: attempt[0])[1]


def _read(text: str, rules: Rules, mention: re.Pattern[str] | None) -> list[Statement]:
    # Each stand-in is as long as what it replaces, so that offsets hold.
    readable = text.replace("\ufeff", " ", 1) if text.startswith("\ufeff") else text
    if rules.family in ("tsql", ""):
        readable = _BATCH_END.sub(lambda batch_end: ";".ljust(len(batch_end[0])), readable)
    try:
        tokens = rules.parser.tokenize(readable)
    except SqlglotError:
        found = mention.search(text) if mention else None
        reason = "It cannot be parsed: a quote or a comment is never closed."
        failure = Problem(found.start() if found else 0, reason)
        return [Statement(text, [], rules, failure=failure, text=text)]
    statements = []
    for start, end, chunk in _split(tokens, len(text)):
        statement = Statement(readable, chunk, rules, text=readable[start:end], start=start)
        if mention is None or (mention.search(statement.text) and _mentions(chunk, mention)):
            _parse(statement)
        statements.append(statement)
    return statements


def _mentions(tokens: list[Token], mention: re.Pattern[str]) -> bool:
    """Leaves out comments. The backtick is for the pattern of a wildcard table."""
    return mention.search("` ".join(token.text for token in tokens) + "`") is not None


def _split(tokens: list[Token], length: int) -> Iterator[tuple[int, int, list[Token]]]:
    start, first = 0, 0
    for index, token in enumerate(tokens):
        if token.token_type is TokenType.SEMICOLON:
            if index > first:
                yield start, token.start, tokens[first:index]
            start, first = token.end + 1, index + 1
    if first < len(tokens):
        yield start, length, tokens[first:]


def _parse(statement: Statement) -> None:
    start = statement.tokens[0].start
    if refusal := past_a_limit(statement.tokens):
        statement.failure = refusal
        return
    try:
        tree = statement.rules.parser.parser().parse(statement.tokens, statement.script)[0]
    except ParseError as error:
        statement.failure = _parse_problem(statement, error)
    except RecursionError:
        statement.failure = Problem(start, TOO_DEEP)
    except (SqlglotError, AttributeError, IndexError, KeyError, TypeError, ValueError):
        # The parser's builders raise these on arguments that they do not expect.
        statement.failure = Problem(start, "It cannot be parsed.")
    else:
        # A lone expression is the parser's reading of a statement that it does not know.
        is_statement = isinstance(tree, exp.Query) or not isinstance(
            tree, exp.Alias | exp.Condition
        )
        if tree is not None and is_statement and not tree.find(exp.Command):
            statement.tree = tree
        else:
            reason = f"This {statement.tokens[0].text[:40].upper()} statement cannot be parsed."
            statement.failure = Problem(start, reason)


def _parse_problem(statement: Statement, error: ParseError) -> Problem:
    detail = error.errors[0] if error.errors else {}
    place = (detail.get("line"), detail.get("col"))
    token = next((t for t in statement.tokens if (t.line, t.col) == place), statement.tokens[0])
    dialect = f" as {statement.rules.family} SQL" if statement.rules.family else ""
    return Problem(token.start, f"It cannot be parsed{dialect}, near {token.text[:40]!r}.")
