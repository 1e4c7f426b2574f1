"""Where code names tables. One pass over a repository serves any number of them.

The search goes by spelling, so that it also sees macros, strings and languages without a parser.
It errs towards finding a use: a column that has a table's name counts as one.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tidegate.catalog.siblings import dataset_name_parts
from tidegate.code.dbt.project import PROJECT_FILE
from tidegate.code.file_kinds import FileKind, is_sql, kind_of
from tidegate.code.files import MAX_FILE_BYTES, walk
from tidegate.core.encoding import decode
from tidegate.finops.passages import Passage, passages
from tidegate.finops.table_graph import Table

_WORD = re.compile(r"\w+")
_ESCAPE = re.compile(r"(?<!\\)\\[nrt]")
# Not after a placeholder, as in `${env}_raw.orders`, which could stand for any schema.
_QUALIFIER = re.compile(r"""(?:^|[\s.,("'`\[=])(\w+)["`\]]?\.["`\[]?\Z""")
_TABLE_POSITION = re.compile(r"""(["'`]|\b(from|join)\s+|sql_table_name:\s*)[\w."`\[\]-]+\Z""")
_OPEN_JINJA = re.compile(r"\{[{%](?:(?![}%]\}).)*\Z", re.S)
_PROJECT_NAME = re.compile(r"""^name *: *["']?(\w+)""", re.M)
_CONTEXT = 200


class Mention(NamedTuple):
    """A place where code spells a table's name."""

    place: str
    """`repository:path:line`."""
    schema: str = ""
    """The qualifier that it was written with, if that is certain."""
    defines: str = ""


def find_mentions(folder: Path, repository: str, names: Iterable[str]) -> dict[str, list[Mention]]:
    """Find each file's first mention of each lower-case name, once for each qualifier."""
    by_word = defaultdict(list)
    for name in names:
        if words := _WORD.findall(name):
            by_word[max(words, key=len)].append(name)
    files = [each for each in walk(folder, honour_ignores=False) if each.is_file()]
    projects = {each.parent: _project(each) for each in files if each.name == PROJECT_FILE}
    found = defaultdict(list)
    for file in files:
        if kind_of(file) is FileKind.NOT_CODE:
            continue
        root = next(filter(projects.__contains__, file.parents), folder)
        path = PurePosixPath(file.relative_to(root).as_posix())
        first: dict[tuple[str, str, str], int] = {}
        for passage in _passages(file, path, projects.get(root), by_word):
            for name, schema, line in _occurrences(passage, by_word, is_sql(path)):
                first.setdefault((name, schema, passage.defines), line)
        for (name, schema, defines), line in first.items():
            place = f"{repository}:{file.relative_to(folder).as_posix()}:{line}"
            found[name].append(Mention(place, schema, defines))
    return found


def references(
    table: Table, fed: Sequence[Table], mentions: Mapping[str, Sequence[Mention]]
) -> list[str]:
    """The places that use the table, apart from its own definition and those of the `fed` tables.

    Those are judged as tables, and keep this one only if they are used themselves.
    """
    qualifiers = dataset_name_parts(table.dataset.table)[:-1]
    nodes = {node for each in (table, *fed) for node in _dbt_nodes(each)}
    created = {
        tuple(dataset_name_parts(each.dataset.table)[-n:]) for each in fed for n in (1, 2, 3)
    }
    places = (
        mention.place
        for name in sorted(table.names)
        for mention in mentions.get(name, ())
        if (not qualifiers or any(each.endswith(mention.schema) for each in qualifiers))
        and mention.defines not in nodes
        and tuple(dataset_name_parts(mention.defines)) not in created
    )
    return list(dict.fromkeys(places))


def _dbt_nodes(table: Table) -> Iterator[str]:
    for unique_id, path in table.dbt_files.items():
        kind, _, rest = unique_id.lower().partition(".")
        project, _, name = rest.partition(".")
        yield f"{project}/{name if kind == 'source' else name.partition('.')[0]}"
        if kind != "source" and path:
            yield f"{project}:{path}".replace("\\", "/")


def _project(file: Path) -> str:
    named = _PROJECT_NAME.search(decode(file.read_bytes())[0])
    return named[1].lower() if named else "dbt"


def _passages(
    file: Path, path: PurePosixPath, project: str | None, wanted: Mapping[str, object]
) -> Iterator[Passage]:
    if file.stat().st_size > MAX_FILE_BYTES:
        yield from _pieces(file)
        return
    text = decode(file.read_bytes())[0].lower().replace("\r\n", "\n").replace("\r", "\n")
    if not wanted.keys().isdisjoint(_WORD.findall(_ESCAPE.sub("  ", text))):
        yield from passages(text, path, project)


def _pieces(file: Path) -> Iterator[Passage]:
    """Cut a large file into overlapping pieces, comments included."""
    line, tail = 1, ""
    with file.open("rb") as stream:
        while data := stream.read(MAX_FILE_BYTES):
            text = tail + decode(data)[0].lower()
            yield Passage(text, line)
            line += text[:-_CONTEXT].count("\n")
            tail = text[-_CONTEXT:]


def _occurrences(
    passage: Passage, by_word: Mapping[str, Sequence[str]], in_sql: bool
) -> Iterator[tuple[str, str, int]]:
    text = _ESCAPE.sub("  ", passage.text)
    line, counted = passage.line, 0
    for word in _WORD.finditer(text):
        for name in by_word.get(word[0], ()):
            start = word.start() - name.index(word[0])
            if start >= 0 and text.startswith(name, start):
                line += text.count("\n", counted, word.start())
                counted = word.start()
                yield name, _schema(text[max(start - _CONTEXT, 0) : start], in_sql), line


def _schema(before: str, in_sql: bool) -> str:
    """The qualifier before a name. Outside SQL, `tables.orders` may mean any table."""
    if "." not in before[-2:] or not (qualifier := _QUALIFIER.search(before)):
        return ""
    in_sql = in_sql and not _OPEN_JINJA.search(before)
    return qualifier[1] if in_sql or _TABLE_POSITION.search(before) else ""
