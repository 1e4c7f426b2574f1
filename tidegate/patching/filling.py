"""Completes the patch for filled columns: their YAML goes, and each edit says what it does."""

from collections.abc import Callable, Container
from pathlib import Path

from tidegate.code.index import ProjectIndex
from tidegate.core.changes import Drop
from tidegate.core.wording import listed
from tidegate.patching.model import FilePatch, PatchReport, PatchRequest
from tidegate.patching.moving.steps import after, in_sequence
from tidegate.patching.refactoring.draft import Draft
from tidegate.patching.refactoring.dropping.properties import remove_from_yaml
from tidegate.patching.refactoring.tables import RefactoredTable

Patch = Callable[[ProjectIndex, PatchRequest, Container[Path] | None], PatchReport]
"""Patches the files, and does none of this."""


def with_fills(
    index: ProjectIndex, request: PatchRequest, only: Container[Path] | None, patch: Patch
) -> PatchReport:
    """Patch a project for a request that fills some columns."""
    filled = tuple(
        e for e in request.changes if isinstance(e, Drop) and e.column.lower() in request.fills
    )
    report = patch(index, request, only)
    if not filled:
        return report
    root = index.files.root.parent if index.files.root.is_file() else index.files.root
    edited = {(root / each.path).resolve() for each in report.patched}
    unfilled = patch(index, request.replace(changes=filled, fills={}), edited)
    uses = {each.path: each for each in unfilled.manual}
    values = listed([f"{e.column} reads {request.fills[e.column.lower()]}" for e in filled])
    files = {
        each.path: _told(each, uses[each.path], values) if each.path in uses else each
        for each in report.files
    }
    warnings = [f"{path}: {said}" for path, each in uses.items() if (said := _on_rows(each))]
    if entries := [e for e in _without_entries(index, request, filled) if e.path in files]:
        rest = patch(after(index, entries), request, {(root / e.path).resolve() for e in entries})
        files |= {each.path: each for each in in_sequence(entries, rest.files)}
    return report.replace(files=tuple(files.values()), remarks=(*report.remarks, *warnings))


def _told(file: FilePatch, uses: FilePatch, values: str) -> FilePatch:
    proviso = f"That holds for a table in which {values}, as a person chose, in every row."
    return file.replace(method=f"{file.method} {proviso} {_on_rows(uses)}".strip())


def _on_rows(uses: FilePatch) -> str:
    lines = sorted({each.line for each in uses.findings if each.decides_rows})
    where = f"line{'s' if lines[1:] else ''} {', '.join(map(str, lines))}"
    effect = "filters, joins or groups, so it decides which rows there are. Check them."
    return f"On {where} the filled value {effect}" if lines else ""


def _without_entries(
    index: ProjectIndex, request: PatchRequest, filled: tuple[Drop, ...]
) -> tuple[FilePatch, ...]:
    """Take the columns, with their own tests, out of the YAML that describes the table."""
    found = index.find(request.table)
    if any(each.builders for each in found.lookups):
        return ()  # a model's YAML belongs with the edit of that model
    draft, table = Draft(index), RefactoredTable(found, filled, is_origin=True)
    remove_from_yaml(draft, request.replace(changes=filled), [table])
    return draft.files()
