"""`tidegate change`."""

from pathlib import Path
from typing import Annotated

import typer

from starter.cli.options import AsJson, AsUser, DatasetArgument, Drops, Renames, Retypes, Wait
from starter.cli.output import note
from tidegate.core.errors import BadInput


def change(
    dataset: DatasetArgument,
    rename: Renames = None,
    drop: Drops = None,
    retype: Retypes = None,
    redefine: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN[:MEANING]", help="A column whose meaning changes. Repeatable."
        ),
    ] = None,
    compare: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN:CANDIDATE",
            help="Measure the shift between a column and one that holds its new values.",
        ),
    ] = None,
    vocabulary: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN:A,B", help="Count a column's values outside this list."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the assessment, and start nothing.")
    ] = False,
    save_patch: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the package as a patch. A dry run.")
    ] = None,
    save_snapshot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Record what DataHub said.")
    ] = None,
    snapshot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Replay a recording. A dry run.")
    ] = None,
    wait: Wait = False,
    user: AsUser = None,
    as_json: AsJson = False,
) -> None:
    """Assess a proposed change, and carry it through expand, migrate and contract."""
    from tidegate.catalog.validation.probes import parse_probes
    from tidegate.core.changes import parse_changes

    stated = parse_changes(rename or (), drop or (), retype or (), redefine or ())
    if not stated:
        raise BadInput("No change is given.", "Add --rename, --drop, --retype or --redefine.")
    probes = parse_probes(compare or (), vocabulary or ())
    if dry_run or snapshot or save_patch:
        from starter.cli.preview import preview

        files = {"snapshot": snapshot, "save_snapshot": save_snapshot, "save_patch": save_patch}
        preview(dataset, stated, probes, as_json=as_json, **files)
        return

    from starter.cli.preview import record_snapshot
    from starter.cli.session import principal, report_launch, with_directory
    from starter.client.changes import propose
    from starter.client.runs import RunClient

    async def start(directory: RunClient) -> None:
        requester = principal(directory.settings, user)
        if save_snapshot:
            await record_snapshot(directory.settings, dataset, stated, save_snapshot)
        launched = await propose(directory, dataset, stated, probes, requester)
        if redefine and not launched.is_new:
            note("If this is another redefinition, say what it is: --redefine COLUMN:MEANING.")
        await report_launch(directory, launched, wait=wait, as_json=as_json)

    with_directory(start)
