"""Patches the SQL that report pages run. An example in other Markdown is at most noted."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from tidegate.code.edits import Splice, apply_splices
from tidegate.code.embedded.text import HOLE, VALUE, Chars, generated, substitute, verbatim
from tidegate.code.file_kinds import FileKind, is_sql, kind_of
from tidegate.code.files import MAX_FILE_BYTES, FileView, SourceFile
from tidegate.code.pages import Block, blocks_in, front_matter
from tidegate.code.problems import Problem
from tidegate.core.findings import FindingKind
from tidegate.patching.embedded import AssembledText, EmbeddedSqlAnalyzer, repair
from tidegate.patching.model import PatchRequest, table_name
from tidegate.patching.other_code import OtherCodePatcher
from tidegate.patching.patcher import FileResult

_NOTEBOOKS = (".qmd", ".rmd")
_REPORT_FOLDERS = {"pages", "partials"}
_PARAMETER = re.compile(r"\$\{[^{}]*\}|(?<!\w)\?[A-Za-z_][\w.$]*")
_TAKES_A_TABLE = re.compile(r"\b(from|join)\s*\(?\s*\Z", re.I)


class PagePatcher:
    """Patches Markdown for Evidence, Observable, Quarto and R. `code` judges other languages."""

    def __init__(self, request: PatchRequest, files: FileView, code: OtherCodePatcher) -> None:
        self._request = request
        self._files = files
        self._code = code
        self._table = table_name(request)

    def claims(self, location: Path) -> bool:
        if location.suffix.lower() in _NOTEBOOKS:
            return True
        is_markdown = kind_of(location) is FileKind.MARKDOWN
        return is_markdown and not (location.is_file() and location.stat().st_size > MAX_FILE_BYTES)

    def patch(self, file: SourceFile) -> FileResult:
        if not self._code.table.words.occur_in(file.text) or self._reads_a_copy(file):
            return FileResult()
        blocks = self._blocks(file.location, file.text)

        def queries(splices: Sequence[Splice]) -> list[Chars]:
            return self.queries(file.location, apply_splices(file.text, splices))

        texts = [AssembledText(each, self._analyzer.analyze(each)) for each in queries(())]
        parts = [repair(self._analyzer, texts, queries), self._other_languages(file, blocks)]
        notes = (note for each in blocks if not each.is_live for note in self._example(each))
        return replace(FileResult.combined(parts), notes=tuple(notes))

    def queries(self, location: Path, text: str) -> list[Chars]:
        """The SQL that a page runs."""
        blocks = self._blocks(location, text)
        return [_query(each) for each in blocks if each.is_live and each.is_sql]

    def _blocks(self, location: Path, text: str) -> list[Block]:
        has_tables = re.search(r"^sql:", front_matter(text), re.M) is not None
        runs_sql = has_tables or not self._observable_folders.isdisjoint(location.parents)
        folders = Path(self._files.path(location)).parent.parts or (location.parent.name,)
        is_report = not _REPORT_FOLDERS.isdisjoint(folders)
        return list(blocks_in(text, runs_plain_sql=runs_sql, is_in_report_folder=is_report))

    def _other_languages(self, file: SourceFile, blocks: list[Block]) -> FileResult:
        """Search the blocks that run together, since one may load what another uses."""
        code = ""
        for block in sorted(blocks, key=lambda each: each.start):
            if block.is_live and not block.is_sql:
                code = code.ljust(block.start, "\n") + block.code
        return self._code.search(code)

    def _example(self, block: Block) -> list[Problem]:
        uses = self._code.uses
        is_near = self._code.table.words.occur_in(block.code) and uses.columns.occur_in(block.code)
        problems = uses.in_query(block.code, block.start) if block.is_sql and is_near else None
        reason = f"This example uses a changed column of {self._request.table}."
        return [Problem.unknown(FindingKind.COLUMN, each.offset, reason) for each in problems or ()]

    def _reads_a_copy(self, file: SourceFile) -> bool:
        """Whether the page's table is an extract, whose own query gives the old columns."""
        is_local = re.search(
            rf"^\s+{re.escape(self._table)}:", front_matter(file.text), re.M | re.I
        )
        return bool(is_local) or not self._folders_with_extract.isdisjoint(file.location.parents)

    @cached_property
    def _folders_with_extract(self) -> set[Path]:
        """The projects that have a `sources/<name>/<table>.sql`."""
        named = (each for each in self._files.locations if each.stem.lower() == self._table)
        return {e.parents[2] for e in named if is_sql(e) and e.parent.parent.name == "sources"}

    @cached_property
    def _observable_folders(self) -> set[Path]:
        locations = self._files.locations
        return {each.parent for each in locations if each.name.startswith("observablehq.config.")}

    @cached_property
    def _analyzer(self) -> EmbeddedSqlAnalyzer:
        return EmbeddedSqlAnalyzer(self._request)


def _query(block: Block) -> Chars:
    """The block's SQL, with a stand-in for each parameter and each other query that it reads."""
    fills = []
    for found in _PARAMETER.finditer(block.code):
        name = found[0].strip("${} ")
        if _TAKES_A_TABLE.search(block.code, 0, found.start()):
            text = f"query_{name}" if name.isidentifier() else HOLE
        else:
            text = VALUE if name.startswith("?") or name.isidentifier() else HOLE
        fills.append([generated(text, block.start + found.start())])
    return substitute(verbatim(block.code, block.start), _PARAMETER, fills)[0]
