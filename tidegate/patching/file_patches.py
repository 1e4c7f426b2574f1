"""Makes the patches that a report holds: from results, from whole texts, and from each other."""

from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial, reduce
from itertools import accumulate, groupby
from pathlib import Path

from tidegate.code.edits import Splice, apply_splices, disjoint, line_end, line_of
from tidegate.code.files import SourceFile
from tidegate.code.problems import Problem
from tidegate.core.encoding import decode
from tidegate.core.findings import FindingKind
from tidegate.patching.model import MAX_CODE_LENGTH, Edit, FilePatch, Finding
from tidegate.patching.patcher import FileResult

_unsupported = partial(Problem.unknown, FindingKind.UNSUPPORTED)


class NeedsPerson(Exception):
    """No sound edit exists at this offset of the text that is being edited."""

    def __init__(self, reason: str, offset: int = 0) -> None:
        super().__init__(reason)
        self.problem = _unsupported(offset, reason)


def file_patch(path: str, file: SourceFile, result: FileResult) -> FilePatch:
    """Apply a result to a file's text, or hand the file over if the result has problems."""
    if result.problems:
        return manual(path, file, *result.problems)
    splices = sorted(result.splices, key=lambda splice: (splice.start, splice.end))
    try:
        patched = file.encoding.encode(apply_splices(file.text, splices))
    except UnicodeEncodeError:
        reason = "The file's encoding cannot hold the new name. Save the file as UTF-8."
        return manual(path, file, _unsupported(splices[0].start, reason))
    return FilePatch(
        path=path,
        status="patched",
        edits=tuple(_edits(file.text, splices)),
        assurance=result.assurance,
        method=result.method,
        broad=result.broad,
        original=file.encoding.encode(file.text),
        patched=patched,
    )


def finding_for(text: str, problem: Problem) -> Finding:
    """A problem in a file's text, as reports show it."""
    return Finding(
        line=line_of(text, problem.offset),
        reason=problem.reason,
        code=text[slice(*_line_span(text, problem.offset))].strip()[:MAX_CODE_LENGTH],
        kind=problem.kind,
        certainty=problem.certainty,
        decides_rows=problem.decides_rows,
    )


def manual(path: str, file: SourceFile, *problems: Problem) -> FilePatch:
    """Hand a file over to a person."""
    findings = {finding_for(file.text, problem) for problem in problems}
    ordered = sorted(findings, key=lambda finding: (finding.line, finding.reason))
    return FilePatch(path=path, status="manual", findings=tuple(ordered))


def unreadable(path: str, reason: str) -> FilePatch:
    """Hand over a file that cannot be read."""
    finding = finding_for("", Problem.unknown(FindingKind.UNREADABLE, 0, reason))
    return FilePatch(path=path, status="manual", findings=(finding,))


def edited(path: str, file: SourceFile, text: str, method: str) -> FilePatch:
    """The patch that turns a file into `text`."""
    splices = tuple(differences(file.text, text))
    return file_patch(path, file, FileResult(splices, assurance="checked", method=method))


def created(path: str, text: str, method: str) -> FilePatch:
    """The patch that adds a file."""
    return FilePatch(
        path=path,
        status="patched",
        action="create",
        edits=(Edit(line=1, before="", after=text.rstrip("\n")),),
        assurance="checked",
        method=method,
        patched=text.encode(),
    )


def deleted(path: str, file: SourceFile, method: str) -> FilePatch:
    """The patch that removes a file."""
    return FilePatch(
        path=path,
        status="patched",
        action="delete",
        edits=(Edit(line=1, before=file.text.rstrip("\r\n"), after=""),),
        assurance="checked",
        method=method,
        original=file.encoding.encode(file.text),
    )


def differences(before: str, after: str) -> Iterator[Splice]:
    """The splices that turn one text into another. Each stops short of its last line's end."""
    ending = line_end(before)
    old, new = before.split(ending), after.split(ending)
    starts = [0, *accumulate(len(line) + len(ending) for line in old)]
    opcodes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    for kind, first, last, new_first, new_last in opcodes:
        text = ending.join(new[new_first:new_last])
        if kind == "replace":
            yield Splice(starts[first], starts[last] - len(ending), text)
        elif kind != "equal" and first:
            start, end = starts[first] - len(ending), starts[last] - len(ending)
            yield Splice(start, end, ending + text if kind == "insert" else "")
        elif kind != "equal":
            yield Splice(0, starts[last], text + ending if kind == "insert" else "")


def merged(files: Iterable[FilePatch]) -> tuple[FilePatch, ...]:
    """One patch for each path, in the paths' order."""
    ordered = sorted(files, key=lambda file: file.path)
    return tuple(reduce(_both, group) for _, group in groupby(ordered, lambda file: file.path))


def _line_span(text: str, offset: int) -> tuple[int, int]:
    end = text.find("\n", offset)
    return text.rfind("\n", 0, offset) + 1, len(text) if end < 0 else end


def _edits(text: str, splices: Sequence[Splice]) -> Iterator[Edit]:
    """One edit for each run of splices that share a line."""
    groups: list[list[Splice]] = []
    for splice in splices:
        if groups and text.find("\n", groups[-1][-1].end, splice.start) < 0:
            groups[-1].append(splice)
        else:
            groups.append([splice])
    for group in groups:
        start, end = _line_span(text, group[0].start)[0], _line_span(text, group[-1].end)[1]
        before = text[start:end].removesuffix("\r")
        shifted = [each.shifted(-start) for each in group]
        yield Edit(line=line_of(text, start), before=before, after=apply_splices(before, shifted))


def _both(one: FilePatch, other: FilePatch) -> FilePatch:
    if findings := sorted((*one.findings, *other.findings), key=lambda each: each.line):
        return FilePatch(path=one.path, status="manual", findings=tuple(findings))
    file = SourceFile(Path(one.path), *decode(one.original))
    texts = (decode(each.patched)[0] for each in (one, other))
    if not (splices := disjoint([s for text in texts for s in differences(file.text, text)])):
        reason = "Two edits meet on one line. Make them by hand."
        return manual(one.path, file, _unsupported(0, reason))
    return edited(one.path, file, apply_splices(file.text, splices), f"{one.method} {other.method}")
