"""Finds where text of any language spells a table's name, and what stands around the name."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto

from tidegate.code.words import Words
from tidegate.core.table_name import TableName

_QUOTES = r"""[\\"'`\[\]]{0,4}"""
_QUALIFIER = re.compile(
    r"(?:(?P<unknown>[)>]|\}\w*|[$%&@:]\w+)|(?P<name>\w+))"
    rf"{_QUOTES}(?P<joint>[./-]|, ?){_QUOTES}\Z"
)
_MEMBER = re.compile(rf"{_QUOTES}\.{_QUOTES}(\w+|\*)")
_GOES_ON = re.compile(r"[-/]\w")
_AFTER_A_KEYWORD = re.compile(
    r"""\b(?:from|join|update|into|table|copy)(?:\s|\\[nrt]|["']\s*[+.]\s*["'])+"""
    r"""(?:[\w.$%:"'`\[\]\\-]|\{\{?[^{}]*\}\}?|\$\([^()]*\))*\Z""",
    re.I,
)
_IN_A_LIST_OF_TABLES = re.compile(r"""\bfrom\s[\w\s.,"`]*,\s*[\w."`]*\Z""", re.I)
_SQL_VERB = re.compile(
    r"\b(select|insert|merge|delete|copy|truncate|alter|create)\b|\bupdate\s+\S+\s+set\b", re.I
)
_ABOUT_A_TABLE = r"(suite|contract|checks?|expectations|tests?|quality|schema|table|dataset|config)"
_PLAIN_WORDS = re.compile(r"\s*[\w'`.,()-]+(\s+[\w'`.,()-]+){2}[^=<>]*", re.S)
_SOUNDS_LIKE_PROSE = re.compile(r"\A\s*[A-Z][a-z]*,?\s|\b(the|an|we|this|are|was)\s")
_SOUNDS_LIKE_SQL = re.compile(
    r"\A\s*(select|with|insert|update|delete|merge|create|case|from|join|left|right|inner)\b"
    r"(?!\s+(the|an|your|a(?! from\b))\s)|\bis (not )?null\b|\s--\w",
    re.I,
)
_LOOK_BACK = 160


def is_sentence(text: str) -> bool:
    """Whether a text is prose, in which a name ties nothing."""
    is_prose = _PLAIN_WORDS.fullmatch(text) and _SOUNDS_LIKE_PROSE.search(text)
    return bool(is_prose) and not _SOUNDS_LIKE_SQL.search(text)


class Schema(Enum):
    """What the qualifier in front of a table's name shows."""

    SAME = auto()
    OPEN = auto()
    """There is none, it is filled in later, or the table's own schema is not known."""
    OTHER = auto()


@dataclass(frozen=True)
class TableMention:
    """One place where the table's name is a word."""

    start: int
    end: int
    schema: Schema
    member: str
    """What follows it after a dot: a column, a method, or a file's suffix."""
    is_queried: bool
    """Whether it follows FROM, JOIN or the like, in a text that has SQL."""
    is_part: bool
    """Whether it is only a piece of a path, an address or a hyphenated word."""


class TableMentions:
    """A search for one table, by any of its names, or by a wildcard such as `events_*`."""

    def __init__(self, table: str, other_names: Iterable[TableName] = ()) -> None:
        names = [each.folded() for each in (TableName.parse(table), *other_names)]
        self.database = names[0][-3] if len(names[0]) > 2 else ""
        self.schemas = {each[-2] for each in names if len(each) > 1 and each[-2]}
        self.names = {each.table for each in names}
        prefixes = (each[: at + 1] for each in self.names for at in _underscores_in(each))
        self._wildcards = {f"{each}*" for each in prefixes}
        self.words = Words(self.names | self._wildcards)
        table, schema = ("|".join(map(re.escape, each)) for each in (self.names, self.schemas))
        self._label = re.compile(
            rf"(({schema})_+)?({table})[_-]{_ABOUT_A_TABLE}|({schema})_+({table})", re.I
        )

    def find(self, text: str) -> Iterator[TableMention]:
        """Each mention in the text, also those of a namesake in another schema."""
        found = list(self.words.find(text))
        has_sql = bool(found and _SQL_VERB.search(text))
        for name in found:
            before = text[max(0, name.start() - _LOOK_BACK) : name.start()]
            qualifier, member = _QUALIFIER.search(before), _MEMBER.match(text, name.end())
            schema = self._schema(qualifier)
            is_joined = before.endswith(("/", "-")) and schema is not Schema.SAME
            is_part = is_joined or bool(_GOES_ON.match(text, name.end()))
            is_source = _AFTER_A_KEYWORD.search(before) or _IN_A_LIST_OF_TABLES.search(before)
            is_queried = has_sql and bool(is_source) and not is_part
            if is_queried or schema is Schema.SAME or name[0].lower() in self.names:
                yield TableMention(
                    *name.span(), schema, member[1] if member else "", is_queried, is_part
                )

    def is_full_name(self, name: TableName) -> bool:
        """Whether a name gives the table with its schema, and no other database."""
        *_, database, schema, table = ("", "", "", *name.folded())
        is_elsewhere = database and self.database and database != self.database
        return table in self.names and schema in self.schemas and not is_elsewhere

    def is_label(self, name: str) -> bool:
        """Whether something is called after the table, as `orders_checks` and `raw_orders` are."""
        return self._label.fullmatch(name) is not None

    def may_occur_in(self, text: str) -> bool:
        """Whether the text has a name of the table, if only as a part of a word."""
        lowered = text.lower()
        return any(name in lowered for name in (*self.names, *self._wildcards))

    def among(self, lowered: Collection[str]) -> set[str]:
        """Those of many lower-case texts in which it may occur."""
        names = (*self.names, *self._wildcards)
        return {text for name in names for text in lowered if name in text}

    def schema_called(self, name: str) -> Schema:
        """What a schema of this name is to the table."""
        if name.lower() in self.schemas:
            return Schema.SAME
        return Schema.OTHER if self.schemas else Schema.OPEN

    def _schema(self, qualifier: re.Match[str] | None) -> Schema:
        if not qualifier or not qualifier["name"]:
            return Schema.OPEN
        schema = self.schema_called(qualifier["name"])
        return schema if qualifier["joint"] == "." or schema is Schema.SAME else Schema.OPEN


def _underscores_in(name: str) -> list[int]:
    return [at for at, char in enumerate(name) if char == "_" and at]
