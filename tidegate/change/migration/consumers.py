"""What each phase does to the code that reads the table."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from tidegate.change.migration import semantic_layer
from tidegate.change.migration.checkout import UNUSED_NAME, Checkout, Patchers
from tidegate.change.migration.moves import slug
from tidegate.change.migration.patches import created, edited, manual
from tidegate.change.migration.pins import pinned_texts
from tidegate.code.ddl.history import replacing
from tidegate.code.edits import Splice, apply_splices, line_of
from tidegate.code.files import SourceFile, Unreadable, may_contain, read_source
from tidegate.code.words import table_name
from tidegate.patching.folder import file_patch
from tidegate.patching.model import FilePatch, Finding, PatchReport
from tidegate.patching.patcher import FileResult
from tidegate.patching.sql import Problem

_PINNED = (
    "The catalog's columns were written out. With every name resolved to its source, "
    "the result no longer depends on columns that are added to the table."
)
_UNPINNED = (
    "This takes all of the table's columns, so an added one would alter its result. "
    "List the columns that it needs."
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
    first = _judge(checkout.on_any_addition, file)
    if not first.reads_table and not first.problems:
        return first
    if first.problems and _is_clear(_judge(checkout.on_rollback, file)):
        return replace(first, problems=())
    texts = [] if first.problems else [file.text]
    for text in chain(texts, pinned_texts(checkout, file)):
        candidate = replace(file, text=text)
        if text != file.text and not _is_clear(_judge(checkout.on_any_addition, candidate)):
            continue
        names = _judge(checkout.on_new_names, candidate)
        if not names.problems and not any(UNUSED_NAME in each.text for each in names.splices):
            return _after(file, candidate, names, first)
    problems = first.problems or _name_clashes(checkout, file)
    return replace(first, problems=tuple(map(_about_additions, problems)))


def migrate(checkout: Checkout, file: SourceFile) -> FileResult:
    """Read the new columns under the old names, in a way that holds with or without the old."""
    verdict = _judge(checkout.on_migration, file)
    if uses := list(semantic_layer.semantic_uses(checkout, file)):
        # The patcher edits those of a source or a seed itself, and waits for a model to change.
        edits = [edit for _, edit in uses if edit and not _is_touched(file.text, edit, verdict)]
        return replace(
            verdict,
            splices=(*verdict.splices, *edits),
            problems=(*verdict.problems, *(problem for problem, edit in uses if not edit)),
            assurance="checked",
            method=f"{verdict.method} {semantic_layer.METHOD}".strip(),
        )
    if _is_clear(verdict):
        return verdict
    if not _DEFINES_MACROS.search(file.text) and _is_clear(_judge(checkout.on_contraction, file)):
        return replace(verdict, splices=(), problems=())
    if not _renames_back(verdict):
        return verdict
    for text in pinned_texts(checkout, file):
        candidate = replace(file, text=text)
        second = _judge(checkout.on_migration, candidate)
        if second.splices and not second.problems and not _renames_back(second):
            return _after(file, candidate, second, verdict)
    return replace(verdict, splices=(), problems=(Problem(verdict.splices[0].start, _BOTH_EXIST),))


def find_uses(checkout: Checkout, file: SourceFile) -> FileResult:
    """Report whatever still resolves to an old column."""
    verdict = _judge(checkout.on_contraction, file)
    edits = (Problem(each.start, "This depends on an old column.") for each in verdict.splices)
    fields = (problem for problem, _ in semantic_layer.semantic_uses(checkout, file))
    problems = (
        Problem(each.offset, re.sub(r"(?: was)? dropped\b", " is to go", each.reason))
        for each in (*verdict.problems, *edits, *fields)
    )
    return replace(verdict, splices=(), problems=tuple(problems))


def leave(checkout: Checkout, file: SourceFile) -> FileResult:
    """Only tell whether the file reads the table."""
    return replace(_judge(checkout.on_any_addition, file), splices=(), problems=())


@dataclass(frozen=True)
class ConsumerScan:
    """Applies a rule to every consumer of a checkout."""

    checkout: Checkout
    rule: Rule
    is_own: Callable[[SourceFile], bool]
    """Whether a file is the table's own definition or our test of it, and so no consumer."""

    def report(self) -> PatchReport:
        checkout = self.checkout
        files: list[FilePatch] = []
        verdicts: list[tuple[str, FileResult]] = []
        for location in checkout.on_any_addition:
            path = checkout.path(location)
            try:
                file = read_source(location)
            except Unreadable as error:
                if self.rule is not leave and may_contain(location, table_name(checkout.probe)):
                    finding = Finding(line=1, reason=f"{error} It may use the table.")
                    files.append(FilePatch(path=path, status="manual", findings=(finding,)))
                continue
            if location not in checkout.history and not self.is_own(file):
                verdict = self.rule(checkout, file)
                verdicts.append((path, verdict))
                files += [] if _is_clear(verdict) else [_patch(path, file, verdict)]
        files += self._views(verdicts)
        readers = [(path, verdict) for path, verdict in verdicts if verdict.reads_table]
        affected = [verdict for _, verdict in readers if not _is_clear(verdict)]
        return PatchReport(
            files=tuple(files),
            files_searched=len(checkout.on_any_addition),
            readers=tuple(sorted({path for path, _ in readers})),
            builds=tuple(sorted({name for _, verdict in readers for name in verdict.builds})),
            affected_builds=tuple(sorted({name for each in affected for name in each.builds})),
        )

    def _views(self, verdicts: list[tuple[str, FileResult]]) -> Iterator[FilePatch]:
        """Views that applied migrations define are defined again in a new one."""
        checkout = self.checkout
        definitions: dict[Path, list[str]] = defaultdict(list)
        problems: dict[SourceFile, list[Problem]] = defaultdict(list)
        for view in checkout.history.views:
            verdict = self.rule(checkout, replace(view.file, text=view.text))
            verdicts.append((checkout.path(view.file.location), verdict))
            for each in verdict.problems:
                reason = f"{each.reason} Define the view again in a new migration."
                problems[view.file].append(Problem(view.start + each.offset, reason))
            if verdict.splices and not verdict.problems:
                text = replacing(apply_splices(view.text, verdict.splices), checkout.rules)
                definitions[view.file.location.parent].append(f"{text};\n")
        for file, found in problems.items():
            yield manual(checkout.path(file.location), file, *found)
        title = f"{self.rule.__name__}_{slug(checkout.request)}"
        for folder, texts in definitions.items():
            location, sql = checkout.history.issue(folder, title, "\n".join(texts))
            yield created(checkout.path(location), sql, "Each view was patched as a query is.")


def _judge(patchers: Patchers, file: SourceFile) -> FileResult:
    return patchers[file.location].patch(file)


def _is_clear(verdict: FileResult) -> bool:
    return not verdict.splices and not verdict.problems


def _is_touched(text: str, edit: Splice, verdict: FileResult) -> bool:
    return any(line_of(text, each.start) == line_of(text, edit.start) for each in verdict.splices)


def _renames_back(verdict: FileResult) -> bool:
    return not verdict.problems and any(_RENAMES_BACK.search(s.text) for s in verdict.splices)


def _after(
    file: SourceFile, pinned: SourceFile, verdict: FileResult, first: FileResult
) -> FileResult:
    """The verdict on a pinned text, as one on the file."""
    if pinned.text == file.text:
        return verdict
    whole = Splice(0, len(file.text), apply_splices(pinned.text, verdict.splices))
    return replace(first, splices=(whole,), problems=(), assurance="checked", method=_PINNED)


def _patch(path: str, file: SourceFile, verdict: FileResult) -> FilePatch:
    if verdict.method == _PINNED:
        return edited(path, file, verdict.splices[0].text, _PINNED)
    return file_patch(path, file, verdict)


def _name_clashes(checkout: Checkout, file: SourceFile) -> tuple[Problem, ...]:
    verdict = _judge(checkout.on_new_names, file)
    return verdict.problems or tuple(Problem(each.start, _UNPINNED) for each in verdict.splices)


def _about_additions(problem: Problem) -> Problem:
    return Problem(problem.offset, _UNPINNED) if UNUSED_NAME in problem.reason else problem
