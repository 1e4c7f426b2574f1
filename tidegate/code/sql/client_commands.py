"""Puts stand-ins in place of what the parser does not know: client commands and bind parameters.

Each stand-in is as long as what it replaces, so that offsets hold, and resolves names in the same
way. A command that may use the table stays, fails to parse, and so is handed over.
"""

import re
from collections.abc import Iterator
from itertools import pairwise

from sqlglot.tokenizer_core import Token, TokenType

from tidegate.code.sql.dialects import Rules

_QUOTED = (
    r"--[^\n]*|/\*.*?(?:\*/|\Z)|\be'(?:[^'\\]|\\.)*'|'[^']*'|\"[^\"]*\""
    r"|\$(?P<tag>\w*)\$.*?(?:\$(?P=tag)\$|\Z)"
)
_PSQL = re.compile(
    rf"{_QUOTED}|(?P<command>\\[a-z!][^\n]*\n?)"
    r"|(?P<stdin>\bfrom\s+stdin\b[^;]{0,200};)(?P<rows>.*?(?:^\\\.|\Z))",
    re.I | re.S | re.M,
)
_LINE_COMMANDS = {
    "duckdb": r"\.[a-z]+\b",
    "snowflake": r"![a-z]+\b",
    "tsql": r":(?:setvar|r|connect|on error|out|error)[ \t]",
}
_ONLY_PRINTS = re.compile(r"\W(q?echo|warn|print|d[a-z]?)\b[^\\]*$", re.I)
_BATCH_END = re.compile(r"^[ \t]*go(?:[ \t]+\d+)?[ \t]*(?=(?:--.*)?\r?$)", re.I | re.M)
_CELL_END = re.compile(r"^-- COMMAND -{10}", re.M)
_CODE_CELL = re.compile(r"^-- MAGIC %(python|scala|r|sql|sh)\b.*(\n-- MAGIC\b.*)*", re.M)
_DELIMITER = re.compile(r"^[ \t]*delimiter[ \t]+([^\w\s]+)[ \t]*(?=\r?$)", re.I | re.M)
_BIND = re.compile(r"""%s\b|%\(\w+\)s|[?:]\d+|:'\w+'|:"\w+\"""")
# These are pasted in as text, so they are only taken for a value where nothing else would fit.
_SUBSTITUTION = re.compile(
    r"\{\{\s*[\w.]+\s*\}\}|[#&]?\{\w*\}|\$\(\w+\)|&\w+|<%\s*[\w.]+\s*%>|:[a-z_]\w*", re.I
)
_MAY_HOLD_ONE = re.compile(
    r"""[%&{]|\?\d|:['"]|\$\(|\s:\w|[-+*/]=|\b(replace\s+into|stream)\b""", re.I
)
_NULLS = re.compile(r"\)\s*(ignore|respect)\s+nulls", re.I)
_STREAM = re.compile(r"stream\s*\(\s*([\w.`]+)\s*\)|stream\s+([\w`]+\.[\w.`]+)", re.I)
_WANTS_A_VALUE = frozenset(["=", "<>", "!=", "<", "<=", ">", ">=", "in", "like", "limit", "offset"])
_OPERAND_ENDS = frozenset(
    TokenType[name] for name in ("VAR", "IDENTIFIER", "NUMBER", "STRING", "R_PAREN", "R_BRACKET")
)
_ARITHMETIC = (TokenType.PLUS, TokenType.DASH, TokenType.STAR, TokenType.SLASH)


def without_client_commands(text: str, rules: Rules, mention: re.Pattern[str] | None) -> str:
    """Blank out the commands of psql, sqlcmd and the like, and end a statement at each."""

    def hidden(command: str) -> str:
        matters = mention and mention.search(command) and not _ONLY_PRINTS.match(command.lstrip())
        return command if matters else _terminator(command)

    def psql(found: re.Match[str]) -> str:
        if found["rows"]:
            return found["stdin"] + _terminator(found["rows"])
        if (command := found["command"]) and command.lower().startswith("\\copy"):
            return " " + command[1:].replace("\n", ";")
        return hidden(command) if command else found[0]

    def code_cell(cell: re.Match[str]) -> str:
        """A Databricks notebook keeps other languages in comments. Only the table's name stays."""
        found = mention and mention.search(cell[0])
        return f";%{found[0]}".rjust(found.end()).ljust(len(cell[0])) if found else cell[0]

    text = text.replace("\ufeff", " ", 1) if text.startswith("\ufeff") else text
    if "-- Databricks notebook source" in text:
        text = _CODE_CELL.sub(code_cell, _CELL_END.sub(lambda found: _terminator(found[0]), text))
    if rules.family in ("tsql", ""):
        text = _BATCH_END.sub(lambda found: _terminator(found[0]), text)
    if rules.name in ("postgres", "redshift") and "\\" in text:
        text = _PSQL.sub(psql, text)
    if opening := _LINE_COMMANDS.get(rules.name):
        # Only between statements: inside one, a line may well begin with `.method()` or `!`.
        pattern = rf"(\A|;)((?:\s*^(?:--|{opening}).*)+)"
        lines = re.compile(rf"^{opening}.*", re.I | re.M)
        if lines.search(text):
            text = re.sub(
                pattern,
                lambda found: found[1] + lines.sub(lambda line: hidden(line[0]), found[2]),
                text,
                flags=re.I | re.M,
            )
    return _with_semicolons(text) if rules.name == "mysql" else text


def as_kind(token: Token, kind: TokenType, text: str = "", end: int = 0) -> Token:
    """A token of another kind in the same place."""
    return Token(kind, text or token.text, token.line, token.col, token.start, end or token.end, [])


def with_stand_ins(tokens: list[Token], script: str, family: str) -> list[Token]:
    """Replace bind parameters, streams, REPLACE INTO and `+=` by plain SQL."""
    if family == "bigquery" and _NULLS.search(script, tokens[0].start, tokens[-1].end + 1):
        tokens = _with_calls_bracketed(tokens)
    if not _MAY_HOLD_ONE.search(script, tokens[0].start, tokens[-1].end + 1):
        return tokens
    tokens = _streams_as_tables(tokens, script)
    if [token.token_type for token in tokens[:2]] == [TokenType.REPLACE, TokenType.INTO]:
        tokens = [as_kind(tokens[0], TokenType.INSERT), *tokens[1:]]
    tokens = list(_parameters_as_names(tokens, script))
    return list(_plain_assignments(tokens)) if family == "tsql" else tokens


def _terminator(replaced: str) -> str:
    return ";".ljust(len(replaced))


def _with_semicolons(text: str) -> str:
    """Undo MySQL's `DELIMITER //`."""
    for delimiter in {found[1] for found in _DELIMITER.finditer(text)}:
        text = re.sub(
            rf"(?im)^[ \t]*delimiter[ \t]+{re.escape(delimiter)}[ \t]*(?=\r?$)"
            rf"|{re.escape(delimiter)}(?=[ \t]*\r?$)",
            lambda found: _terminator(found[0]),
            text,
        )
    return text


def _with_calls_bracketed(tokens: list[Token]) -> list[Token]:
    """`(dataset.f(a)) IGNORE NULLS`, since the compiled parser fails without the brackets."""
    result: list[Token] = []
    opened: list[int] = []
    for token, following in pairwise([*tokens, tokens[0]]):
        result.append(token)
        if token.token_type is TokenType.L_PAREN:
            opened.append(len(result) - 1)
        elif token.token_type is TokenType.R_PAREN and opened:
            first = name = opened.pop() - 1
            while first > 1 and result[first - 1].token_type is TokenType.DOT:
                first -= 2
            if first < name and following.text.lower() in ("ignore", "respect"):
                result.insert(first, as_kind(result[first], TokenType.L_PAREN, "("))
                result.append(token)
    return result


def _streams_as_tables(tokens: list[Token], script: str) -> list[Token]:
    """Databricks' `FROM STREAM(orders)` has the columns of `FROM orders`."""
    for before, token in pairwise(list(tokens)):
        if before.text.lower() in ("from", "join") and (
            found := _STREAM.match(script, token.start)
        ):
            name = range(*found.span(found.lastindex or 0))
            whole = range(*found.span())
            tokens = [each for each in tokens if each.start in name or each.start not in whole]
    return tokens


def _parameters_as_names(tokens: list[Token], script: str) -> Iterator[Token]:
    """A name such as `%(amount)s` fits wherever a parameter does, and is no table's column."""
    previous = tokens[0]
    yield previous
    for token in tokens[1:]:
        if token.start <= previous.end and previous.token_type is TokenType.VAR:
            continue
        end = _end_of_parameter(script, token, previous)
        text = script[token.start : end]
        previous = as_kind(token, TokenType.VAR, text, end - 1) if end else token
        yield previous


def _end_of_parameter(script: str, token: Token, previous: Token) -> int:
    if found := _BIND.match(script, token.start):
        # `a %s` is a remainder, and Snowflake's `a:"key"` a path.
        is_operator = previous.token_type in _OPERAND_ENDS or previous.end + 1 == token.start
        is_value = previous.text.lower() in (*_WANTS_A_VALUE, "(", ",") or "(" in found[0]
        return found.end() if is_value or not is_operator else 0
    if found := _SUBSTITUTION.match(script, token.start):
        word = previous.text.lower()
        is_qualifier = word in ("from", "join", "into") and script.startswith(".", found.end())
        return found.end() if word in _WANTS_A_VALUE or is_qualifier else 0
    return 0


def _plain_assignments(tokens: list[Token]) -> Iterator[Token]:
    """T-SQL's `a += 1` as `a = x + 1`."""
    remaining = iter(enumerate(tokens))
    for index, token in remaining:
        following = tokens[index + 1 : index + 2]
        if token.token_type in _ARITHMETIC and following and following[0].text == "=":
            yield next(remaining)[1]
            yield as_kind(token, TokenType.VAR, f"{token.text}=")
        yield token
