"""Puts together the edits of each phase of a migration for one repository. Nothing is written."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.change.analysis import MigrationPackage, PackageRequest
from tidegate.change.migration import consumers, moves
from tidegate.change.migration import moves as ddl
from tidegate.change.migration.checkout import Checkout, SchemaPhase, TableBuilder
from tidegate.change.migration.checks import MATCHES, PackageChecker
from tidegate.change.migration.dbt_builder import dbt_builder
from tidegate.change.migration.documents import PackageDocuments
from tidegate.change.migration.moves import lowercased, moves_of, obstacles
from tidegate.change.migration.sql_builder import sql_builder
from tidegate.code.file_kinds import is_sql
from tidegate.code.file_view import FileView
from tidegate.code.files import SourceFile, Unreadable, read_source
from tidegate.code.index import ProjectIndex
from tidegate.code.sql.dialects import platform_rules, table_sql
from tidegate.code.words import Words
from tidegate.core.changes import Phase
from tidegate.core.errors import BadInput
from tidegate.patching.file_patches import NeedsPerson, deleted, manual, merged
from tidegate.patching.model import FilePatch, PatchReport, table_name


class PhaseEditor:
    """Makes each phase's package for one checkout. `builder` is None if it only has readers."""

    def __init__(self, checkout: Checkout) -> None:
        found = _builder_in(checkout)
        built = found.columns() if found else None
        self._checkout = checkout.with_columns(built) if built else checkout
        self.builder = found if self._checkout is checkout else _builder_in(self._checkout)

    def package(self, phase: Phase) -> MigrationPackage:
        """The edits that a phase still needs here."""
        checkout, builder = self._checkout, self.builder
        if phase == "migrate" and checkout.moves:
            return self._for_consumers(consumers.migrate)
        if phase == "pin" and checkout.kept and not builder:
            return self._for_consumers(consumers.pin)
        if phase == "expand" and checkout.kept and builder and not self._has_landed(builder, phase):
            return self._for_builder(builder, phase, consumers.pin)
        if phase == "contract" and checkout.moves:
            if builder and not self._has_landed(builder, phase):
                return self._for_builder(builder, phase, consumers.find_uses)
            return self._for_consumers(consumers.find_uses, *self._test_removals())
        # Nothing is to be done here, so not even a file that cannot be read needs a person.
        report = consumers.scan(checkout, consumers.note_reader, self._is_own)
        return self._package(report, ())

    def _has_landed(self, builder: TableBuilder, phase: SchemaPhase) -> bool:
        """Whether the code gives the phase's columns, however people have reworded the edit."""
        columns = lowercased(builder.columns() or list(self._checkout.columns))
        if phase == "expand":
            return all(move.new.lower() in columns for move in self._checkout.kept)
        return all(move.old.lower() not in columns for move in self._checkout.moves)

    def _for_consumers(self, rule: consumers.Rule, *more: FilePatch) -> MigrationPackage:
        report = consumers.scan(self._checkout, rule, self._is_own)
        return self._package(report, merged([*report.files, *more]))

    def _package(self, report: PatchReport, files: tuple[FilePatch, ...]) -> MigrationPackage:
        return MigrationPackage(report=report.replace(files=files), builds_table=bool(self.builder))

    def _for_builder(
        self, builder: TableBuilder, phase: SchemaPhase, rule: consumers.Rule
    ) -> MigrationPackage:
        documents = PackageDocuments(self._checkout, builder, phase)
        report = consumers.scan(self._checkout, rule, self._is_own)
        try:
            own = builder.edits(phase)
        except NeedsPerson as error:
            own = [manual(self._checkout.path(builder.file.location), builder.file, error.problem)]
            return self._package(report, merged([*report.files, *own]))
        own += [documents.test()] if phase == "expand" else self._test_removals()
        report = report.replace(files=merged([*report.files, *own]))
        files = merged([*report.files, *documents.prose(report)])
        files = merged([*files, documents.manifest(files)])
        checks = PackageChecker(documents, files).checks()
        # An earlier attempt may have left documents that are still right.
        files = tuple(each for each in files if each.findings or each.original != each.patched)
        return self._package(report, files).replace(checks=checks)

    def _is_own(self, file: SourceFile) -> bool:
        builder = self.builder
        return builder is not None and (builder.is_only_definition(file) or self._is_test(file))

    def _is_test(self, file: SourceFile) -> bool:
        """Whether the file is our compatibility test, which people may have moved or reworded."""
        checkout, builder = self._checkout, self.builder
        if builder and file.location == PackageDocuments(checkout, builder, "expand").test_location:
            return True
        names = [name for move in checkout.kept for name in (move.old, move.new)]
        if not names or moves.TEST_MARK not in file.text:
            return False
        tables = {table_name(checkout.expansion), builder.file.location.stem if builder else ""}
        wanted = [Words(tables), *(Words([name]) for name in names)]
        return all(words.occur_in(file.text) for words in wanted)

    def _test_removals(self) -> Iterator[FilePatch]:
        checkout = self._checkout
        for location in checkout.index.own_files if self.builder else ():
            with suppress(Unreadable):
                if is_sql(location) and self._is_test(file := read_source(location)):
                    yield deleted(checkout.path(location), file, "It compares the old columns.")


def edit_phase(
    root: Path, request: PackageRequest, phase: Phase, *, honour_ignores: bool = True
) -> MigrationPackage:
    """What is left to do for a phase in one checkout: no files once it has landed."""
    index = _index(root, request, honour_ignores)
    return _refusal(index, request) or PhaseEditor(Checkout(index, request)).package(phase)


def opening_package(
    root: Path, request: PackageRequest, *, honour_ignores: bool = True
) -> MigrationPackage:
    """What would be opened first in a checkout."""
    index = _index(root, request, honour_ignores)
    if refusal := _refusal(index, request):
        return refusal
    migration = PhaseEditor(Checkout(index, request))
    if not successors(request):
        return migration.package("contract")
    return migration.package("expand" if migration.builder else "pin")


def successors(request: PackageRequest) -> dict[str, str]:
    """The new name of each renamed or retyped column, by the name that the request uses."""
    names = {move.old.lower(): move.new for move in moves_of(request) if move.new}
    columns = (change.column for change in request.changes)
    return {column: names[column.lower()] for column in columns if column.lower() in names}


def statements(request: PackageRequest, phase: Phase, platform: str) -> str:
    """The DDL that people run for a phase where no repository builds the table; "" if none."""
    rules = platform_rules(platform, request.dialect)
    table, moves = table_sql(request.table, rules), moves_of(request)
    kept = [move for move in moves if move.new]
    if phase == "expand" and kept:
        return f"-- {ddl.CAUTIONS['expand']}\n{ddl.add_columns_sql(table, kept, rules)}"
    if phase == "contract" and moves:
        caution = f"-- {ddl.CAUTIONS['contract']}\n" if kept else ""
        return caution + ddl.drop_columns_sql(table, [move.old for move in moves], rules)
    return ""


def _index(root: Path, request: PackageRequest, honour_ignores: bool) -> ProjectIndex:
    if not root.is_dir():
        raise BadInput(f"{root} is not a folder.", "Give the path of a checkout.")
    return ProjectIndex(FileView.of(root, honour_ignores=honour_ignores), request.dialect)


def _refusal(index: ProjectIndex, request: PackageRequest) -> MigrationPackage | None:
    if not (faults := " ".join(obstacles(request))):
        return None
    unchanged = PhaseEditor(Checkout(index, request.replace(changes=())))
    return MigrationPackage(
        report=PatchReport(),
        builds_table=unchanged.builder is not None,
        checks=(ValidationCheck(name=MATCHES, outcome="failed", detail=faults),),
    )


def _builder_in(checkout: Checkout) -> TableBuilder | None:
    return dbt_builder(checkout) or sql_builder(checkout)
