"""Splits SQL, with or without Jinja, into tokens. A dotted name is one token."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlglot.parser import Parser
from sqlglot.tokens import Tokenizer

from tidegate.code.sql.keywords import RESERVED

_PART = r'(?:[^\W\d][\w$]*|"[^"\n]+"|`[^`\n]+`|\[[^\W\d][\w ]*\])'
_TOKEN = re.compile(
    rf"""
      (?P<comment> --[^\n]* | /\*.*?(?:\*/|\Z) | \{{\#.*?(?:\#\}}|\Z) )
    | (?P<relation> \{{\{{-?\s*(?:ref|source)\s*\([^()]{{0,300}}?
                    (?P<model>\w+)['"]\s*\)\s*-?\}}\}} )
    | (?P<value> '(?:[^']|'')*' | \d[\w.]* )
    | (?P<name> (?P<qualifier>(?:{_PART}\.){{0,6}}) (?P<last>{_PART}|\*) )
    | (?P<mark> \{{[{{%]-? | -?[%}}]\}} | :: | [<>!]= | <> | \|\| | => | \S )
    """,
    re.VERBOSE | re.DOTALL,
)
_KEYWORDS = RESERVED | {
    *("and", "as", "between", "by", "case", "delete", "distinct", "else", "end", "except", "false"),
    *("ilike", "insert", "is", "join", "like", "merge", "not", "null", "or", "over", "qualify"),
    *("returning", "set", "then", "true", "update", "using", "values", "when", "with"),
}
_CALLS = {
    *map(str.lower, (*Parser.FUNCTIONS, *Parser.FUNCTION_PARSERS)),
    *("exclude", "rename", "replace", "ref", "source", "var", "adapter.quote", "dbt.cast"),
    *("dbt.safe_cast", "dbt_utils.star", "dbt_utils.generate_surrogate_key"),
}
_TYPES = {word.lower() for word, kind in Tokenizer.KEYWORDS.items() if kind in Parser.TYPE_TOKENS}
_OPENS_CALL = re.compile(r"\s*\(")
_ENDS_CAST = re.compile(r"\s*[()]")

Kind = Literal["word", "mark", "name", "value", "relation"]


@dataclass(frozen=True)
class Token:
    """Words and marks belong to the language. Every other kind is the user's own text."""

    kind: Kind
    text: str
    start: int
    name: str
    """In lower case, without qualifier or quotes."""
    qualifier: str = ""
    """As written, with its last dot."""
    in_jinja: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def key(self) -> str:
        """The same for two spellings of one token."""
        if self.kind == "value":
            return self.text
        return f"{{{self.name}}}" if self.kind == "relation" else self.qualifier.lower() + self.name

    @property
    def is_star(self) -> bool:
        return self.kind == "name" and self.name == "*"


def tokenize(text: str) -> list[Token]:
    tokens: list[Token] = []
    in_jinja = False
    for found in _TOKEN.finditer(text):
        if found["comment"]:
            continue
        tokens.append(_token(found, tokens[-1].key if tokens else "", in_jinja))
        if found["mark"] and found[0].strip("-") in ("{{", "{%", "}}", "%}"):
            in_jinja = found[0].startswith("{")
    return tokens


def is_balanced(tokens: Sequence[Token]) -> bool:
    keys = [token.key for token in tokens]
    return keys.count("(") == keys.count(")")


def _token(found: re.Match[str], previous: str, in_jinja: bool) -> Token:
    text, start, lowered = found[0], found.start(), found[0].lower()
    if found["relation"]:
        return Token("relation", text, start, found["model"].lower())
    if found["value"] or (in_jinja and text.startswith('"')):
        return Token("value", text, start, lowered.strip("'\""), in_jinja=in_jinja)
    if found["mark"] or (text == "*" and previous not in ("select", "distinct", "all", ",")):
        # A lone character outside ASCII is nobody's syntax.
        return Token("mark" if text.isascii() else "value", text, start, text.strip("-") or text)
    is_call = _OPENS_CALL.match(found.string, found.end())
    is_type = previous == "::" or (previous == "as" and _ENDS_CAST.match(found.string, found.end()))
    if lowered in _KEYWORDS or (is_call and lowered in _CALLS) or (is_type and lowered in _TYPES):
        return Token("word", text, start, lowered)
    name = found["last"].strip('"`[]').lower().rpartition(".")[2]
    return Token("name", text, start, name, found["qualifier"], in_jinja)
