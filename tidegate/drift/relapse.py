"""Decides whether drift runs that have ended leave something to repair."""

from collections.abc import Sequence
from datetime import datetime

from tidegate.code.words import Words
from tidegate.core.findings import FindingKind
from tidegate.drift.rules import DriftRun
from tidegate.patching.model import FilePatch, PatchReport
from tidegate.patching.past_schemas import PastSchema
from tidegate.runs.plan import SchemaProgress, UnfinishedRun


def is_unfinished(run: DriftRun) -> bool:
    """Whether a run has ended with its incident open, for work that another run can finish.

    No run can tell whether edits that were merged for the wrong column have been taken back.
    """
    is_misled = run.misled_by or run.misled_to
    return bool(run.published and run.ending and not run.ending.repaired and not is_misled)


def unfinished_since(runs: Sequence[DriftRun], since: datetime) -> tuple[UnfinishedRun, ...]:
    """List the runs that ended unfinished after that time, and that no later one has settled."""
    settled = {
        each.id
        for run in runs
        if run.progress and run.ending and run.ending.repaired
        for each in run.progress.unfinished
    }
    return tuple(
        UnfinishedRun(
            id=run.id,
            origin=run.origin,
            incident=run.key.incident_urn,
            ticket=run.ticket if run.ticket and not run.ticket.done else None,
        )
        for run in runs
        if is_unfinished(run) and run.updated_at > since and run.id not in settled
    )


def taking_on(progress: SchemaProgress, unfinished: Sequence[UnfinishedRun]) -> SchemaProgress:
    """Add earlier runs' work to a run's own, by moving its origin back to theirs."""
    by_id = {each.id: each for each in (*progress.unfinished, *unfinished)}
    origin = min([progress.origin, *(each.origin for each in unfinished)])
    return progress.replace(origin=origin, unfinished=tuple(by_id.values()))


def is_broken_anew(
    now: PatchReport,
    left: PatchReport,
    merged: PatchReport | None,
    past: Sequence[PastSchema],
    *,
    is_away: bool = False,
    mended: Sequence[FilePatch] = (),
) -> bool:
    """Whether a place is broken `now` that the run had not `left` so, with a waiver.

    A `select *` counts only in a file whose repair was `merged`, or that was otherwise `mended`,
    or if that is no longer known: one that was written since is meant to give today's columns.
    """
    known = {(file.path, code) for file in left.files for code, _ in _places(file)}
    repaired = {file.path for file in (*(merged or now).patched, *mended)}
    names = Words(e.column.rpartition(".")[2] for each in past for e in each.changes)
    return any(
        is_named or is_away or names.occur_in(code) or file.path in repaired
        for file in now.files
        for code, is_named in _places(file)
        if (file.path, code) not in known
    )


def _places(file: FilePatch) -> list[tuple[str, bool]]:
    """The code at each broken place, and whether that is known to be more than a star."""
    edited = [(each.before.strip(), False) for each in file.edits]
    return edited + [(each.code, each.kind != FindingKind.STAR) for each in file.findings]
