"""What patching Dataform and SQLMesh have in common: SQL around macros, under a header."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from tidegate.code.edits import Splice, apply_splices
from tidegate.code.embedded.text import Chars, TooComplex, has_hole, text_of
from tidegate.code.files import FileView
from tidegate.code.problems import Problem, Unparsable, unreadable
from tidegate.code.sql_models import SqlModel, SqlModels
from tidegate.code.words import Words, cased_like
from tidegate.core.changes import Rename, Retype, Supersede
from tidegate.core.findings import FindingKind
from tidegate.core.table_name import TableName
from tidegate.patching.embedded import AssembledText, EmbeddedSqlAnalyzer, repair
from tidegate.patching.model import PatchRequest, changed_columns
from tidegate.patching.patcher import FileResult
from tidegate.patching.unknown_calls import CodeBehind, UnknownCalls

HEADER_METHOD = "The table's own settings call the column by its new name."
_CALLS_METHOD = "Helpers were not run. Their code spells no changed column, and takes no star."


class FrameworkSql:
    """Patches the files of a framework in the dialect that they are written in."""

    def __init__(self, request: PatchRequest, files: FileView) -> None:
        self._request = request
        self._files = files
        self._columns = changed_columns(request)
        self._calls = UnknownCalls(request)
        self._analyzers: dict[str | None, EmbeddedSqlAnalyzer] = {}

    def _analyzer(self, dialect: str | None) -> EmbeddedSqlAnalyzer:
        if dialect not in self._analyzers:
            self._analyzers[dialect] = EmbeddedSqlAnalyzer(
                self._request.replace(dialect=dialect), lookup=self._columns_of
            )
        return self._analyzers[dialect]

    def _analyzer_for(self, model: SqlModel) -> EmbeddedSqlAnalyzer:
        """An incremental model reads its own table, whose columns its query shows."""
        analyzer = self._analyzer(model.dialect)
        texts = [text_of(each) for each in model.queries]
        reads_itself = any(map(Words([model.name.table]).occur_in, texts))
        if not reads_itself or has_hole(model.name.table) or model.name.matches(analyzer.name):
            return analyzer
        columns = analyzer.engine.output_columns(analyzer.masked(model.queries[0]).sql)
        if not columns:
            return analyzer
        name = model.name[-1:] if has_hole(str(model.name)) else model.name
        schemas = {str(TableName(name)): dict.fromkeys(columns, ""), **self._request.schemas}
        request = self._request.replace(dialect=model.dialect, schemas=schemas)
        return EmbeddedSqlAnalyzer(request, lookup=self._columns_of)

    def _columns_of(self, table: str) -> dict[str, str] | None:
        return self._own_columns if table == self._request.table else None

    @cached_property
    def _own_columns(self) -> dict[str, str] | None:
        """The changed table's columns, if a model of the project spells them all out."""
        model = SqlModels(self._files).building(TableName.parse(self._request.table))
        if not model:
            return None
        analyzer = EmbeddedSqlAnalyzer(self._request.replace(dialect=model.dialect))
        masked = analyzer.masked(model.queries[0])
        columns = None if masked.dynamic else analyzer.engine.output_columns(masked.sql)
        return dict.fromkeys(columns, "") if columns else None

    def patch(
        self, text: str, assemble: Callable[[str], list[Chars]], model: SqlModel, behind: CodeBehind
    ) -> FileResult:
        """Patch the queries that `assemble` finds in a text."""
        analyzer = self._analyzer_for(model)

        def reassemble(splices: Sequence[Splice]) -> list[Chars] | None:
            edited = apply_splices(text, splices)
            try:
                return [self._calls.settled(each, edited, behind) for each in assemble(edited)]
            except Unparsable:
                return None

        written = assemble(text)
        settled = [self._calls.settled(each, text, behind) for each in written]
        result = repair(
            analyzer, [AssembledText(e, analyzer.analyze(e)) for e in settled], reassemble
        )
        if result.splices and settled != written:
            result = replace(result, assurance="checked", method=f"{result.method} {_CALLS_METHOD}")
        if hidden := tuple(self._calls.given_the_table(written, text, behind)):
            result = replace(result, problems=(*result.problems, *hidden), reads_table=True)
        if result.reads_table and model.name.table and not has_hole(model.name.table):
            name = model.name[-1] if has_hole(str(model.name)) else str(model.name)
            passed = (replace(each, relation=each.relation or name) for each in result.passed_on)
            result = replace(result, builds=(name, *result.builds), passed_on=tuple(passed))
        return result

    def in_header(self, uses: Iterable[tuple[int, str]]) -> FileResult:
        """Follow a rename where the changed table's own settings name columns at these offsets."""
        return FileResult.combined([part for use in uses for part in self._in_header(*use)])

    def unread(self, text: str, error: Unparsable | TooComplex, *, names_table: bool) -> FileResult:
        """Hand over a file that cannot be read, if it names the table."""
        if not names_table:
            return FileResult()
        if isinstance(error, Unparsable):
            offset, cause = error.offset, f"This file cannot be read: {error}."
        else:
            offset, cause = self._columns.first(text) or 0, str(error)
        reason = f"{cause} It may use {self._request.table}, so check it by hand."
        return FileResult(problems=(unreadable(offset, reason),), reads_table=True)

    def _in_header(self, offset: int, column: str) -> Iterator[FileResult]:
        changes = self._request.changes
        for change in (e for e in changes if e.column.rpartition(".")[2].lower() == column.lower()):
            if isinstance(change, Rename) and self._is_plain(change):
                name = cased_like(change.new_name, column, change.column)
                splices = (Splice(offset, offset + len(column), name),) if name != column else ()
                yield FileResult(splices, assurance="checked", method=HEADER_METHOD)
            elif isinstance(change, Supersede) and not change.is_dropped:
                continue  # the column is still there to be described
            elif not isinstance(change, Retype) and change.kind != "redefine":
                reason = (
                    f"The settings of {self._request.table} name {column}: {change}. Edit them."
                )
                yield FileResult(problems=(Problem.breaks(FindingKind.COLUMN, offset, reason),))

    def _is_plain(self, rename: Rename) -> bool:
        """Whether the new name needs no quotes, and a second pass would leave it alone."""
        is_word = rename.column.isidentifier() and rename.new_name.isidentifier()
        return is_word and (rename.only_changes_case or not self._columns.occur_in(rename.new_name))
