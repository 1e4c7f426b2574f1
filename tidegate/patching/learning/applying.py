"""Offers lessons in a patched folder: as edits if the proof accepts them, else as suggestions."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import accumulate, islice
from pathlib import Path

from tidegate.code.edits import Splice, apply_splices, line_of
from tidegate.code.file_kinds import is_sql
from tidegate.code.files import SourceFile, Unreadable, read_source
from tidegate.patching.folder import file_patch
from tidegate.patching.learning.proof import EditProver
from tidegate.patching.learning.shapes import occasion_of
from tidegate.patching.learning.sites import Finder, Site
from tidegate.patching.learning.subjects import subjects_of
from tidegate.patching.learning.tree import Tree
from tidegate.patching.lessons import LearnedEdit, Lesson
from tidegate.patching.model import FilePatch, PatchReport, PatchRequest

MAX_ATTEMPTS = 16
MAX_SITES = 300
_SUGGESTIONS_PER_PLACE = 2
_CAST_CAVEAT = " The cast restores the old type; values that do not fit it are not restored."


def apply_lessons(
    root: Path, request: PatchRequest, report: PatchReport, lessons: Sequence[Lesson]
) -> PatchReport:
    """`report` is `patch_folder`'s on the folder `root`. Earlier lessons are preferred."""
    if not lessons:
        return report
    root = root.resolve()
    judge = EditProver(root, request)

    def improved(patch: FilePatch) -> FilePatch:
        fitting = [each for each in lessons if each.shape.occasion == occasion_of(patch)]
        if not (fitting and is_sql(root / patch.path)):
            return patch
        try:
            file = read_source(root / patch.path)
        except Unreadable:
            return patch
        sites = _sites(patch, Tree(file.text), request, fitting)
        return _proved(patch, file, sites, judge, request) or _with_suggestions(patch, sites)

    return report.replace(files=tuple(map(improved, report.files)))


def _sites(
    patch: FilePatch, tree: Tree, request: PatchRequest, lessons: Sequence[Lesson]
) -> list[Site]:
    """Only where the patcher saw a need: on its lines or, for the table, in their statements."""
    lines = {finding.line for finding in patch.findings}
    for edit in patch.edits:
        lines.update(range(edit.line, edit.line + edit.before.count("\n") + 1))
    ends = [line_of(tree.text, token.start) for token in tree.tokens if token.key == ";"]

    def is_needed(site: Site) -> bool:
        first, last = site.edit.line, site.last_line
        if site.wraps_table:
            first = max((end + 1 for end in ends if end < first), default=1)
            last = min((end for end in ends if end >= last), default=max(lines, default=0))
        return any(first <= line <= last for line in lines)

    finders = [Finder(tree, subject) for subject in subjects_of(request)]
    found = (site for lesson in lessons for finder in finders for site in finder.sites(lesson))
    return list(dict.fromkeys(filter(is_needed, found)))[:MAX_SITES]


def _proved(
    patch: FilePatch, file: SourceFile, sites: list[Site], judge: EditProver, request: PatchRequest
) -> FilePatch | None:
    for chosen in islice(_selections([s for s in sites if s.is_runnable]), MAX_ATTEMPTS):
        edited = apply_splices(file.text, [site.splice for site in chosen])
        if not (accepted := judge.accepted(file, edited)):
            continue
        text, verdict = accepted
        is_retyped = any(change.kind == "retype" for change in request.changes)
        verdict = replace(
            verdict,
            splices=tuple(_splices(file.text, text)),
            broad=verdict.broad or any(site.wraps_table for site in chosen),
            method=verdict.method + (_CAST_CAVEAT if is_retyped and patch.findings else ""),
        )
        learned = file_patch(patch.path, file, verdict)
        if learned.patched == patch.patched or not learned.edits:
            return patch
        edits = sorted((site.edit for site in chosen), key=lambda edit: edit.line)
        return learned.replace(learned=tuple(edits))
    return None


def _selections(sites: list[Site]) -> Iterator[tuple[Site, ...]]:
    """Sets of sites to try: all lessons, then each alone, then all but one lesson or one site.

    A site may be wrong because it is another table's column of the same name.
    """
    lessons = list(dict.fromkeys(site.edit.lesson for site in sites))
    options = [
        sites,
        *([site for site in sites if site.edit.lesson == lesson] for lesson in lessons),
        *([site for site in sites if site.edit.lesson != lesson] for lesson in lessons),
        *([site for site in sites if site is not odd] for odd in sites[:MAX_ATTEMPTS]),
    ]
    return filter(None, dict.fromkeys(map(_without_overlaps, options)))


def _without_overlaps(sites: list[Site]) -> tuple[Site, ...]:
    kept: list[Site] = []
    for site in sites:
        new = site.splice
        if all(new.end <= old.splice.start or old.splice.end <= new.start for old in kept):
            kept.append(site)
    return tuple(kept)


def _with_suggestions(patch: FilePatch, sites: list[Site]) -> FilePatch:
    def first_few(candidates: list[Site]) -> tuple[LearnedEdit, ...]:
        distinct = {(site.edit.before, site.edit.after): site.edit for site in candidates}
        return tuple(distinct.values())[:_SUGGESTIONS_PER_PLACE]

    if patch.status == "patched":
        return patch.replace(suggestions=first_few([s for s in sites if s.is_runnable]))
    findings = [
        finding.replace(
            suggestions=first_few(
                [
                    site
                    for site in sites
                    if site.edit.line <= finding.line <= site.last_line
                    or (site.wraps_table and finding is patch.findings[0])
                ]
            )
        )
        for finding in patch.findings
    ]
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
