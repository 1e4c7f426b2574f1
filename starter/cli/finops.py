"""`tidegate finops`: find the tables that nobody uses, retire them, and restore them."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.output import Exit, console, print_json, print_result
from starter.cli.shared import (
    AsJson,
    AsUser,
    DatasetArgument,
    Wait,
    load_settings,
    principal,
    with_client,
)
from tidegate.core.errors import BadInput
from tidegate.core.urns import short_name

if TYPE_CHECKING:
    from starter.client.runs import RunClient
    from tidegate.finops.model import Scan
    from tidegate.finops.restoring import Restoration

_OTHERS_SHOWN = 15

Patterns = Annotated[
    list[str] | None,
    typer.Argument(metavar="PATTERN", help="Table names or URNs, with * for any text."),
]
Platforms = Annotated[
    list[str] | None,
    typer.Option("--platform", metavar="NAME", help="Only this platform. Repeatable."),
]
Owners = Annotated[
    list[str] | None,
    typer.Option("--owner", metavar="NAME", help="Only this user's or group's. Repeatable."),
]
MinCost = Annotated[
    float | None,
    typer.Option(min=0, metavar="AMOUNT", help="Only those known to cost this much a month."),
]
Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the first N.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]

app = typer.Typer(help="Find unused tables, and retire them safely.", no_args_is_help=True)


class Verdict(StrEnum):
    """What a scan makes of a table."""

    CANDIDATE = "candidate"
    UNKNOWN = "unknown"
    IN_USE = "in_use"


Verdicts = Annotated[
    list[Verdict] | None,
    typer.Option("--verdict", metavar="V", help="Only candidate, unknown or in_use. Repeatable."),
]


@app.command()
def scan(
    patterns: Patterns = None,
    *,
    platforms: Platforms = None,
    owners: Owners = None,
    verdicts: Verdicts = None,
    min_cost: MinCost = None,
    limit: Limit = None,
    as_json: AsJson = False,
    as_csv: AsCsv = False,
) -> None:
    """Rank unused tables by monthly cost. Changes nothing but its own usage history."""
    import asyncio

    from starter.cli.views import finops, layout

    if as_json and as_csv:
        raise BadInput("--json and --csv exclude each other.", "Give one of them.")
    found = asyncio.run(_scan(patterns or [], platforms or []))
    for warning in found.warnings:
        console(stderr=True).print(layout.plain(warning, "yellow"))
    if owners:
        names = {short_name(owner).casefold() for owner in owners}
        owned = (
            each
            for each in found.judgements
            if any(short_name(owner).casefold() in names for owner in each.dataset.owners)
        )
        found = found.replace(judgements=tuple(owned))
    shown = [
        each
        for each in found.judgements
        if (not verdicts or each.verdict in verdicts)
        and (not min_cost or (each.monthly_cost or 0) >= min_cost)
    ][:limit]
    if as_json:
        print_json(finops.as_json(found, shown))
    elif as_csv:
        finops.print_csv(found, shown)
    else:
        layout.print_page(finops.page(found, shown, None if verdicts or limit else _OTHERS_SHOWN))


@app.command()
def retire(
    dataset: DatasetArgument, wait: Wait = False, user: AsUser = None, as_json: AsJson = False
) -> None:
    """Retire an unused table: give notice, disable its dbt model, and deprecate it.

    A table that is used, or may be, ends the run as blocked. No data is ever dropped.
    """
    from starter.cli.views.run import report_launch
    from starter.client import launch

    async def start(client: "RunClient") -> None:
        launched = await launch.retire(client, dataset, principal(client.settings, user))
        await report_launch(client, launched, wait=wait, as_json=as_json)

    with_client(start)


@app.command()
def restore(dataset: DatasetArgument, user: AsUser = None, as_json: AsJson = False) -> None:
    """Undo a retirement, and open the pull request that enables the table's dbt model again."""
    import asyncio

    from starter.cli.views import restoration
    from tidegate.clients.http import new_http_client
    from tidegate.finops import restoring

    settings = load_settings()
    by = principal(settings, user)

    async def undo() -> "Restoration":
        async with new_http_client() as http:
            return await restoring.restore(settings, http, dataset, by=by, now=datetime.now(UTC))

    done = asyncio.run(undo())
    print_result(restoration.as_json(done), restoration.summary(done), as_json=as_json)
    if done.needs_person:
        raise typer.Exit(Exit.NEEDS_PERSON)


async def _scan(patterns: list[str], platforms: list[str]) -> "Scan":
    from rich.progress import MofNCompleteColumn, Progress

    from tidegate.clients.http import new_http_client
    from tidegate.finops import service

    settings, screen = load_settings(), console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task("Reading lineage", total=None)

        def advance(doing: str, done: int, total: int) -> None:
            bar.update(task, description=doing, completed=done, total=total)

        async with new_http_client() as http:
            return await service.scan(
                settings,
                http,
                now=datetime.now(UTC),
                only=patterns,
                platforms=platforms,
                progress=advance,
            )
