"""Offers lessons in a patched folder: as edits if the proof accepts them, else as suggestions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from functools import cached_property
from itertools import accumulate, islice
from pathlib import Path

from tidegate.code.edits import Splice, apply_splices, line_of
from tidegate.code.file_kinds import is_sql
from tidegate.code.files import FileView, SourceFile, Unreadable, read_source
from tidegate.code.index import ProjectIndex
from tidegate.patching.dbt.patcher import DbtPatcher, dbt_patchers
from tidegate.patching.file_patches import file_patch
from tidegate.patching.learning.matching import LessonMatch, LessonMatcher
from tidegate.patching.learning.review import occasion_of
from tidegate.patching.learning.slots import columns_changed_by
from tidegate.patching.learning.syntax import SyntaxTree
from tidegate.patching.lessons import LearnedEdit, Lesson
from tidegate.patching.model import FilePatch, PatchReport, PatchRequest
from tidegate.patching.patcher import FileResult
from tidegate.patching.plain_sql import PlainSqlPatcher
from tidegate.patching.sql import SqlPatcher
from tidegate.patching.sql.proof import METHOD

MAX_ATTEMPTS = 16
MAX_MATCHES = 300
_SUGGESTIONS_PER_PLACE = 2
_CAST_CAVEAT = " The cast restores the old type; values that do not fit it are not restored."


class EditProver:
    """Proves edits of the SQL files in one folder, in a dbt project or not."""

    def __init__(self, root: Path, request: PatchRequest) -> None:
        self._root, self.request = root, request
        self._plain = PlainSqlPatcher(request)
        self._engine = SqlPatcher(request)

    def accepted(self, file: SourceFile, edited: str) -> tuple[str, FileResult] | None:
        """The proved text: `edited`, with the patcher's own edits for what it leaves broken."""
        dbt = next((each for each in self._dbt_patchers if each.claims(file.location)), None)
        prove = dbt.prove if dbt else self._prove_plain
        if result := prove(file, edited):
            return edited, result
        rest = (dbt or self._plain).patch(replace(file, text=edited))
        if rest.problems or not rest.splices:
            return None
        finished = apply_splices(edited, rest.splices)
        result = prove(file, finished)
        return (finished, replace(result, broad=rest.broad)) if result else None

    def _prove_plain(self, file: SourceFile, edited: str) -> FileResult | None:
        return None if self._engine.prove(file.text, edited) else FileResult(method=METHOD)

    @cached_property
    def _dbt_patchers(self) -> list[DbtPatcher]:
        index = ProjectIndex(FileView.of(self._root), self.request.dialect)
        return dbt_patchers(index, self.request)


def apply_lessons(
    root: Path, request: PatchRequest, report: PatchReport, lessons: Sequence[Lesson]
) -> PatchReport:
    """Improve `patch_folder`'s report on `root` with the lessons, preferring earlier ones."""
    if not lessons:
        return report
    root = root.resolve()
    prover = EditProver(root, request)

    def improved(patch: FilePatch) -> FilePatch:
        fitting = [each for each in lessons if each.shape.occasion == occasion_of(patch)]
        if not (fitting and is_sql(root / patch.path)):
            return patch
        try:
            file = read_source(root / patch.path)
        except Unreadable:
            return patch
        matches = _matches(patch, SyntaxTree(file.text), request, fitting)
        return _proved(patch, file, matches, prover) or _with_suggestions(patch, matches)

    return report.replace(files=tuple(map(improved, report.files)))


def _matches(
    patch: FilePatch, tree: SyntaxTree, request: PatchRequest, lessons: Sequence[Lesson]
) -> list[LessonMatch]:
    """Match lessons on the lines that the patcher named or, for the table, in their statements."""
    lines = {finding.line for finding in patch.findings}
    for edit in patch.edits:
        lines.update(range(edit.line, edit.line + edit.before.count("\n") + 1))
    ends = [line_of(tree.text, token.start) for token in tree.tokens if token.key == ";"]

    def is_needed(match: LessonMatch) -> bool:
        first, last = match.edit.line, match.last_line
        if match.wraps_table:
            first = max((end + 1 for end in ends if end < first), default=1)
            last = min((end for end in ends if end >= last), default=max(lines, default=0))
        return any(first <= line <= last for line in lines)

    matchers = [LessonMatcher(tree, changed) for changed in columns_changed_by(request)]
    found = (match for lesson in lessons for each in matchers for match in each.matches(lesson))
    return list(dict.fromkeys(filter(is_needed, found)))[:MAX_MATCHES]


def _proved(
    patch: FilePatch, file: SourceFile, matches: list[LessonMatch], prover: EditProver
) -> FilePatch | None:
    for chosen in islice(_selections([m for m in matches if m.is_runnable]), MAX_ATTEMPTS):
        edited = apply_splices(file.text, [match.splice for match in chosen])
        if not (accepted := prover.accepted(file, edited)):
            continue
        text, result = accepted
        is_retyped = any(change.kind == "retype" for change in prover.request.changes)
        result = replace(
            result,
            splices=tuple(_splices(file.text, text)),
            broad=result.broad or any(match.wraps_table for match in chosen),
            method=result.method + (_CAST_CAVEAT if is_retyped and patch.findings else ""),
        )
        learned = file_patch(patch.path, file, result)
        if learned.patched == patch.patched or not learned.edits:
            return patch
        edits = sorted((match.edit for match in chosen), key=lambda edit: edit.line)
        return learned.replace(learned=tuple(edits))
    return None


def _selections(matches: list[LessonMatch]) -> Iterator[tuple[LessonMatch, ...]]:
    """The sets to try: all lessons, then each alone, then all but one lesson or one match.

    A match may be wrong because it is another table's column of the same name.
    """
    lessons = list(dict.fromkeys(match.edit.lesson for match in matches))
    options = [
        matches,
        *([match for match in matches if match.edit.lesson == lesson] for lesson in lessons),
        *([match for match in matches if match.edit.lesson != lesson] for lesson in lessons),
        *([each for each in matches if each is not one] for one in matches[:MAX_ATTEMPTS]),
    ]
    return filter(None, dict.fromkeys(map(_without_overlaps, options)))


def _without_overlaps(matches: list[LessonMatch]) -> tuple[LessonMatch, ...]:
    kept: list[LessonMatch] = []
    for match in matches:
        new = match.splice
        if all(new.end <= old.splice.start or old.splice.end <= new.start for old in kept):
            kept.append(match)
    return tuple(kept)


def _with_suggestions(patch: FilePatch, matches: list[LessonMatch]) -> FilePatch:
    def first_few(candidates: list[LessonMatch]) -> tuple[LearnedEdit, ...]:
        distinct = {(match.edit.before, match.edit.after): match.edit for match in candidates}
        return tuple(distinct.values())[:_SUGGESTIONS_PER_PLACE]

    if patch.status == "patched":
        return patch.replace(suggestions=first_few([m for m in matches if m.is_runnable]))
    findings = []
    for finding in patch.findings:
        here = [
            match
            for match in matches
            if match.edit.line <= finding.line <= match.last_line
            or (match.wraps_table and finding is patch.findings[0])
        ]
        findings.append(finding.replace(suggestions=first_few(here)))
    return patch.replace(findings=tuple(findings))


def _splices(text: str, edited: str) -> Iterator[Splice]:
    old, new = text.splitlines(keepends=True), edited.splitlines(keepends=True)
    starts = [0, *accumulate(map(len, old))]
    for tag, i, i_end, j, j_end in SequenceMatcher(None, old, new).get_opcodes():
        if tag != "equal":
            gone, come = "".join(old[i:i_end]), "".join(new[j:j_end])
            # A splice that took its line end in would count as an edit of the next line too.
            same = int(gone.endswith("\n") and come.endswith("\n"))
            same += gone.endswith("\r\n") and come.endswith("\r\n")
            yield Splice(starts[i], starts[i_end] - same, come[: len(come) - same])
