"""Puts each phase's edits to one repository together."""

from collections.abc import Iterator
from contextlib import suppress

from tidegate.change.analysis import MigrationPackage
from tidegate.change.migration import consumers, ddl
from tidegate.change.migration.builder import Alteration, Builder
from tidegate.change.migration.checkout import Checkout
from tidegate.change.migration.checks import PackageChecker
from tidegate.change.migration.dbt_builder import dbt_builders
from tidegate.change.migration.documents import Documents
from tidegate.change.migration.moves import folded
from tidegate.change.migration.sql_builder import sql_builders
from tidegate.code.file_kinds import is_sql
from tidegate.code.files import SourceFile, Unreadable, read_source
from tidegate.code.words import Words
from tidegate.core.changes import Phase
from tidegate.patching.file_patches import NeedsPerson, deleted, manual, merged
from tidegate.patching.model import FilePatch, PatchReport, table_name


def _builder_in(checkout: Checkout) -> Builder | None:
    return next(dbt_builders(checkout), None) or next(sql_builders(checkout), None)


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
        return self._for_consumers(consumers.leave)

    def _has_landed(self, builder: Builder, phase: Alteration) -> bool:
        """Whether the code gives the phase's columns, however people have reworded the edit."""
        columns = folded(builder.columns() or list(self._checkout.columns))
        if phase == "expand":
            return all(move.new.lower() in columns for move in self._checkout.kept)
        return all(move.old.lower() not in columns for move in self._checkout.moves)

    def _scan(self, rule: consumers.Rule) -> PatchReport:
        return consumers.ConsumerScan(self._checkout, rule, self._is_own).report()

    def _for_consumers(self, rule: consumers.Rule, *more: FilePatch) -> MigrationPackage:
        report = self._scan(rule)
        report = report.replace(files=merged([*report.files, *more]))
        return MigrationPackage(report=report, builds_table=self.builder is not None)

    def _for_builder(
        self, builder: Builder, phase: Alteration, rule: consumers.Rule
    ) -> MigrationPackage:
        documents = Documents(self._checkout, builder, phase)
        report = self._scan(rule)
        try:
            own = builder.edits(phase)
        except NeedsPerson as error:
            own = [manual(self._checkout.path(builder.file.location), builder.file, error.problem)]
            return MigrationPackage(
                report=report.replace(files=merged([*report.files, *own])), builds_table=True
            )
        own += [documents.test()] if phase == "expand" else self._test_removals()
        report = report.replace(files=merged([*report.files, *own]))
        files = merged([*report.files, *documents.prose(report)])
        files = merged([*files, documents.manifest(files)])
        checks = PackageChecker(documents, files).checks()
        # An earlier attempt may have left documents that are still right.
        files = tuple(each for each in files if each.findings or each.original != each.patched)
        return MigrationPackage(
            report=report.replace(files=files), builds_table=True, checks=checks
        )

    def _is_own(self, file: SourceFile) -> bool:
        builder = self.builder
        return builder is not None and (builder.is_only_definition(file) or self._is_test(file))

    def _is_test(self, file: SourceFile) -> bool:
        """Whether the file is our compatibility test, which people may have moved or reworded."""
        checkout, builder = self._checkout, self.builder
        if builder and file.location == Documents(checkout, builder, "expand").test_location:
            return True
        names = [name for move in checkout.kept for name in (move.old, move.new)]
        is_ours = bool(names) and ddl.MARK in file.text
        tables = {table_name(checkout.expansion), builder.file.location.stem if builder else ""}
        return (
            is_ours
            and Words(tables).occur_in(file.text)
            and all(Words([name]).occur_in(file.text) for name in names)
        )

    def _test_removals(self) -> Iterator[FilePatch]:
        checkout = self._checkout
        for location in checkout.index.own_files if self.builder else ():
            with suppress(Unreadable):
                if is_sql(location) and self._is_test(file := read_source(location)):
                    yield deleted(checkout.path(location), file, "It compares the old columns.")
