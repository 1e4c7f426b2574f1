"""Patches Dataform's `.sqlx` files, and the queries in its JavaScript."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from tidegate.code.dataform.definitions import code_behind
from tidegate.code.dataform.project import Action, DataformProject, DataformProjects
from tidegate.code.dataform.queries import strings_in, texts_of
from tidegate.code.dataform.sqlx import Sqlx, read_sqlx
from tidegate.code.dataform.tokens import Token, Tokens, read_script, split
from tidegate.code.embedded.masking import is_statement
from tidegate.code.embedded.text import Chars, TooComplex, has_hole, text_of
from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import FileView, SourceFile
from tidegate.code.problems import Unparsable
from tidegate.code.sql_models import SqlModel, sqlx_model
from tidegate.code.table_mentions import Schema, TableMentions
from tidegate.code.words import word_set
from tidegate.core.table_name import TableName
from tidegate.patching.frameworks import FrameworkSql
from tidegate.patching.model import PatchRequest
from tidegate.patching.patcher import FileResult
from tidegate.patching.spelt_uses import SpeltUses
from tidegate.patching.unknown_calls import CodeBehind

_CODE_FOLDERS = ("definitions", "includes")
# One is a filter on the file's own result, and the other a test's stand-in for a table.
_NOT_QUERIES = ("incremental_where", "input")
_NAME_COLUMNS = word_set(
    "uniqueKey uniqueKeys nonNull rowConditions partitionBy clusterBy updatePartitionFilter"
)
_HOLD_SETTINGS = word_set("assertions bigquery")
_AFTER_FROM = re.compile(r"\b(from|join)\s+\S*[`.]\Z", re.I)
_SQL_STRING = re.compile(r"""\\?(["']).*?\1""")


class DataformPatcher:
    """Patches the SQL of Dataform's actions. `ref` is resolved among `files`."""

    def __init__(self, request: PatchRequest, files: FileView) -> None:
        self._request = request
        self._projects = DataformProjects(files)
        self._table = TableMentions(request.table)
        self._sql = FrameworkSql(request, files)
        self._uses = SpeltUses(request)

    def claims(self, location: Path) -> bool:
        if location.suffix != ".js" or not any(each in location.parts for each in _CODE_FOLDERS):
            return kind_of(location) is FileKind.DATAFORM
        return self._projects.holding(location) is not None

    def patch(self, file: SourceFile) -> FileResult:
        project = self._projects.of_sqlx(file.location)
        names_table = self._table.words.occur_in(f"{file.location.stem} {file.text}")
        if not names_table and not self._table.words.occur_in(
            project.helpers().reached_by(file.text)
        ):
            return FileResult()
        try:
            if file.location.suffix == ".js":
                return self._script(file.text, project)
            return self._sqlx(file, project)
        except (Unparsable, TooComplex) as error:
            return self._sql.unread(file.text, error, names_table=names_table)

    def _sqlx(self, file: SourceFile, project: DataformProject) -> FileResult:
        sqlx = read_sqlx(file.text)
        own = project.action_of(file.location, sqlx)

        def queries(text: str) -> list[Chars]:
            edited = read_sqlx(text)
            pieces = (each for each in edited.sql if each.block not in _NOT_QUERIES)
            return [chars for each in pieces for chars in texts_of(each, edited, own, project)]

        model = sqlx_model(sqlx, own, project)
        result = self._sql.patch(file.text, queries, model, _behind(project, sqlx.script))
        parts = [result, *self._inputs(file.text, sqlx)]
        if sqlx.config and self._is_the_table(own):
            parts.append(self._sql.in_header(self._columns_in(sqlx.config)))
        return FileResult.combined(parts)

    def _script(self, text: str, project: DataformProject) -> FileResult:
        strings = cache(partial(strings_in, project=project))

        def queries(text: str) -> list[Chars]:
            return [e for e in strings(text) if is_statement(text_of(e)) and self._names_table(e)]

        model = SqlModel(TableName(), project.dialect, [])
        result = self._sql.patch(text, queries, model, _behind(project, read_script(text)))
        if result.problems or not self._names_table_outside(queries(text), strings(text)):
            return result
        edited = {each.start for each in result.splices}
        spelt = (each for each in self._uses.spellings(text) if each.start() not in edited)
        problems = tuple(self._uses.problem(each.start(), each[0]) for each in spelt)
        return replace(result, problems=problems, reads_table=True)

    def _names_table_outside(self, queries: list[Chars], strings: list[Chars]) -> bool:
        """Whether a string outside the whole queries reads the table, or is a `ref` to it."""
        spans = [range(each[0].start, max(char.start for char in each) + 1) for each in queries]
        places = {char.start for each in queries for char in each}
        others = (each for each in strings if each and self._names_table(each))
        starts = (each[0].start for each in others)
        return any(at not in places and not any(at in span for span in spans) for at in starts)

    def _names_table(self, chars: Chars) -> bool:
        text = text_of(chars)
        mentions = (each for each in self._table.find(text) if each.schema is not Schema.OTHER)
        is_a_name = len(text.split()) == 1 and text.startswith("`")
        return any(
            is_a_name or _AFTER_FROM.search(text, 0, e.start) or e.is_queried for e in mentions
        )

    def _is_the_table(self, own: Action) -> bool:
        known = TableName("" if has_hole(each) else each for each in own.table)
        is_told = own.is_declared or not has_hole(own.schema) or not self._table.schemas
        return is_told and bool(known.table) and known.matches(TableName.parse(self._request.table))

    def _inputs(self, text: str, sqlx: Sqlx) -> Iterator[FileResult]:
        """A unit test's stand-in for the table has to give the table's new columns."""
        table = TableName.parse(self._request.table)
        for sql in (each for each in sqlx.sql if each.names and table.matches(each.names)):
            start = sql.parts[0].start
            spelt = self._uses.spellings(text[start : sql.parts[-1].end])
            yield FileResult(
                problems=tuple(self._uses.problem(start + e.start(), e[0]) for e in spelt)
            )

    def _columns_in(self, config: Token) -> Iterator[tuple[int, str]]:
        """Where a config names a changed column of its table."""
        for key, *value in split(config.inside):
            name, group = key.text.strip("\"'"), value[-1] if value else key
            if name in _HOLD_SETTINGS:
                yield from self._columns_in(group)
            elif name == "columns":
                keys = (each[0] for each in split(group.inside))
                yield from (use for each in keys for use in self._spelt(each.text, each.start))
            elif name in _NAME_COLUMNS:
                yield from self._in_strings(group)

    def _in_strings(self, token: Token) -> Iterator[tuple[int, str]]:
        if token.kind in ("string", "text"):
            quote = int(token.kind == "string")
            sql = token.text[quote : len(token.text) - quote]
            yield from self._spelt(
                _SQL_STRING.sub(lambda e: " " * len(e[0]), sql), token.start + quote
            )
        elif token.kind == "template" or token.text == "[":
            yield from (
                use for each in token.inside if each.text != "{" for use in self._in_strings(each)
            )

    def _spelt(self, code: str, start: int) -> Iterator[tuple[int, str]]:
        found = (
            each for each in self._uses.columns.find(code) if not code.startswith("(", each.end())
        )
        return ((start + each.start(), each[0]) for each in found)


def _behind(project: DataformProject, script: Tokens) -> CodeBehind:
    return cache(partial(code_behind, helpers=project.helpers(script)))
