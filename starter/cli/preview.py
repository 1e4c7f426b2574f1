"""`tidegate change --dry-run`: the analysis that a run would make, and the files it can save."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path

import typer

from starter.cli.output import Exit, note, print_json
from starter.cli.views.preview import Preview
from tidegate.catalog.snapshot import (
    MAX_BYTES,
    CatalogSnapshot,
    dump_snapshot,
    load_snapshot,
    require_recorded,
)
from tidegate.catalog.validation.probes import Probes
from tidegate.change.direct.model import Intent
from tidegate.change.proposal import check_proposal
from tidegate.change.service import analyze_change, ddl_by_phase
from tidegate.clients.datahub import DataHubClient, open_reader
from tidegate.clients.datahub.snapshot import read_catalog_snapshot
from tidegate.clients.http import new_http_client
from tidegate.config import Settings, load_settings
from tidegate.core.changes import Change
from tidegate.core.encoding import read_input
from tidegate.core.errors import BadInput
from tidegate.patching.diff import git_patch
from tidegate.patching.model import FilePatch


def preview(
    dataset: str,
    stated: Sequence[Change],
    probes: Probes,
    intent: Intent,
    *,
    as_json: bool,
    snapshot: Path | None,
    save_snapshot: Path | None,
    save_patch: Path | None,
) -> None:
    """Analyze a change as a run would, print the result, and save the files that were asked for."""
    result = asyncio.run(_preview(load_settings(), dataset, stated, probes, intent, snapshot))
    if save_snapshot:
        _write_file(save_snapshot, dump_snapshot(result.analysis.surroundings, result.changes))
    patches = _write_patches(save_patch, result) if save_patch else {}
    if as_json:
        print_json(result.as_json() | {"saved_patches": patches})
    else:
        result.show()
    if result.analysis.assessment.blocks:
        raise typer.Exit(Exit.NEEDS_PERSON)


async def record_snapshot(
    settings: Settings, dataset: str, stated: Sequence[Change], path: Path
) -> None:
    """Save what DataHub says about a change's table."""
    _write_file(path, dump_snapshot(await _observe(settings, dataset, stated), stated))


async def _preview(
    settings: Settings,
    dataset: str,
    stated: Sequence[Change],
    probes: Probes,
    intent: Intent,
    snapshot: Path | None,
) -> Preview:
    if snapshot:
        seen = load_snapshot(
            read_input(snapshot, MAX_BYTES, "Give a file written by --save-snapshot.")
        )
        require_recorded(seen, dataset, stated)
    else:
        seen = await _observe(settings, dataset, stated)
    changes, probes = check_proposal(seen.dataset, seen.columns, stated, probes)
    async with new_http_client() as http:
        datahub = None if snapshot else DataHubClient(settings.datahub, http)
        analysis = await analyze_change(
            settings, http, seen, changes, probes, intent=intent, datahub=datahub
        )
    return Preview(analysis, changes, ddl_by_phase(analysis, changes), snapshot)


async def _observe(settings: Settings, name: str, stated: Sequence[Change]) -> CatalogSnapshot:
    """Read the catalog snapshot. An impossible proposal is refused before the long walk."""
    async with open_reader(settings.datahub) as catalog:
        dataset = await catalog.resolve(name)
        schema = await catalog.latest_schema(dataset)
        changes, _ = check_proposal(dataset, schema.columns, stated, Probes())
        columns = [change.column for change in changes]
        return await read_catalog_snapshot(catalog.client, settings.datahub, dataset, columns)


def _write_file(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise BadInput(
            f"{path} cannot be written ({error.strerror}).", "Give a file in a folder that exists."
        ) from None
    note(f"Saved {path}.")


def _write_patches(path: Path, result: Preview) -> dict[str, str | None]:
    """Save the patches, and return each file's repository. The DDL's has none.

    A patch fits one repository, so the first gets `path` and the others go beside it.
    """
    packages = sorted(result.analysis.packages.items(), key=lambda each: not each[1].builds_table)
    edits = [(name, package.report.patched) for name, package in packages if package.report.patched]
    ddl = [(None, _ddl_files(result))] if result.statements else []
    saved: dict[str, str | None] = {}
    for repository, files in (*edits, *ddl):
        label = (repository or "ddl").replace("/", "+")
        target = path.with_name(f"{path.stem}.{label}{path.suffix}") if saved else path
        _write_file(target, b"".join(map(git_patch, files)))
        saved[str(target)] = repository
    if not saved:
        note(f"The package edits no file, so {path} was not written.", "yellow")
    return saved


def _ddl_files(result: Preview) -> tuple[FilePatch, ...]:
    table = re.sub(r"\W+", "_", result.analysis.surroundings.dataset.table)
    return tuple(
        FilePatch(
            path=f"{table}.{phase}.sql",
            status="patched",
            action="create",
            patched=f"{sql.rstrip()}\n".encode(),
        )
        for phase, sql in result.statements.items()
    )
