"""Decides whether code has broken again since a drift run was done with it."""

from collections.abc import Sequence

from tidegate.code.words import Words
from tidegate.core.findings import FindingKind
from tidegate.patching.model import FilePatch, PatchReport
from tidegate.patching.past_schemas import PastSchema


def is_broken_anew(
    now: PatchReport, left: PatchReport, merged: PatchReport | None, past: Sequence[PastSchema]
) -> bool:
    """Whether a place is broken `now` that the run had not `left` so, waived or declined.

    A `select *` counts only in a file whose repair was `merged`, or if that is no longer known:
    one that was written since is meant to give today's columns.
    """
    known = {(file.path, code) for file in left.files for code, _ in _places(file)}
    repaired = {file.path for file in (merged or now).patched}
    names = Words(e.column.rpartition(".")[2] for each in past for e in each.changes)
    return any(
        is_named or names.occur_in(code) or file.path in repaired
        for file in now.files
        for code, is_named in _places(file)
        if (file.path, code) not in known
    )


def _places(file: FilePatch) -> list[tuple[str, bool]]:
    """The code at each broken place, and whether that is known to be more than a star."""
    edited = [(each.before.strip(), False) for each in file.edits]
    return edited + [(each.code, each.kind != FindingKind.STAR) for each in file.findings]
