"""What the commands that talk to Temporal share."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

import typer

from starter.cli.output import Exit, console, print_json, say
from starter.cli.views.run import exit_status, report
from starter.client.launch import Launch
from starter.client.runs import RunClient, open_run_client
from starter.client.signals import follow
from tidegate.clients.datahub.decisions import read_record
from tidegate.config import Settings, load_settings
from tidegate.config.identities import login_name
from tidegate.core.urns import person_urn
from tidegate.reports.progress import headline
from tidegate.runs.state import State

T = TypeVar("T")


def with_client(command: Callable[[RunClient], Awaitable[T]]) -> T:
    """Connect to Temporal, and run a command to its end."""

    async def main() -> T:
        async with open_run_client(load_settings()) as client:
            return await command(client)

    return asyncio.run(main())


def principal(settings: Settings, claimed: str | None) -> str:
    """The URN of whoever runs the command: from --as, the configuration or the login name."""
    name = claimed if claimed is not None else settings.user or login_name()
    return person_urn(name, "Give --as a DataHub user's name or URN.")


async def report_launch(client: RunClient, launch: Launch, *, wait: bool, as_json: bool) -> None:
    """Say which run a command led to. With `wait`, follow it and exit by its state."""
    run = await client.find(launch.run_id)
    if run is None and (record := await read_record(client.datahub, launch.run_id)):
        # Temporal has forgotten it; the done mark remains.
        if as_json:
            lists: dict[str, list[object]] = {"pull_requests": [], "receipts": []}
            print_json({**record.model_dump(), **lists, "summary": record.reason, "started": False})
        else:
            say(f"This already had the run {record.run_id}: {record.state}. {record.reason}")
        raise typer.Exit(
            Exit.NEEDS_PERSON if wait and record.state != State.COMPLETED else Exit.FINE
        )
    if not as_json:
        verb = "Replaying" if launch.is_replay else "Started"
        say(f"{verb if launch.is_new else 'This already has'} the run {launch.run_id}.")
    if not wait:
        if as_json:
            print_json(
                {"run_id": launch.run_id, "started": launch.is_new, "state": run and run.state}
            )
        else:
            say(f"Follow it with: tidegate show {launch.run_id}", style="dim")
        return
    with console(stderr=True).status("") as status:
        async for run in follow(client, launch.run_id):
            status.update(headline(run) if not (run.trouble or run.ending) else "")
    assert run, "a run that was followed exists"
    report(client, run, as_json=as_json, started=launch.is_new)
    raise typer.Exit(exit_status(run))
