"""Judges each file under one mutation, by what it returns."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum

from tests.benchmarks.mutation.subject import EVERY_TABLE, Mutation, Result, Subject
from tidegate.core.changes import Move
from tidegate.patching.change_set import TableChange, patch_change_set
from tidegate.patching.folder import patch_folder
from tidegate.patching.model import FilePatch, PatchReport, PatchRequest


class Verdict(Enum):
    FIXED = "fixed"
    HANDED_OVER = "handed over"
    SILENTLY_WRONG = "silently wrong"
    UNTOUCHED = "unaffected and untouched"
    TOUCHED = "unaffected but touched"
    FLAGGED = "unaffected but handed over"


@dataclass(frozen=True)
class Outcome:
    mutation: Mutation
    path: str
    broken: bool
    """Whether the unpatched file fails or returns something else after the mutation."""
    verdict: Verdict
    broad: bool = False
    detail: str = ""


class Tally:
    def __init__(self, outcomes: Iterable[Outcome]) -> None:
        listed = list(outcomes)
        self.mutations = len({outcome.mutation for outcome in listed})
        asking = (Verdict.HANDED_OVER, Verdict.FLAGGED)
        self.no_person = self.mutations - len({e.mutation for e in listed if e.verdict in asking})
        self.broken = sum(outcome.broken for outcome in listed)
        self.broad = sum(each.broad for each in listed if each.verdict is Verdict.FIXED)
        self.verdicts = Counter(outcome.verdict for outcome in listed)


def try_mutation(subject: Subject, mutation: Mutation, request: PatchRequest) -> Iterator[Outcome]:
    report = _patch(subject, mutation, request)
    files = {file.path: file for file in report.files}
    patches = {file.path: file.patched for file in report.patched}
    before = subject.before()
    unpatched = subject.after(mutation, {})
    patched = subject.after(mutation, patches) if patches else unpatched
    for path, expected in before.items():
        actual = patched.get(path, unpatched.get(path, expected))
        if not expected.failed and (path in unpatched or path in files or actual != expected):
            broken = unpatched.get(path, expected) != expected
            file = files.get(path)
            verdict, detail = judge(broken, expected, actual, file)
            yield Outcome(mutation, path, broken, verdict, bool(file and file.broad), detail)


def _patch(subject: Subject, mutation: Mutation, request: PatchRequest) -> PatchReport:
    if mutation.table != EVERY_TABLE:
        return patch_folder(subject.root, request)
    moves = mutation.tables(subject.schemas).items()
    requests = (request.replace(table=old, move=Move(new_table=new)) for old, new in moves)
    return patch_change_set(subject.root, [TableChange(request=each) for each in requests]).whole


def judge(
    broken: bool, expected: Result, actual: Result, file: FilePatch | None
) -> tuple[Verdict, str]:
    if file and file.findings:
        first = file.findings[0]
        verdict = Verdict.HANDED_OVER if broken else Verdict.FLAGGED
        return verdict, f"line {first.line}: {first.reason}"
    if actual != expected:
        differs = "names" if actual.names != expected.names else "rows"
        return Verdict.SILENTLY_WRONG, actual.error or f"the {differs} differ"
    if broken:
        return Verdict.FIXED, ""
    return Verdict.TOUCHED if file else Verdict.UNTOUCHED, ""
