"""What each phase does to the code that reads the table."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from tidegate.change.migration import semantic_layer
from tidegate.change.migration.checkout import Checkout, Patchers
from tidegate.change.migration.moves import slug
from tidegate.change.migration.pins import pinned_texts
from tidegate.code.ddl.history import replacing
from tidegate.code.edits import Splice, apply_splices, line_of
from tidegate.code.files import SourceFile, Unreadable, may_contain
from tidegate.code.problems import Problem
from tidegate.core.findings import FindingKind
from tidegate.patching.file_patches import (
    created,
    differences,
    file_patch,
    manual,
    unreadable,
)
from tidegate.patching.folder import ReportBuilder
from tidegate.patching.model import FilePatch, PatchReport, table_name
from tidegate.patching.patcher import FileResult

_PINNED = (
    "The catalog's columns were written out. With every name resolved to its source, "
    "the result no longer depends on columns that are added to the table."
)
_BOTH_EXIST = (
    "The old column still exists, so the new one cannot be renamed back here. "
    "List the columns that this needs, with the new one under the old name."
)
_RENAMES_BACK = re.compile(r"\*|(?<![^\W_])rename(?!\w)|columns?_?renamed", re.I)
_DEFINES_MACROS = re.compile(r"{%-?\s*(macro|test)\b")

Rule = Callable[[Checkout, SourceFile], FileResult]


def pin(checkout: Checkout, file: SourceFile) -> FileResult:
    """Make the file's result independent of the columns that expand adds."""
    first = _judge(checkout.on_expansion, file)
    # A list of the columns reads better than the patchers' broad edits.
    for text in pinned_texts(checkout, file) if first.problems or first.broad else ():
        second = _judge(checkout.on_expansion, replace(file, text=text))
        if not second.problems and not second.broad:
            return _pinned(file, apply_splices(text, second.splices), first)
    return first


def migrate(checkout: Checkout, file: SourceFile) -> FileResult:
    """Read the new columns under the old names, in a way that holds with or without the old."""
    result = _judge(checkout.on_migration, file)
    if uses := list(semantic_layer.semantic_uses(checkout, file)):
        # The patcher edits those of a source or a seed itself, and waits for a model to change.
        edits = [edit for _, edit in uses if edit and not _is_touched(file.text, edit, result)]
        return replace(
            result,
            splices=(*result.splices, *edits),
            problems=(*result.problems, *(problem for problem, edit in uses if not edit)),
            assurance="checked",
            method=f"{result.method} {semantic_layer.METHOD}".strip(),
        )
    if result.is_clear:
        return result
    if not _DEFINES_MACROS.search(file.text) and _judge(checkout.on_contraction, file).is_clear:
        return replace(result, splices=(), problems=())
    if not _renames_back(result):
        return result
    for text in pinned_texts(checkout, file):
        second = _judge(checkout.on_migration, replace(file, text=text))
        if second.splices and not second.problems and not _renames_back(second):
            return _pinned(file, apply_splices(text, second.splices), result)
    problem = Problem.breaks(FindingKind.STAR, result.splices[0].start, _BOTH_EXIST)
    return replace(result, splices=(), problems=(problem,))


def find_uses(checkout: Checkout, file: SourceFile) -> FileResult:
    """Report whatever still resolves to an old column."""
    result = _judge(checkout.on_contraction, file)
    reason = "This depends on an old column."
    edits = (Problem.breaks(FindingKind.COLUMN, each.start, reason) for each in result.splices)
    fields = (problem for problem, _ in semantic_layer.semantic_uses(checkout, file))
    return replace(result, splices=(), problems=(*result.problems, *edits, *fields))


def leave(checkout: Checkout, file: SourceFile) -> FileResult:
    """Only tell whether the file reads the table."""
    return replace(_judge(checkout.on_expansion, file), splices=(), problems=())


@dataclass(frozen=True)
class ConsumerScan:
    """Applies a rule to every consumer of a checkout."""

    checkout: Checkout
    rule: Rule
    is_own: Callable[[SourceFile], bool]
    """Whether a file is the table's own definition or our test of it, and so no consumer."""

    def report(self) -> PatchReport:
        """The edits and problems of all consumers."""
        checkout = self.checkout
        report = ReportBuilder()
        for location in checkout.on_expansion:
            path = checkout.path(location)
            try:
                file = checkout.index.files.read(location)
            except Unreadable as error:
                if self.rule is not leave and may_contain(location, table_name(checkout.expansion)):
                    report.files.append(unreadable(path, f"{error} It may use the table."))
                continue
            if location not in checkout.index.migrations and not self.is_own(file):
                result = self.rule(checkout, file)
                report.note(path, result)
                if not result.is_clear:
                    report.files.append(file_patch(path, file, result))
        report.files += self._views(report)
        return report.build(len(checkout.on_expansion))

    def _views(self, report: ReportBuilder) -> Iterator[FilePatch]:
        """Apply the rule to the views of applied migrations, and define them again in a new one."""
        checkout = self.checkout
        definitions: dict[Path, list[str]] = defaultdict(list)
        problems: dict[SourceFile, list[Problem]] = defaultdict(list)
        for view in checkout.index.migrations.views:
            result = self.rule(checkout, replace(view.file, text=view.text))
            report.note(checkout.path(view.file.location), result)
            for each in result.problems:
                reason = f"{each.reason} Define the view again in a new migration."
                problems[view.file].append(
                    replace(each, offset=view.start + each.offset, reason=reason)
                )
            if result.splices and not result.problems:
                text = replacing(apply_splices(view.text, result.splices), checkout.rules)
                definitions[view.file.location.parent].append(f"{text};\n")
        for file, found in problems.items():
            yield manual(checkout.path(file.location), file, *found)
        title = f"{self.rule.__name__}_{slug(checkout.request)}"
        for folder, texts in definitions.items():
            location, sql = checkout.index.migrations.issue(folder, title, "\n".join(texts))
            yield created(checkout.path(location), sql, "Each view was patched as a query is.")


def _judge(patchers: Patchers, file: SourceFile) -> FileResult:
    return patchers[file.location].patch(file)


def _is_touched(text: str, edit: Splice, result: FileResult) -> bool:
    return any(line_of(text, each.start) == line_of(text, edit.start) for each in result.splices)


def _renames_back(result: FileResult) -> bool:
    return not result.problems and any(_RENAMES_BACK.search(s.text) for s in result.splices)


def _pinned(file: SourceFile, text: str, first: FileResult) -> FileResult:
    """The result that turns the file into its pinned and patched text."""
    splices = tuple(differences(file.text, text))
    return FileResult(
        splices, (), "checked", _PINNED, reads_table=first.reads_table, builds=first.builds
    )
