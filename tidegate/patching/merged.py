"""Keeps a repair that was merged from being made a second time."""

from collections.abc import Sequence
from pathlib import Path

from tidegate.core.encoding import decode
from tidegate.core.findings import Certainty, FindingKind
from tidegate.patching.model import FilePatch, Finding, PatchReport
from tidegate.patching.past_schemas import PastSchema

_MAY_BE_REPAIRED = (
    "This file holds the repair and has been edited since, and a name in it has passed from one "
    "column to another. Check that it means today's columns, and waive this if so."
)


def without_our_own(
    report: PatchReport, offered: PatchReport | None, folder: Path, past: Sequence[PastSchema]
) -> PatchReport:
    """Leave out the files that are as we `offered` them, which are right.

    Where names have passed between columns, repaired code can look like code that is not. So a
    file that has our edits and somebody else's is handed over, not patched again.
    """
    ours = {file.path: file for file in offered.patched} if offered else {}
    is_ambiguous = any(each.newer or each.reused for each in past)
    files = []
    for file in report.files:
        earlier = None if file.action == "create" else ours.get(file.path)
        if earlier and (folder / file.path).read_bytes() == earlier.patched:
            continue
        is_second = earlier and file.status == "patched" and _holds(file.original, earlier)
        files.append(_handed_over(file) if is_second and is_ambiguous else file)
    return report.replace(files=tuple(files))


def _holds(content: bytes, patch: FilePatch) -> bool:
    text = decode(content)[0]
    return any(edit.after in text for edit in patch.edits)


def _handed_over(file: FilePatch) -> FilePatch:
    findings = (
        Finding(
            line=edit.line,
            code=edit.before.strip(),
            reason=_MAY_BE_REPAIRED,
            kind=FindingKind.UNSUPPORTED,
            certainty=Certainty.UNKNOWN,
        )
        for edit in file.edits
    )
    return FilePatch(path=file.path, status="manual", findings=tuple(findings))
