"""`tidegate audit export` and `audit verify`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.output import Exit, note, print_json, say
from starter.cli.shared import AsJson, RunArgument, load_settings, with_catalog
from tidegate.core.errors import BadInput, Unavailable
from tidegate.core.wording import listed

if TYPE_CHECKING:
    from tidegate.config import Settings
    from tidegate.runs.audit import AuditExport

app = typer.Typer(help="Export and check a run's audit chain.", no_args_is_help=True)


@app.command()
def export(run_id: RunArgument, as_json: AsJson = False) -> None:
    """Print a run's audit chain as JSON."""
    print_json(_find(load_settings(), run_id)[0])


@app.command()
def verify(
    subject: Annotated[
        str, typer.Argument(metavar="RUN_OR_FILE", help="A run's id, or an exported file.")
    ],
    as_json: AsJson = False,
) -> None:
    """Check that no entry was altered, dropped, reordered or cut off."""
    import asyncio

    from starter.client.audit_verification import read_recorded_heads
    from tidegate.runs.audit import first_fault, read_export
    from tidegate.runs.decisions.documents import decision_fault
    from tidegate.runs.keys import is_run_id

    settings = load_settings()
    is_run = is_run_id(subject) and not Path(subject).is_file()
    chain, document = _find(settings, subject) if is_run else (read_export(Path(subject)), None)
    recorded = asyncio.run(read_recorded_heads(settings, chain))
    fault = first_fault(chain, recorded.heads)
    if document and not fault:
        fault = decision_fault(chain, document)
    if as_json:
        print_json(
            {
                "run_id": chain.run_id,
                "source": chain.source,
                "valid": fault is None,
                "fault": fault,
                "entries": len(chain.entries),
                "head": chain.head.digest,
                "compared_with": list(recorded.heads),
                "not_compared_with": recorded.silent,
            }
        )
    elif fault:
        say(f"The audit chain of {chain.run_id} is broken. {fault}", style="red")
    else:
        agrees = f", and agrees with {listed(list(recorded.heads))}" if recorded.heads else ""
        say(f"The audit chain of {chain.run_id} holds: {len(chain.entries)} entries{agrees}.")
        for service, why in recorded.silent.items():
            note(f"Not compared with {service}. {why}")
    raise typer.Exit(Exit.FAILURE if fault else Exit.FINE)


def _find(settings: "Settings", run_id: str) -> "tuple[AuditExport, Mapping[str, str] | None]":
    """The store's chain, or else DataHub's with the properties of the document that holds it."""
    from tidegate.clients.datahub.decisions import read_document
    from tidegate.runs.decisions.documents import recorded_chain
    from tidegate.runs.keys import is_run_id
    from tidegate.store import Store

    store = Store(settings.store_url)
    lack = f"The store {store.database.name} has no chain for {run_id[:200]!r}."
    if is_run_id(run_id):
        try:
            if store.database.exists and (chain := store.journal.export(run_id)):
                return chain, None
        except Unavailable as error:
            lack = str(error)
        document = with_catalog(settings, lambda catalog: read_document(catalog.client, run_id))
        if document is not None:
            note(f"{lack} Using DataHub's copy, which ends at the write-back.")
            return recorded_chain(run_id, document), document
    raise BadInput(
        f"{lack} DataHub has none.",
        "Check the id with `tidegate runs` or `tidegate why`; a chain is stored once its run "
        "waits or ends.",
    )
