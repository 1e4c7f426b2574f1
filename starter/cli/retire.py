"""`tidegate finops retire` and `tidegate finops restore`."""

from typing import TYPE_CHECKING

import typer

from starter.cli.options import AsJson, AsUser, DatasetArgument, Wait
from starter.cli.output import Exit, print_json, say

if TYPE_CHECKING:
    from tidegate.finops.service import Restoration


def retire(
    dataset: DatasetArgument, wait: Wait = False, user: AsUser = None, as_json: AsJson = False
) -> None:
    """Retire an unused table: give notice, disable its dbt model, and deprecate it.

    A table that is used, or may be, ends the run as blocked. No data is ever dropped.
    """
    from starter.cli.session import principal, report_launch, with_directory
    from starter.client import retirements
    from starter.client.runs import RunClient

    async def start(directory: RunClient) -> None:
        launched = await retirements.retire(directory, dataset, principal(directory.settings, user))
        await report_launch(directory, launched, wait=wait, as_json=as_json)

    with_directory(start)


def restore(dataset: DatasetArgument, user: AsUser = None, as_json: AsJson = False) -> None:
    """Undo tidegate's deprecation of a retired table, and call off the drop in its ticket."""
    import asyncio
    from datetime import UTC, datetime

    from starter.cli.session import principal
    from tidegate.clients.http import new_http_client
    from tidegate.config import load_settings
    from tidegate.finops import service

    settings = load_settings()
    by = principal(settings, user)

    async def undo() -> "Restoration":
        async with new_http_client() as http:
            return await service.restore(settings, http, dataset, by=by, now=datetime.now(UTC))

    done = asyncio.run(undo())
    if as_json:
        print_json(
            {
                "dataset": done.dataset.urn,
                "result": done.result,
                "restored": list(done.before.ours) if done.result == "restored" else [],
                "deprecated_by_others": done.before.theirs,
                "summary": _summary(done),
            }
        )
    else:
        say(_summary(done))
    if done.result == "not_ours":
        raise typer.Exit(Exit.NEEDS_PERSON)


def _summary(done: "Restoration") -> str:
    from tidegate.core.urns import short_name
    from tidegate.core.wording import listed

    table = done.dataset.table
    said = {
        "restored": f"{table} is restored. If its dbt model was disabled, revert that too.",
        "shadow": f'Shadow mode: nothing was written. With mode = "live", {table} is restored.',
        "not_deprecated": f"{table} is not deprecated: nothing to undo. "
        "A retirement that is under way is stopped with `tidegate cancel`.",
        "not_ours": f"tidegate has not retired {table}, so nothing was written.",
    }[done.result]
    if others := sorted(set(map(short_name, done.before.theirs.values()))):
        said += f" The deprecation by {listed(others)} stays: it can be lifted in DataHub."
    if done.tickets_left_open:
        said += f" Jira would not close {listed(done.tickets_left_open)}."
    return said
