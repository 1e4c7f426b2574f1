"""`tidegate impact`: who depends on a table, and what it depends on."""

from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.options import AsJson, DatasetArgument
from starter.cli.output import print_json

if TYPE_CHECKING:
    from starter.cli.views.impact import Report

Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="COLUMN", help="Follow this column. Repeatable."),
]


def impact(dataset: DatasetArgument, columns: Columns = None, as_json: AsJson = False) -> None:
    """Show everything downstream and upstream of a dataset, with owners."""
    import asyncio

    report = asyncio.run(_ask_datahub(dataset, columns or []))
    if as_json:
        print_json(report.as_json())
    else:
        report.show()


async def _ask_datahub(text: str, columns: list[str]) -> "Report":
    from starter.cli.views.impact import Report
    from tidegate.catalog.schemas import history_of, known_column
    from tidegate.clients.datahub import open_reader
    from tidegate.clients.datahub.names import urn_in
    from tidegate.config import load_settings

    async with open_reader(load_settings().datahub) as catalog:
        dataset = await catalog.resolve(text)
        if columns and (history := history_of(await catalog.schema_versions(dataset))):
            columns = [known_column(history, column.strip()).name for column in columns]
        downstream = await catalog.downstream(dataset, list(dict.fromkeys(columns)))
        upstream = await catalog.upstream(dataset)
    # A sibling can feed another, but the one that was asked about is not its own consumer.
    asked = urn_in(text.strip())
    return Report(dataset, downstream.without(asked), upstream.without(asked))
