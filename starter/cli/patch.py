"""`tidegate patch`: the patcher on a folder, with no server."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.output import Exit, note, print_json
from starter.cli.shared import AsJson, Dialect, Drops, Renames, Retypes
from starter.cli.tuning import use_the_cache

if TYPE_CHECKING:
    from tidegate.patching.model import PatchReport


def patch(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A folder of code, or one file.")],
    table: Annotated[str, typer.Option(help="The table that changed, such as raw.orders.")],
    renames: Renames = None,
    drops: Drops = None,
    retypes: Retypes = None,
    dialect: Dialect = None,
    schema: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Columns before the change: JSON or dbt's catalog.json."),
    ] = None,
    write: Annotated[bool, typer.Option("--write", help="Edit the files.")] = False,
    as_json: AsJson = False,
) -> None:
    """Repair the SQL, dbt, Python and LookML code that a schema change breaks."""
    from tidegate.code.sql.schemas import read_schemas
    from tidegate.core.changes import parse_changes
    from tidegate.core.errors import BadInput
    from tidegate.patching.folder import patch_folder, write_patches
    from tidegate.patching.model import PatchRequest

    request = PatchRequest(
        table=table.strip(),
        changes=parse_changes(renames or (), drops or (), retypes or ()),
        dialect=dialect,
        schemas=read_schemas(schema) if schema else {},
    )
    if not request.changes:
        raise BadInput("No change was given.", "Add --rename, --drop or --retype.")
    use_the_cache(path)
    report = patch_folder(path, request)
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    if write:
        write_patches(folder, report.patched)
    if as_json:
        print_json(_as_json(report, write))
    else:
        if not write:
            _print_diff(report, folder)
        _print_summary(report, table, write)
    if report.manual:
        raise typer.Exit(Exit.NEEDS_PERSON)


def _as_json(report: "PatchReport", written: bool) -> dict[str, object]:
    from tidegate.patching.diff import unified_diff

    files = [
        file.model_dump(exclude={"original", "patched"}) | {"diff": unified_diff(file)}
        for file in report.files
    ]
    return {"files": files, "written": written} | report.model_dump(exclude={"files"})


def _print_diff(report: "PatchReport", folder: Path) -> None:
    from starter.cli.views.layout import print_diff

    # Paths lead from the current folder where they can, since that is where the pipe's end runs.
    below = folder.is_relative_to(Path.cwd()) and folder != Path.cwd()
    prefix = f"{folder.relative_to(Path.cwd()).as_posix()}/" if below else ""
    print_diff(report.patched, prefix)


def _print_summary(report: "PatchReport", table: str, written: bool) -> None:
    from tidegate.reports.notes import notes_line

    for file in report.patched:
        note(f"{file.path}: {file.assurance}{', broad edit' if file.broad else ''}", "green")
    for file in report.manual:
        for finding in file.findings:
            note(f"{file.path}:{finding.line}: {finding.reason}", "yellow")
    for remark in report.remarks:
        note(remark, "yellow")
    if report.notes:
        note(f"{notes_line(report.notes)} --json lists them.")
    note(
        f"Files searched: {report.files_searched}; reading {table}: {len(report.readers)}; "
        f"{'patched' if written else 'to patch'}: {len(report.patched)}; "
        f"needing a person: {len(report.manual)}.",
        "bold",
    )
    if report.patched and not written:
        note("Add --write to edit the files.")
    elif not report.files and not report.readers:
        note("No file reads that table. Check its name, and its schema if you gave one.")
    elif not report.files:
        note("Nothing needs an edit. If you expected one, check the column's old name.")
