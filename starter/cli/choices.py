"""The flags that choose what becomes of a dropped column, and the run's answer to them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.output import QUEUED, Exit, note, print_result
from tidegate.core.urns import short_name

if TYPE_CHECKING:
    from starter.client.runs import RunClient
    from starter.client.senders import Sender

Fills = Annotated[
    list[str] | None,
    typer.Option("--fill", metavar="COLUMN:SQL", help="A value for a dropped column. Repeatable."),
]
Removals = Annotated[
    list[str] | None,
    typer.Option(
        "--remove", metavar="COLUMN", help="Remove a dropped column downstream. Repeatable."
    ),
]


async def choose(
    client: "RunClient",
    run_id: str,
    choices: Mapping[str, str],
    sender: "Sender",
    *,
    table: str,
    wait: bool,
    as_json: bool,
) -> None:
    """Send the choices, and exit if the run refuses one."""
    from starter.client.choices import send_choices

    refusals, is_judged = await send_choices(
        client, run_id, choices, sender, table=table, wait=wait
    )
    if refusal := " ".join(refusals):
        facts = {"run_id": run_id, "result": "refused", "refusal": refusal}
        print_result(facts, f"The run {run_id} refused. {refusal}", "red", as_json=as_json)
        raise typer.Exit(Exit.NEEDS_PERSON)
    note(f"Chosen as {short_name(sender.urn)}: accepted." if is_judged else QUEUED)
