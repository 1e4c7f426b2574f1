"""The files that a dry run reads and saves."""

import re
from pathlib import Path

from starter.cli.output import note
from starter.cli.views.preview import Preview
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.catalog.snapshot_file import MAX_BYTES, load_snapshot
from tidegate.core.errors import BadInput
from tidegate.patching.diff import git_patch
from tidegate.patching.model import FilePatch


def read_snapshot(path: Path) -> CatalogSnapshot:
    try:
        with path.open("rb") as file:
            return load_snapshot(file.read(MAX_BYTES + 1))
    except OSError as error:
        raise BadInput(
            f"{path} cannot be read ({error.strerror}).", "Give a file written by --save-snapshot."
        ) from None


def write_file(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise BadInput(
            f"{path} cannot be written ({error.strerror}).", "Give a file in a folder that exists."
        ) from None
    note(f"Saved {path}.")


def write_patches(path: Path, result: Preview) -> dict[str, str | None]:
    """Each saved file, and the repository that it applies to. The DDL's applies anywhere.

    A patch fits one repository, so the first gets `path` and the others go beside it.
    """
    packages = sorted(result.appraisal.packages.items(), key=lambda each: not each[1].builds_table)
    edits = [(name, package.report.patched) for name, package in packages if package.report.patched]
    ddl = [(None, _ddl_files(result))] if result.statements else []
    saved: dict[str, str | None] = {}
    for repository, files in (*edits, *ddl):
        label = (repository or "ddl").replace("/", "+")
        target = path.with_name(f"{path.stem}.{label}{path.suffix}") if saved else path
        write_file(target, b"".join(map(git_patch, files)))
        saved[str(target)] = repository
    if not saved:
        note(f"The package edits no file, so {path} was not written.", "yellow")
    return saved


def _ddl_files(result: Preview) -> tuple[FilePatch, ...]:
    table = re.sub(r"\W+", "_", result.appraisal.surroundings.dataset.table)
    return tuple(
        FilePatch(
            path=f"{table}.{phase}.sql",
            status="patched",
            action="create",
            patched=f"{sql.rstrip()}\n".encode(),
        )
        for phase, sql in result.statements.items()
    )
