"""`tidegate dev`: a local stack to try tidegate on."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.output import note, print_json, say
from starter.cli.shared import AsJson
from tidegate.core.wording import count, listed

if TYPE_CHECKING:
    from devstack.stack import Stack

app = typer.Typer(
    help="Run Temporal, Gitea, stand-ins for DataHub and Jira, a worker and the service locally.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Folder = Annotated[
    Path | None,
    typer.Option(
        "--dir",
        metavar="DIR",
        help="The stack's folder. Default: that of TIDEGATE_CONFIG's stack, else .tidegate/dev.",
    ),
]


@app.command()
def up(
    no_worker: Annotated[bool, typer.Option("--no-worker", help="Start only the servers.")] = False,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Start whatever is not running, and print how to reach it."""
    from devstack.tools import ending_signals_as_interrupts

    stack = _stack(folder)
    with ending_signals_as_interrupts():
        stack.up(worker=not no_worker, service=True)
    if as_json:
        print_json(stack.summary())
        return
    # Comments and exports only, so that a shell can eval the output.
    say(f"# The stack in {stack.folder} is up.".replace("\n", " "), style="green")
    for name, place in stack.places().items():
        say(f"#   {name:<20}{place}")
    for name, value in stack.env.items():
        say(f"export {name}={shlex.quote(value)}")


@app.command()
def add(
    project: Annotated[
        Path, typer.Argument(metavar="PROJECT", help="The folder of a dbt or plain SQL project.")
    ],
    dialect: Annotated[
        str | None, typer.Option(metavar="D", help="Its SQL dialect, where dbt does not tell.")
    ] = None,
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Push a project to Gitea, ingest it into DataHub, and register it. Repeat after a change."""
    from devstack.projects import adding

    added = adding.add(_stack(folder), project, dialect, note)
    if as_json:
        print_json(added)
        return
    say(f"{added.repository} holds {count(added.files, 'file')} at {added.url}", style="green")
    if added.ingested:
        say(f"It is in DataHub, with the columns of {count(len(added.datasets), 'table')}.")
    for text in added.notes:
        say(text, style="yellow")


@app.command()
def load(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="DataHub metadata files, as JSON."),
    ],
    folder: Folder = None,
    as_json: AsJson = False,
) -> None:
    """Load metadata files into the DataHub stand-in."""
    stack = _stack(folder)
    with stack.in_use():
        from devstack.metadata_files import load_files

        loaded = load_files(files, stack.datahub_url, None)
    if as_json:
        print_json(loaded)
        return
    say(f"Loaded {count(loaded.aspects, 'aspect')} from {count(loaded.files, 'file')}.", "green")
    if loaded.skipped:
        kinds = ", ".join(f"{name} ({number:,})" for name, number in loaded.skipped.items())
        say(f"Skipped what open-source DataHub does not know: {kinds}.", style="yellow")


@app.command()
def down(folder: Folder = None, as_json: AsJson = False) -> None:
    """Stop every process of the stack. Its data stays for the next `up`."""
    stack = _stack(folder)
    stopped = stack.down()
    if as_json:
        print_json({"dir": str(stack.folder), "stopped": stopped})
    elif stopped:
        say(f"Stopped {listed(stopped)}. The data stays in {stack.folder}.")
    else:
        say(f"No stack is running in {stack.folder}.")


def _stack(folder: Path | None) -> "Stack":
    from devstack.stack import Stack, default_folder
    from devstack.tools import stay_local

    stay_local()
    return Stack(folder or default_folder(), note)
