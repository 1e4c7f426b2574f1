"""`tidegate finops`: find the tables that nobody uses."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.options import AsJson
from starter.cli.output import console, print_json
from tidegate.core.errors import BadInput

if TYPE_CHECKING:
    from tidegate.finops.model import Scan

app = typer.Typer(help="Find unused tables, and retire them safely.", no_args_is_help=True)

_OTHERS_SHOWN = 15


class Verdict(StrEnum):
    CANDIDATE = "candidate"
    UNKNOWN = "unknown"
    IN_USE = "in_use"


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
Verdicts = Annotated[
    list[Verdict] | None,
    typer.Option("--verdict", metavar="V", help="Only candidate, unknown or in_use. Repeatable."),
]
MinCost = Annotated[
    float | None,
    typer.Option(min=0, metavar="AMOUNT", help="Only those known to cost this much a month."),
]
Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the first N.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV.")]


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
    """Rank unused tables by monthly cost. Changes nothing."""
    import asyncio

    from starter.cli.views import finops
    from tidegate.core.urns import short_name

    if as_json and as_csv:
        raise BadInput("--json and --csv exclude each other.", "Give one of them.")
    found = asyncio.run(_scan(patterns or [], platforms or []))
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
        finops.show(found, shown, None if verdicts or limit else _OTHERS_SHOWN)


async def _scan(patterns: list[str], platforms: list[str]) -> "Scan":
    from datetime import UTC, datetime

    from rich.progress import MofNCompleteColumn, Progress

    from tidegate.clients.http import new_http_client
    from tidegate.config import load_settings
    from tidegate.finops import service

    settings, screen = load_settings(), console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=screen, transient=True, disable=not screen.is_terminal) as bar:
        task = bar.add_task("Reading lineage", total=None)

        def advance(done: int, total: int) -> None:
            doing = "Reading usage" if done < total else "Searching code"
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
