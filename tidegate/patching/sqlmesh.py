"""Patches SQLMesh's SQL models and audits."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tidegate.code.edits import Splice, apply_splices
from tidegate.code.embedded.text import Chars, TooComplex
from tidegate.code.files import FileView, SourceFile
from tidegate.code.problems import Problem, Unparsable
from tidegate.code.sql_models import SqlModel
from tidegate.code.sqlmesh.model import SqlMeshFile, is_sqlmesh
from tidegate.code.sqlmesh.project import SqlMeshProjects
from tidegate.code.sqlmesh.syntax import INERT
from tidegate.code.table_mentions import TableMentions
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.file_patches import differences
from tidegate.patching.frameworks import FrameworkSql
from tidegate.patching.model import PatchRequest, changed_columns
from tidegate.patching.patcher import FileResult, Patcher

_NAME_COLUMNS = (
    *("kind", "audits", "columns", "column_descriptions", "grain", "grains", "references"),
    *("partitioned_by", "clustered_by"),
)
_INERT = re.compile(INERT, re.S)
_GAP = r"(?:\s|--[^\n]*|/\*.*?\*/)*"
_CAST_OUTPUT = re.compile(
    rf"""(?:\bselect|\bdistinct|,){_GAP}(?:\w+\.)?(?P<column>\w+)::\w+(?:\([\d, ]*\))?
    (?={_GAP}(?:,|from\b))""",
    re.I | re.S | re.X,
)
_IS_A_KEYWORD = re.compile(r"\s*(:=|\()")
_TAKES_A_COLUMN = re.compile(r"\w+_(column|key|name)|and|or|not", re.I)
_MACRO_CALL = re.compile(r"@\w+\(|\{\{")


class SqlMeshPatcher:
    """Patches the SQL files that begin with SQLMesh's header. `plain_sql` gets all the others."""

    def __init__(self, request: PatchRequest, files: FileView, plain_sql: Patcher) -> None:
        self._request = request
        self._projects = SqlMeshProjects(files)
        self._plain_sql = plain_sql
        self._table = TableMentions(request.table).words
        self._columns = changed_columns(request)
        self._sql = FrameworkSql(request, files)

    def claims(self, location: Path) -> bool:
        return self._plain_sql.claims(location)

    def patch(self, file: SourceFile) -> FileResult:
        if not is_sqlmesh(file.text):
            return self._plain_sql.patch(file)
        names_table = self._table.occur_in(f"{file.location.stem} {file.text}")
        if not names_table and "@" not in file.text and "{{" not in file.text:
            return FileResult()
        try:
            return self._model(file)
        except (Unparsable, TooComplex) as error:
            return self._sql.unread(file.text, error, names_table=names_table)

    def _model(self, file: SourceFile) -> FileResult:
        project = self._projects.holding(file.location)
        model, macros = project.read(file.location, file.text), project.macro_code(file.text)
        built = SqlModel(
            TableName.parse(model.name), model.dialect or self._request.dialect, model.query
        )

        def queries(text: str) -> list[Chars]:
            return [
                chars for each in project.read(file.location, text).statements for chars in each
            ]

        def patch(text: str) -> FileResult:
            return self._sql.patch(text, queries, built, project.code_behind)

        result = patch(file.text)
        if result.broad and (named := self._with_named_casts(file.text)) != file.text:
            narrow = patch(named)
            if narrow.splices and not narrow.broad and not self._is_the_table(model):
                splices = differences(file.text, apply_splices(named, narrow.splices))
                result = replace(narrow, splices=tuple(splices))
        parts = [result, self._through_macros(file.text, macros, result)]
        if self._is_the_table(model):
            parts.append(self._sql.in_header(self._columns_in_header(file.text, model)))
        return FileResult.combined(parts)

    def _with_named_casts(self, text: str) -> str:
        """Spell out the name that SQLMesh gives an output such as `amount::int`."""
        casts = (e for e in _CAST_OUTPUT.finditer(text) if self._columns.occur_in(e["column"]))
        keyword = "AS" if "SELECT" in text else "as"
        aliases = [Splice(each.end(), each.end(), f" {keyword} {each['column']}") for each in casts]
        return apply_splices(text, aliases)

    def _through_macros(self, text: str, macros: str, result: FileResult) -> FileResult:
        """Hand over a model to which a macro may bring the column or the table."""
        is_tied = result.reads_table or self._table.occur_in(macros)
        if not is_tied or not self._columns.occur_in(
            macros if result.reads_table else text + macros
        ):
            return FileResult()
        reason = (
            f"A macro that this model calls may use a changed column of {self._request.table}. "
            "Macros are not run, so check it by hand."
        )
        offset = call.start() if (call := _MACRO_CALL.search(text)) else 0
        problem = Problem.unknown(FindingKind.RUNTIME, offset, reason)
        return FileResult(problems=(problem,), reads_table=True)

    def _is_the_table(self, model: SqlMeshFile) -> bool:
        name = TableName.parse(model.name)
        return bool(name.table) and name.matches(TableName.parse(self._request.table))

    def _columns_in_header(self, text: str, model: SqlMeshFile) -> Iterator[tuple[int, str]]:
        code = _INERT.sub(lambda found: " " * len(found[0]), text)
        for span in (model.properties[each] for each in _NAME_COLUMNS if each in model.properties):
            for found in self._columns.find(code[span.start : span.stop]):
                if not _IS_A_KEYWORD.match(found.string, found.end()) and not _is_a_type(found):
                    yield span.start + found.start(), found[0]


def _is_a_type(word: re.Match[str]) -> bool:
    """Whether the word follows a column's name, as `date` does in `columns (day date)`."""
    before = re.search(r"(\w+)\s+\Z", word.string[: word.start()])
    return before is not None and not _TAKES_A_COLUMN.fullmatch(before[1])
