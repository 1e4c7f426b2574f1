"""`tidegate change --dry-run`: the appraisal that a run would make, with no run."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

import typer

from starter.cli.output import Exit, print_json
from starter.cli.preview_files import read_snapshot, write_file, write_patches
from starter.cli.views.preview import Preview
from tidegate.catalog.snapshot import CatalogSnapshot
from tidegate.catalog.snapshot_file import dump_snapshot, require_recorded
from tidegate.catalog.validation.probes import Probes
from tidegate.change.proposal import check_proposal
from tidegate.change.service import analyze_change, ddl_by_phase
from tidegate.clients.datahub import open_reader
from tidegate.clients.datahub.snapshot import read_catalog_snapshot
from tidegate.clients.http import new_http_client
from tidegate.config import Settings, load_settings
from tidegate.core.changes import Change


def preview(
    dataset: str,
    stated: Sequence[Change],
    probes: Probes,
    *,
    as_json: bool,
    snapshot: Path | None,
    save_snapshot: Path | None,
    save_patch: Path | None,
) -> None:
    result = asyncio.run(_preview(load_settings(), dataset, stated, probes, snapshot))
    if save_snapshot:
        write_file(save_snapshot, dump_snapshot(result.appraisal.surroundings, result.changes))
    patches = write_patches(save_patch, result) if save_patch else {}
    if as_json:
        print_json(result.as_json() | {"saved_patches": patches})
    else:
        result.show()
    if result.appraisal.assessment.blocks:
        raise typer.Exit(Exit.NEEDS_PERSON)


async def record_snapshot(
    settings: Settings, dataset: str, stated: Sequence[Change], path: Path
) -> None:
    write_file(path, dump_snapshot(await _observe(settings, dataset, stated), stated))


async def _preview(
    settings: Settings,
    dataset: str,
    stated: Sequence[Change],
    probes: Probes,
    snapshot: Path | None,
) -> Preview:
    if snapshot:
        seen = read_snapshot(snapshot)
        require_recorded(seen, dataset, stated)
    else:
        seen = await _observe(settings, dataset, stated)
    changes, probes = check_proposal(seen.dataset, seen.columns, stated, probes)
    async with new_http_client() as http:
        appraisal = await analyze_change(settings, http, seen, changes, probes)
    return Preview(appraisal, changes, ddl_by_phase(appraisal, changes), snapshot)


async def _observe(settings: Settings, name: str, stated: Sequence[Change]) -> CatalogSnapshot:
    """A proposal that cannot be made is refused before the walk, which may be long."""
    async with open_reader(settings.datahub) as catalog:
        dataset = await catalog.resolve(name)
        schema = await catalog.latest_schema(dataset)
        changes, _ = check_proposal(dataset, schema.columns, stated, Probes())
        columns = [change.column for change in changes]
        return await read_catalog_snapshot(catalog.client, settings.datahub, dataset, columns)
