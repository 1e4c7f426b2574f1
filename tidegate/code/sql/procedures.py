"""Finds the plain statements inside procedural code, which the parser does not read.

What lies between them (headers, conditions, declarations) is scaffolding. It is never edited.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlglot.tokenizer_core import Token, TokenType

from tidegate.code.sql.client_commands import as_kind
from tidegate.code.words import word_set

_CHANGES = word_set("select insert update delete merge")
_STARTERS = _CHANGES | word_set("with perform create alter drop truncate grant revoke")
_CONTROL = word_set(
    "assert begin call case declare do else elseif elsif end exception exec execute explain for if"
    " let loop open prepare print repeat return set unload when while"
)
_TSQL_ENDERS = _STARTERS | word_set(
    "begin break close commit continue deallocate declare else end exec execute goto if open print"
    " raiserror return rollback set throw use waitfor while"
)
_CONTINUES = word_set("all as except for intersect on union")
_DECLARES = word_set("declare for function let macro procedure")
_NOT_A_VARIABLE = word_set("dumpfile outfile table temp temporary unlogged")
_ROUTINE = re.compile(
    r"(create|alter) (or \w+ )?(definer .*?|temp\w* |secure |table )?"
    r"(function|proc|procedure|task|trigger|event)\b"
)
_VIEW_OPTION = re.compile(r" with( no)? data$| with( local| cascaded)? check option$")
_OTHER_LANGUAGE = re.compile(r"\blanguage (?!(sql|plpgsql)\b)")
DECLARATION = re.compile(r"\b(declare|function|let|macro|procedure)\b", re.I)
"""Any word that could declare a variable or a parameter."""


class Piece(NamedTuple):
    """One plain statement, or the scaffolding between two."""

    tokens: list[Token]
    is_scaffolding: bool = False


def word(token: Token) -> str:
    """The token in lower case, or a quote mark for any quoted name or string."""
    kind = token.token_type
    return "'" if kind is TokenType.IDENTIFIER or "STRING" in kind.name else token.text.lower()


def defines_routine(tokens: Sequence[Token]) -> bool:
    """Whether the statement creates or alters a function, procedure, trigger, task or event."""
    return _ROUTINE.match(" ".join(map(word, tokens[:12]))) is not None


def opens_a_block(tokens: Sequence[Token]) -> bool:
    """Whether the statement is procedural code, which may hold other statements."""
    is_label_or_assignment = len(tokens) > 1 and word(tokens[1]) in (":", ":=")
    return word(tokens[0]) in _CONTROL or is_label_or_assignment or defines_routine(tokens)


def body_of(tokens: Sequence[Token]) -> int | None:
    """The index of the string that holds a routine's SQL."""
    words = [word(token) for token in tokens]
    code = " ".join(t.text.lower() if len(t.text) < 20 else "" for t in tokens)
    if _OTHER_LANGUAGE.search(code):
        return None
    for index, current in enumerate(words):
        before, after = words[:index], words[index + 1 : index + 2]
        if current == "'" and tokens[index].token_type is not TokenType.IDENTIFIER:
            is_body = (
                (before[-1:] == ["as"] and defines_routine(tokens))
                or before in (["do"], ["do", "language", "plpgsql"], ["unload", "("])
                or (before == ["execute", "immediate"] and not after)
            )
            if is_body and after != ["||"]:
                return index
        if index > 2 and not defines_routine(tokens):
            break
    return None


def pieces(tokens: list[Token], *, is_tsql: bool) -> Iterator[Piece]:
    """Divide the tokens between two semicolons into statements and scaffolding."""
    words = [word(token) for token in tokens]
    at = since = depth = 0
    while at < len(tokens):
        if _starts_a_statement(tokens, words, at, depth):
            if at > since:
                yield Piece(tokens[since:at], is_scaffolding=True)
            since = _end_of_statement(words, at, is_tsql=is_tsql)
            yield Piece(tokens[at:since])
            at = since
        else:
            depth += (words[at] == "(") - (words[at] == ")")
            at += 1
    if since < len(tokens):
        yield Piece(tokens[since:], is_scaffolding=True)


def _starts_a_statement(tokens: list[Token], words: list[str], at: int, depth: int) -> bool:
    current, previous = words[at], words[at - 1] if at else ""
    if current == "replace":
        return words[at + 1 : at + 2] == ["into"]
    if current not in _STARTERS or previous in (".", "@", "#"):
        return False
    if current == "with":
        following = words[at + 1 : at + 4]
        return following[:1] == ["recursive"] or following[1:2] in (["as"], ["("])
    if depth:
        return current == "select" and previous == "("
    if current in ("create", "alter"):
        return previous != "or" and not defines_routine(tokens[at : at + 12])
    # The events of a trigger, and T-SQL's `IF UPDATE(a)`.
    is_event = previous in ("after", "before", "of", "or", ",", "if")
    return current == "select" or not (is_event or previous == "for")


def _end_of_statement(words: list[str], start: int, *, is_tsql: bool) -> int:
    depth = cases = 0
    seen = {words[start]}
    in_a_loop_header = start > 0 and words[start - 1] == "in"
    for at in range(start + 1, len(words)):
        current = words[at]
        depth += (current == "(") - (current == ")")
        if depth < 0:
            return at
        if depth or words[at - 1] in (".", "@", "#"):
            continue
        if cases or current == "case":
            cases += (current == "case") - (current == "end")
        elif (current == "loop" and in_a_loop_header) or (is_tsql and _ends(words, at, seen)):
            return at
        else:
            seen.add(current)
    option = _VIEW_OPTION.search(" " + " ".join(words[-4:]))
    return len(words) - len(option[0].split()) if option else len(words)


def _ends(words: list[str], at: int, seen: set[str]) -> bool:
    """Whether a word starts T-SQL's next statement, which needs no semicolon before it."""
    current, previous = words[at], words[at - 1]
    if current not in _TSQL_ENDERS or current == "with" or seen & {"merge", "grant", "revoke"}:
        return False
    if current in _CHANGES and (previous in _CONTINUES or ("with" in seen and not seen & _CHANGES)):
        return False
    if current in ("select", "exec", "execute"):
        return "insert" not in seen or bool(seen & {"select", "values", "exec", "execute"})
    if current == "set":
        return "set" in seen or not seen & {"update", "alter"}
    if current in ("alter", "drop"):
        return "alter" not in seen or words[at + 1 : at + 2] == ["table"]
    return not (current == "if" and "drop" in seen and words[at - 2] == "drop")


def as_plain_sql(tokens: list[Token]) -> list[Token]:
    """Remove a statement's `INTO variables`, and put SELECT for PL/pgSQL's PERFORM."""
    words = [word(token) for token in tokens]
    if words[0] == "perform":
        return [as_kind(tokens[0], TokenType.SELECT), *tokens[1:]]
    if words[0] == "create":
        return tokens
    for at in range(1, len(words)):
        if words[at] == "into" and words[at - 1] not in ("insert", "merge", "ignore", "overwrite"):
            if words[0] not in ("select", "with") and "returning" not in words[:at]:
                break
            if _NOT_A_VARIABLE.intersection(words[at + 1 : at + 2]):
                break
            end = at + 1 + (words[at + 1 : at + 2] == ["strict"])
            while end < len(words) and (
                words[end] in (",", ".", ":", "@")
                or words[end - 1] in (",", ".", ":", "@", "into", "strict")
            ):
                end += 1
            return tokens[:at] + tokens[end:]
    return tokens


def declared_names(tokens: Sequence[Token], *, is_scaffolding: bool) -> Iterator[str]:
    """The variables and parameters that these tokens declare: maybe too many, never too few."""
    declaring = is_scaffolding
    previous = ""
    for token in tokens:
        current = word(token)
        if current in _DECLARES and (current != "for" or not previous):
            declaring = True
        elif current in _CHANGES and not is_scaffolding:
            declaring = False
        elif (
            declaring and previous not in (".", "@", ":") and "STRING" not in token.token_type.name
        ):
            yield token.text.lower()
        previous = current
