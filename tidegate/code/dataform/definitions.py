"""Tells which JavaScript stands behind a `${…}` whose value cannot be worked out."""

from collections.abc import Iterator

from tidegate.code.dataform.scopes import altered_in
from tidegate.code.dataform.tokens import Tokens, index_of, read_group, split, statements
from tidegate.code.helpers import Helpers
from tidegate.code.words import word_set

_KEYWORDS = word_set("const let var module exports return function")
_GIVEN = word_set("""
    ctx ref resolve self name schema database when incremental dataform new typeof true false null
    undefined Date Math JSON Object String Number Array
""")


def definitions_in(script: Tokens) -> Iterator[tuple[str, str]]:
    """Each name that a script gives a value or may alter, with the code that does so."""
    for statement in statements(script):
        assign = index_of(statement, "=")
        if statement[0].is_one_of(("function",)) and len(statement) > 1:
            yield statement[1].text, _code(statement)
        elif statement[0].is_one_of(("module",)) and statement[-1].is_one_of(("{",)):
            members = split(statement[-1].inside)
            yield from ((each[0].text.strip("\"'"), _code(each)) for each in members)
        else:
            names = [*_code(statement[: assign or 0]).split(), *altered_in(statement)]
            code = _code(statement)
            yield from ((name, code) for name in dict.fromkeys(names) if name not in _KEYWORDS)


def code_behind(field: str, helpers: Helpers) -> str | None:
    """A field's code with all that it may call. None if it uses a name that is given elsewhere."""
    tokens = read_group(field, 0).inside
    unknown = set(_free_names(tokens)) - _GIVEN
    if not all(name in helpers for name in unknown):
        return None
    return f"{field}\n{helpers.reached_by(_code(tokens))}"


def _free_names(tokens: Tokens) -> Iterator[str]:
    for at, token in enumerate(tokens):
        is_member = at > 0 and tokens[at - 1].is_one_of((".", "?."))
        is_key = index_of(tokens[at + 1 : at + 2], ":") == 0 and index_of(tokens, "?") is None
        if token.kind == "word" and token.text.isidentifier() and not (is_member or is_key):
            yield token.text
        yield from _free_names(token.inside)


def _code(tokens: Tokens) -> str:
    """The words and the strings of some code, without its comments."""
    parts = (
        _code(each.inside) if each.inside else each.text for each in tokens if each.kind != "sign"
    )
    return " ".join(parts)
