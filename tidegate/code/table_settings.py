"""Finds the files that give a table's name to code elsewhere, and under which keys."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import FileView
from tidegate.code.outline.entries import words_of
from tidegate.code.table_mentions import Schema, TableMention, TableMentions
from tidegate.code.words import word_set

_KINDS = (FileKind.SETTINGS, FileKind.YAML, FileKind.OTHER_CODE, FileKind.PYTHON)
_COMMENT = re.compile(r"(?:^|[ \t])#.*", re.M)
_QUALIFIERS = re.compile(r"`?(?:[\w${}-]+\.|[\w-]+:(?=\w))*\Z")
_BEFORE_A_VALUE = re.compile(r"""(?:^|[-:=,\[{>"'])[ \t]*\Z""", re.M)
_AFTER_A_VALUE = re.compile(r"""`?[ \t]*(?:[:=,\]}<"'\r\\]|$)""", re.M)
_KEY_BEFORE = re.compile(
    r"""(?:(?P<key>\w+)["']?(?:[ \t]*:[ \t]*str\w*)?\s*[:=]    # `key:`, `key =` or `key: str =`
    (?:[\s\[-]|["']?[\w.]+["']?\s*(?:,|\n\s*-))*                # earlier items of its list
    |def\ (?P<getter>\w+)\(.*\s+return\s+)["']?\Z""",
    re.X,
)
_NAME_BEFORE = re.compile(r"""(\w+)["']?[\s,{]+["']?\Z""")
_LOOK_BACK = 400
# Nearly every file has these keys, and nearly every module spells them.
_COMMON_KEYS = word_set("name id key type value label title tags")
_ABOUT_ANY_TABLE = word_set(
    "table name id ref full fq bq db source src target dest destination input output"
)


@dataclass(frozen=True)
class SettingsFile:
    """A file that has the table's name as a whole value or key."""

    location: Path
    text: str
    keys: frozenset[str]
    """The keys under which the name stands."""

    @property
    def is_code(self) -> bool:
        """Whether it is a program or a script, which other code does not load as settings."""
        is_code = kind_of(self.location) in (FileKind.OTHER_CODE, FileKind.PYTHON)
        return is_code and ".env" not in self.location.name


class TableSettings:
    """Searches a folder's settings, environment files and constants for one table's name."""

    def __init__(self, table: TableMentions, files: FileView) -> None:
        self._table = table
        self._files = files

    @cached_property
    def files(self) -> list[SettingsFile]:
        """All the files that have the name as a whole value or key."""
        found = []
        for location, text in self._naming:
            if keys := set(self._keys_in(_COMMENT.sub("", text))):
                found.append(SettingsFile(location, text, frozenset(keys - {"", *_COMMON_KEYS})))
        return found

    def stands_for_table(self, word: str) -> bool:
        """Whether a variable or a key of this name means the table, whichever file spells it."""
        words = words_of(word)
        is_named_after = words[-1:] == ("table",) and self._table.is_label("_".join(words))
        return is_named_after or word in self._telling_keys

    def is_passed_to(self, program: Path) -> bool:
        """Whether a command somewhere runs the program, with the table among its arguments."""
        command = re.compile(
            rf"(?:\b{re.escape(program.name)}|-m [\w.]*\b{re.escape(program.stem)}) (?:\\\r?\n|.)*"
        )
        texts = (text for _, text in self._naming if program.stem in text)
        lines = (line for text in texts for line in command.findall(_COMMENT.sub("", text)))
        return any(self._is_ours(each) for line in lines for each in self._table.find(line))

    @cached_property
    def _naming(self) -> list[tuple[Path, str]]:
        wanted = (e for e in self._files.locations if kind_of(e) in _KINDS or ".env" in e.name)
        texts = ((each, self._files.text(each)) for each in wanted)
        return [(location, text) for location, text in texts if self._table.words.occur_in(text)]

    @cached_property
    def _telling_keys(self) -> set[str]:
        return {key for file in self.files for key in file.keys if _is_telling(key, file.location)}

    def _keys_in(self, text: str) -> Iterator[str]:
        """The key of each value that is the table's name; empty where it has none."""
        for mention in filter(self._is_ours, self._table.find(text)):
            before = _QUALIFIERS.sub("", text[max(mention.start - _LOOK_BACK, 0) : mention.start])
            if _BEFORE_A_VALUE.search(before) and _AFTER_A_VALUE.match(text, mention.end):
                yield _key_at_end(before)

    def _is_ours(self, mention: TableMention) -> bool:
        return mention.schema is not Schema.OTHER and not mention.is_part and not mention.member


def _key_at_end(text: str) -> str:
    """The key whose value comes next. That of `name: X, value:` or `X { default =` is X."""
    found = _KEY_BEFORE.search(text)
    if not found:
        return ""
    if found["key"] in ("value", "default") and (
        name := _NAME_BEFORE.search(text, 0, found.start())
    ):
        return name[1]
    return found["key"] or found["getter"]


def _is_telling(key: str, location: Path) -> bool:
    """Whether no unrelated code would use the key: `SALES` or `sales_table`, but not `table_id`."""
    words = words_of(key)
    if _ABOUT_ANY_TABLE.issuperset(words):
        # Any module may have its own `TABLE_NAME`, but a variable of the environment is shared.
        return key.isupper() and len(words) > 1 and kind_of(location) is not FileKind.PYTHON
    return "table" in words or (key.isupper() and len(key) > 2)
