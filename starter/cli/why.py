"""`tidegate why`: what was decided about a table, from DataHub alone."""

from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.options import AsJson, DatasetArgument
from starter.cli.output import print_json

if TYPE_CHECKING:
    from starter.cli.views.why import History

Column = Annotated[
    str | None,
    typer.Option("--column", metavar="COLUMN", help="Only this column, under any of its names."),
]


def why(dataset: DatasetArgument, column: Column = None, as_json: AsJson = False) -> None:
    """Show what was decided about a dataset, on what grounds, and by whom."""
    import asyncio

    history = asyncio.run(_ask_datahub(dataset, column and column.strip()))
    if as_json:
        print_json(history.as_json())
    else:
        history.show()


async def _ask_datahub(text: str, column: str | None) -> "History":
    from starter.cli.views.why import History
    from tidegate.clients.datahub import open_reader
    from tidegate.clients.datahub.decisions import read_decisions
    from tidegate.config import load_settings
    from tidegate.runs.decisions.model import about_column

    settings = load_settings().datahub
    async with open_reader(settings) as catalog:
        dataset = await catalog.resolve(text, or_removed=True)
        decisions = await read_decisions(catalog.client, dataset)
        if column is not None:
            present = [each.name for each in (await catalog.latest_schema(dataset)).columns]
            decisions = decisions.replace(found=about_column(decisions.found, column, present))
    return History(dataset, column, decisions, settings.frontend_url)
