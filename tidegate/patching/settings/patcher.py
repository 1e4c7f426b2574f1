"""Hands over the settings that tie a changed column to the table, and follows a plain rename."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePath

from tidegate.code.edits import Splice
from tidegate.code.files import SourceFile
from tidegate.code.index import ProjectIndex
from tidegate.code.outline.entries import Entry
from tidegate.code.outline.readers import has_outline, read_outline
from tidegate.code.problems import Problem, Unparsable
from tidegate.code.table_mentions import Schema
from tidegate.code.words import cased_like
from tidegate.core.changes import Change, Rename, Retype, Supersede
from tidegate.core.findings import FindingKind
from tidegate.patching.model import PatchRequest
from tidegate.patching.other_code import OtherCodePatcher
from tidegate.patching.patcher import FileResult
from tidegate.patching.settings.columns import ColumnUse, ColumnUses
from tidegate.patching.settings.links import Links
from tidegate.patching.settings.listings import Listings, has_namesake, type_of
from tidegate.patching.settings.paths import TablePaths
from tidegate.patching.settings.ties import Ties, code_in, naming

METHOD = "The column has its new name where the file lists the table's columns, or rows for a test."


class SettingsPatcher:
    """Judges YAML, JSON, TOML, XML and HCL by their structure. `code` judges the code in them."""

    def __init__(self, request: PatchRequest, index: ProjectIndex, code: OtherCodePatcher) -> None:
        self._request = request
        self._index = index
        self._code = code
        self._uses = code.uses
        self._column_names = {each.column.rpartition(".")[2].lower() for each in request.changes}

    def claims(self, location: Path) -> bool:
        return has_outline(location) and self._code.claims(location)

    def patch(self, file: SourceFile) -> FileResult:
        names_table = self._code.table.may_occur_in(file.text)
        names_column = any(each in file.text.lower() for each in self._column_names)
        in_path = self._paths.schema_in(file.location)
        if names_column and not in_path and self._links.is_linked(file):
            in_path = Schema.OPEN
        if not (names_table or in_path):
            return FileResult()
        if not names_column and not self._code.table.words.occur_in(file.text):
            return FileResult()
        try:
            roots = read_outline(file.location, file.text)
        except Unparsable:
            return self._code.unless_settled(file, self._unparsed(file.text, in_path))
        path = PurePath(self._index.files.path(file.location))
        listings = Listings(
            self._code.table,
            path,
            is_tables_own=self._paths.is_tables_own(file.location),
            describes_table=self._paths.is_tables_metadata(file.location),
        )
        ties = Ties(self._code.table, in_path)
        parts = [part for root in roots for part in self._document(root, ties, listings)]
        return self._code.unless_settled(file, FileResult.combined(parts))

    @cached_property
    def _paths(self) -> TablePaths:
        return TablePaths(self._index, self._code.table)

    @cached_property
    def _links(self) -> Links:
        return Links(self._index.files, self._code.table)

    def _unparsed(self, text: str, in_path: Schema | None) -> FileResult:
        """Without a structure, any use counts in a file that has the table as a key or a value."""
        mentions = (each for each in self._code.table.find(text) if not each.is_part)
        is_key = (text.startswith(":", e.end) and e.schema is Schema.OPEN for e in mentions)
        if in_path is not Schema.SAME and not any(is_key):
            return self._code.search(text)
        problems = (self._uses.problem(e.start(), e[0]) for e in self._uses.spellings(text))
        return FileResult(problems=tuple(problems))

    def _document(self, root: Entry, ties: Ties, listings: Listings) -> Iterator[FileResult]:
        scopes = list(ties.scopes(root))
        is_about_table = any(scope.is_sure for scope in scopes)
        entries = naming(self._code.table, root)
        yield FileResult(reads_table=is_about_table and self._is_named_in(entries))
        for entry in entries:
            yield self._query(entry, is_about_table=is_about_table)
        for use in ColumnUses(self._request, self._code.table, self._uses, ties).find(root, scopes):
            if not listings.is_data(use):
                yield self._judge(use, listings)

    def _is_named_in(self, entries: list[Entry]) -> bool:
        texts = (text for each in entries for text in (each.key, code_in(each)))
        return any(self._code.table.words.occur_in(text.written) for text in texts)

    def _query(self, entry: Entry, *, is_about_table: bool) -> FileResult:
        """Judge a value that queries the table, be it SQL or a command that holds some."""
        value = code_in(entry)
        mentions = self._code.table.find(value.written)
        if not any(each.is_queried and each.schema is not Schema.OTHER for each in mentions):
            return FileResult()
        problems = self._uses.in_query(value.written, value.start)
        if problems is None:
            problems = list(self._code.search(value.written, value.start).problems)
        if is_about_table:  # its own entries say which of the columns matter
            problems = [each for each in problems if each.kind is not FindingKind.STAR]
        for part in (each.value for child in entry.children for each in child.walk()):
            spelt = self._uses.spellings(part.written)  # XML nests a query's optional parts in it
            problems += [self._uses.problem(part.start + each.start(), each[0]) for each in spelt]
        return FileResult(problems=tuple(problems), reads_table=True)

    def _judge(self, use: ColumnUse, listings: Listings) -> FileResult:
        if not use.is_sure:
            reason = f"This names {use.column} beside a name that may be {self._request.table}."
            return FileResult(notes=(Problem.unknown(FindingKind.TABLE, use.offset, reason),))
        changes = [e for e in self._request.changes if e.column.lower() == use.column.lower()]
        if changes and all(_is_followed(each, use) for each in changes):
            return FileResult()
        match changes:
            case [Rename() as rename] if listings.is_editable(use) and self._is_plain(rename, use):
                new_name = cased_like(rename.new_name, use.column, rename.column)
                splice = Splice(use.offset, use.offset + len(use.column), new_name)
                return FileResult((splice,), assurance="checked", method=METHOD)
        return FileResult(problems=(self._uses.problem(use.offset, use.column),))

    def _is_plain(self, rename: Rename, use: ColumnUse) -> bool:
        """Whether the new name can be written as it is, and is not taken there."""
        return rename.new_name.isidentifier() and not has_namesake(use, rename.new_name)


def _is_followed(change: Change, use: ColumnUse) -> bool:
    """Whether the entry already shows the change: the new type, or the new name in or beside it."""
    if isinstance(change, Retype):
        return type_of(use).lower() == change.new_type.lower()
    if isinstance(change, Supersede):
        return not change.is_dropped and has_namesake(use, change.new_name)
    if not isinstance(change, Rename) or not use.is_whole or change.only_changes_case:
        return False
    is_label = use.is_key or use.entry.key.written == "name"
    beside = use.entry.children if use.is_key else use.entry.siblings
    return is_label and any(each.value.written == change.new_name for each in beside)
