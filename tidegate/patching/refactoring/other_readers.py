"""Patches the readers that a new name does not pass through, so that they give what they gave."""

import re
from collections.abc import Iterator, Set
from functools import cached_property
from pathlib import Path

from tidegate.code.dbt.package import PROJECT_FILE, suffix_of
from tidegate.code.dbt.yaml_nodes import InvalidYaml, compose
from tidegate.code.file_kinds import FileKind, kind_of
from tidegate.code.files import SourceFile
from tidegate.code.words import Words
from tidegate.patching.folder import Found, ProjectPatcher, ReportBuilder
from tidegate.patching.model import PatchRequest, changed_columns
from tidegate.patching.patcher import FileResult
from tidegate.patching.refactoring.draft import Draft
from tidegate.patching.refactoring.properties import yaml_files
from tidegate.patching.refactoring.tables import RefactoredTable

_RUNS_SQL = re.compile("hook|on-run-|relation:")


class OtherReaders:
    """Asks the patcher about each changed table, in the project as the draft leaves it."""

    def __init__(self, draft: Draft, request: PatchRequest) -> None:
        self._draft = draft
        self._request = request
        self._index = draft.original
        self._columns = changed_columns(request)
        self.found = Found()
        self.edited: dict[Path, FileResult] = {}
        self.handed_over: list[tuple[RefactoredTable, str]] = []
        """The path of each reader that needs a person, after the table that it reads."""

    def patch(self, table: RefactoredTable, templates: list[Path], settled: Set[Path]) -> None:
        """Patch some templates for a table, and any other reader of it that is not `settled`."""
        names = Words(word for each in table.found.lookups for word in each.spellings)
        only = {*templates, *self._beside_queries(names), *self._outside_dbt(table, names)}
        only -= settled
        if not only:
            return
        index = self._draft.index
        found = table.found_in(index, self._request)
        patcher = ProjectPatcher(index, table.request(self._request), only | self._macros, found)
        results: dict[Path, FileResult] = {}

        def patch(file: SourceFile) -> FileResult:
            return results.setdefault(file.location, patcher.patch(file))

        report = ReportBuilder(index.files, found.name.table)
        for location in patcher.patchers:
            report.search(location, patch)
        for each in (each for each in report.found.files if each.status == "manual"):
            self._draft.hand_over(each)
            self.handed_over.append((table, each.path))
        for location, result in results.items():
            if result.splices and not result.problems:
                self._draft.apply(location, result)
                self.edited[location] = result
        self.found.extend(report.found)

    def _outside_dbt(self, table: RefactoredTable, names: Words) -> list[Path]:
        """All or none of those files, since one may take a table's name from another."""
        texts = self._other_code
        is_asked_about = table.node is None or not self.found.searched
        spells = (text is None or names.occur_in(text) for text in texts.values())
        return list(texts) if is_asked_about or self._names_a_column or any(spells) else []

    def _beside_queries(self, names: Words) -> Iterator[Path]:
        """dbt's hooks, snapshots in YAML, fixtures, and YAML that cannot be read."""
        for location, text in self._with_sql.items():
            if suffix_of(location) == ".csv" or names.occur_in(text):
                yield location

    @cached_property
    def _other_code(self) -> dict[Path, str | None]:
        index = self._index
        of_dbt = {each for manifest in index.dbt for each in manifest.project.kinds}
        return {
            each: index.files.text_or_none(each)
            for each in index.own_files
            if each not in of_dbt and each.name != PROJECT_FILE
            if kind_of(each) is not FileKind.NOT_CODE and not index.dbt_holding(each)
            if each not in index.migrations
        }

    @cached_property
    def _names_a_column(self) -> bool:
        return any(self._columns.occur_in(each or "") for each in self._other_code.values())

    @cached_property
    def _with_sql(self) -> dict[Path, str]:
        found = {}
        for manifest in self._index.dbt:
            for location in yaml_files(manifest):
                text = self._index.files.text(location)
                if _RUNS_SQL.search(text) or (self._columns.occur_in(text) and _is_invalid(text)):
                    found[location] = text
            for location in manifest.project.files(["test"], ".csv"):
                if self._columns.occur_in(text := self._index.files.text(location)):
                    found[location] = text
        return found

    @cached_property
    def _macros(self) -> set[Path]:
        """The edit of a template may lie in a macro that it calls."""
        packages = (e for each in self._index.dbt for e in each.project.packages)
        files = (
            e for each in packages if not each.is_installed for e in each.files(["macro"], ".sql")
        )
        return set(files)


def _is_invalid(text: str) -> bool:
    try:
        compose(text)
    except InvalidYaml:
        return True
    return False
