"""`tidegate audit export` and `audit verify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.options import AsJson, RunArgument
from starter.cli.output import Exit, note, print_json, say
from tidegate.errors import BadInput

if TYPE_CHECKING:
    from tidegate.audit.export import AuditExport
    from tidegate.config import Settings

app = typer.Typer(help="Export and check a run's audit chain.", no_args_is_help=True)


@app.command()
def export(run_id: RunArgument, as_json: AsJson = False) -> None:
    """Print a run's audit chain as JSON."""
    from tidegate.config import load_settings

    print_json(_from_store(load_settings(), run_id))


@app.command()
def verify(
    subject: Annotated[
        str, typer.Argument(metavar="RUN_OR_FILE", help="A run's id, or an exported file.")
    ],
    as_json: AsJson = False,
) -> None:
    """Check that no entry was altered, dropped, reordered or cut off."""
    import asyncio

    from starter.witnesses import ask_witnesses
    from tidegate.audit.export import first_fault, read_export
    from tidegate.config import load_settings
    from tidegate.model.keys import is_run_id
    from tidegate.wording import listed

    settings = load_settings()
    from_store = is_run_id(subject) and not Path(subject).is_file()
    chain = _from_store(settings, subject) if from_store else read_export(Path(subject))
    testimony = asyncio.run(ask_witnesses(settings, chain.run_id))
    fault = first_fault(chain, testimony.heads)
    if as_json:
        print_json(
            {
                "run_id": chain.run_id,
                "valid": fault is None,
                "fault": fault,
                "entries": len(chain.entries),
                "head": chain.head.digest,
                "compared_with": list(testimony.heads),
                "not_compared_with": testimony.silent,
            }
        )
    elif fault:
        say(f"The audit chain of {chain.run_id} is broken. {fault}", style="red")
    else:
        agrees = f", and agrees with {listed(list(testimony.heads))}" if testimony.heads else ""
        say(f"The audit chain of {chain.run_id} holds: {len(chain.entries)} entries{agrees}.")
        for witness, why in testimony.silent.items():
            note(f"Not compared with {witness}. {why}")
    raise typer.Exit(Exit.FAILURE if fault else Exit.FINE)


def _from_store(settings: "Settings", run_id: str) -> "AuditExport":
    from starter.details import open_store
    from tidegate.model.keys import is_run_id

    store = open_store(settings)
    if is_run_id(run_id) and (chain := store.journal.export(run_id)):
        return chain
    raise BadInput(
        f"The store {store.database.name} has no chain for {run_id[:200]!r}.",
        "Check the id with `tidegate runs`; a chain is stored once its run waits or ends.",
    )
