"""What the tokens of a statement that cannot be parsed still show about its use of a table."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sqlglot.tokenizer_core import Token, TokenType

from tidegate.code.sql.procedures import word
from tidegate.code.sql.schemas import Tables
from tidegate.code.sql.script import Statement
from tidegate.code.words import Words, word_set
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName

_LISTS_VALUES = word_set("select where having qualify when values") | {
    *("group by", "order by", "partition by", "cluster by")
}
_LISTS_TABLES = word_set("from join into update table using references clone like to")
_TAKES_A_NAME = word_set("identifier table query_table object_id call exec execute")
_TAKES_ROWS = word_set("natural columns pivot unpivot match_recognize returning |> rowtype")
_BEFORE_A_STAR = word_set("select distinct all struct value , . (")
_AFTER_A_STAR = word_set("from , except exclude replace rename ilike into )")
_AFTER_A_TABLE = word_set(
    "where join left right inner outer full cross on using union except intersect limit having"
    " qualify window for with tablesample at , )"
) | {"group by", "order by", ""}
_BEFORE_A_TABLE = word_set("only lateral stream table (")
_QUALIFIER = re.compile(r"""(?<![\w%$&@#:{])(\w+)["`\]]?\.["`\[]?$""")
_LONGEST_NAME = 300
_QUERY_WORD = re.compile(r"\b(select|insert|update|delete|merge)\b", re.I)
_TABLE_IN_TEXT = re.compile(
    r"""(?:\b(?:from|join|update|into|using|table)\s+|,\s*)(?=([^\s,();'\\]+))""", re.I
)


class _Name(NamedTuple):
    """A dotted name, from the token at `first` up to the one at `end`."""

    path: TableName
    first: int
    end: int


def may_name_target(statement: Statement, tables: Tables) -> bool:
    """Whether the target may stand in the statement as a table.

    Another schema's namesake, a column, an alias, a CTE, prose and comments do not count.
    """
    if not statement.tokens:
        return _spells_target(statement.text, tables)
    is_run_as_text = statement.failure and statement.failure.kind is FindingKind.RUNTIME
    if is_run_as_text and any(_spells_target(text, tables) for text in statement.words):
        return True
    return any(_places_of_target(statement, tables)) or is_in_a_string(statement, tables)


def may_use_watched(statement: Statement, tables: Tables) -> bool:
    """False only for a query that spells no watched name, and takes no whole row of the target."""
    words = [*map(word, statement.tokens), "", ""]
    if statement.is_scaffolding or "select" not in words or is_in_a_string(statement, tables):
        return True
    if Words(tables.watched).occur_in(" ".join(statement.words)):
        return True
    if _TAKES_ROWS.intersection(words) or _has_star(words) or _starts_with_from(words):
        return True
    return not all(
        _is_read_by_column(place, statement, words)
        for place in _places_of_target(statement, tables)
    )


def holds_sql_on_target(token: Token, tables: Tables) -> bool:
    """Whether a token is a string with SQL in it that may use the target."""
    text = token.text
    if not (_is_string(token) and tables.mention.search(text) and _QUERY_WORD.search(text)):
        return False
    names = map(TableName.parse, _TABLE_IN_TEXT.findall(text))
    return any(tables.is_target([*map(_if_plain, name[:-1]), name.table]) for name in names)


def _spells_target(text: str, tables: Tables) -> bool:
    """Whether a text has the target's name anywhere, other than after another schema's."""
    for found in tables.mention.finditer(text):
        schema = _QUALIFIER.search(text[max(found.start() - _LONGEST_NAME, 0) : found.start()])
        if not schema or "*" in found[0] or tables.is_target([schema[1], found[0]]):
            return True
    return False


def _if_plain(qualifier: str) -> str:
    """Nothing for a part of a name that is filled in, as by `format('%I.orders', ...)`."""
    return qualifier if re.fullmatch(r"[\w -]*", qualifier) else ""


def _is_string(token: Token) -> bool:
    return "STRING" in token.token_type.name


def is_in_a_string(statement: Statement, tables: Tables) -> bool:
    """Whether a string holds SQL on the target, or gives its name to something that takes one."""
    takes_names = not _TAKES_A_NAME.isdisjoint(map(word, statement.tokens))
    for before, token in zip(statement.tokens, statement.tokens[1:], strict=False):
        if holds_sql_on_target(token, tables):
            return True
        if _is_string(token) and tables.is_target(name := TableName.parse(token.text)):
            is_argument = takes_names and before.text in ("(", ",", "=>")
            if len(name) > 1 or is_argument or word(before) in _LISTS_TABLES - {"like", "to"}:
                return True
    return False


def _places_of_target(statement: Statement, tables: Tables) -> Iterator[_Name]:
    words = [*map(word, statement.tokens), "", ""]
    among_values = list(_among_values(words))
    hidden_from = len(words)
    for name in _names(statement):
        # `raw.orders.amount%type` names the table too.
        paths = [name.path, name.path[:-1]] if len(name.path) > 2 else [name.path]
        if not any(map(tables.is_target, paths)):
            continue
        if len(name.path) > 1:
            yield name
        elif words[name.end : name.end + 2] == ["as", "("] and words[name.first - 1] != "table":
            hidden_from = _closing(words, name.end + 1)
        elif name.first < hidden_from and not _is_alias(words, name.first):
            # With no FROM, it is not known where the select list ends.
            yield from [] if among_values[name.first] and "from" in words else [name]


def _names(statement: Statement) -> Iterator[_Name]:
    """Each run of tokens that dots join. A wildcard's star belongs to the name that it touches."""
    tokens, first = statement.tokens, 0
    for end in range(1, len(tokens) + 1):
        if end < len(tokens) and _continues(tokens[end - 1], tokens[end]):
            continue
        run = tokens[first:end]
        if not any(map(_is_string, run)):
            path = TableName.parse("".join(token.text for token in run))
            if path.table != "*" or len(run) == 1 < len(path):
                yield _Name(path, first, end)
        first = end


def _continues(before: Token, token: Token) -> bool:
    if before.token_type is TokenType.DOT:
        return True
    is_name = before.token_type is TokenType.IDENTIFIER or before.text[-1:].isalnum()
    is_wildcard = token.token_type is TokenType.STAR and token.start == before.end + 1
    return (is_name or before.text.endswith("_")) and (is_wildcard or token.text == ".")


def _among_values(words: list[str]) -> Iterator[bool]:
    """For each word, whether it stands in a clause that lists values and no tables."""
    clauses = [False]
    for current in words:
        yield clauses[-1]
        if current == "(":
            clauses.append(clauses[-1])
        elif current == ")" and len(clauses) > 1:
            clauses.pop()
        elif current in _LISTS_VALUES or current in _LISTS_TABLES:
            clauses[-1] = current in _LISTS_VALUES


def _is_alias(words: list[str], at: int) -> bool:
    """Whether the word follows AS, a subquery, or the name of a table."""
    if at and words[at - 1] in ("as", ")"):
        return True
    return (
        at > 1 and words[at - 2] in (".", "from", "join") and words[at - 1] not in _BEFORE_A_TABLE
    )


def _closing(words: list[str], opening: int) -> int:
    depth = 0
    for at in range(opening, len(words)):
        depth += (words[at] == "(") - (words[at] == ")")
        if not depth:
            return at
    return len(words)


def _has_star(words: list[str]) -> bool:
    """Whether a `*` is neither a product nor that of `count(*)`."""
    return any(
        (words[at - 1] in _BEFORE_A_STAR or words[at + 1] in _AFTER_A_STAR)
        and words[at - 2 : at] != ["count", "("]
        for at, current in enumerate(words)
        if current == "*"
    )


def _starts_with_from(words: list[str]) -> bool:
    """Whether a query may have no select list, which stands for a star."""
    pairs = zip(["(", *words], words, strict=False)
    opening = any(after == "from" and before in ("(", "as", "all") for before, after in pairs)
    return opening or words.count("from") > words.count("select") + words.count("extract")


def _is_read_by_column(place: _Name, statement: Statement, words: list[str]) -> bool:
    """Whether the table is an item of FROM, and its alias is only ever used as a qualifier."""
    if words[place.first - 1] not in ("from", "join"):
        return False
    at = place.end + (words[place.end] == "as")
    if words[at] in _AFTER_A_TABLE:
        at = place.end - 1
    if words[at + 1] == "(" and at >= place.end:
        return False  # a list that names the columns by position
    alias = TableName.parse(statement.words[at]).table.lower()
    return not any(
        text.lower() == alias and index != at and "." not in (words[index - 1], words[index + 1])
        for index, text in enumerate(statement.words)
    )
