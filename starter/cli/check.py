"""`tidegate check`: what a branch's edits to dbt models and DDL would break."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from starter.cli.output import Exit, print_json, say
from starter.cli.shared import AsJson, with_catalog
from tidegate.core.errors import BadInput, Refused, SetupError, Unavailable

if TYPE_CHECKING:
    from tidegate.checking.results import CatalogImpact, CheckReport
    from tidegate.clients.datahub import DataHubReader
    from tidegate.config.settings import Settings
    from tidegate.core.prose import Line, Prose

_MAX_MARKDOWN = 60_000  # a GitHub comment holds 65,536 characters
_URL_VARIABLES = ("DATAHUB_GMS_URL", "TIDEGATE_DATAHUB__URL", "TIDEGATE_CONFIG")


def check(
    base: Annotated[
        str, typer.Option(metavar="GIT_REF", help="What the branch will be merged into.")
    ],
    path: Annotated[
        Path, typer.Argument(metavar="[PATH]", help="A folder in a checkout.")
    ] = Path(),
    dialect: Annotated[
        str | None, typer.Option(help="The SQL dialect. For dbt, profiles.yml can supply it.")
    ] = None,
    report_only: Annotated[
        bool, typer.Option("--report-only", help="Exit with 0 whatever the verdicts are.")
    ] = False,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say which consumers a branch's changes to columns would break."""
    from tidegate.checking.folder import check_folder, scope_of
    from tidegate.clients.git.working_tree import read_base
    from tidegate.core.markdown import to_markdown
    from tidegate.reports.check import check_prose

    if markdown and as_json:
        raise BadInput("--markdown and --json contradict each other.", "Keep one of them.")
    if not path.exists():
        raise BadInput(f"{path} is not a folder or a file.", "Give the path of your code.")
    root = scope_of(path)
    before = read_base(root, base)
    report = _with_datahub(check_folder(root, before.files, dialect))
    if as_json:
        print_json({"verdict": report.verdict, "base": before.commit} | report.model_dump())
    elif markdown and (prose := check_prose(report)):
        sys.stdout.write(to_markdown(prose, _MAX_MARKDOWN) + "\n")
    else:
        _show(check_prose(report))
    if report.verdict in ("breaks", "unknown") and not report_only:
        raise typer.Exit(Exit.NEEDS_PERSON)


def _show(prose: "Prose") -> None:
    from tidegate.core.prose import Bullets, Heading, Paragraph

    for index, block in enumerate(prose):
        match block:
            case Heading(text):
                say(("\n" if index else "") + _text((text,)), "bold")
            case Bullets(items):
                say("\n".join(f"  {_text(item)}" for item in items))
            case Paragraph(line):
                say(_text(line))
            case _:
                say(block.text)


def _text(line: "Line") -> str:
    return "".join(part if isinstance(part, str) else part.text for part in line).replace("\n", " ")


def _with_datahub(report: "CheckReport") -> "CheckReport":
    """Add DataHub's view to a report, if somebody has said which DataHub."""
    from tidegate.config.loading import config_path, load_settings

    if not report.tables or not (config_path().exists() or any(map(os.getenv, _URL_VARIABLES))):
        return report
    settings = load_settings()
    if "url" not in settings.datahub.model_fields_set:
        return report
    return report.replace(datahub=with_catalog(settings, partial(_ask_datahub, report, settings)))


async def _ask_datahub(
    report: "CheckReport", settings: "Settings", catalog: "DataHubReader"
) -> "tuple[CatalogImpact, ...]":
    from tidegate.checking.outside import catalog_impact
    from tidegate.checking.results import CatalogImpact
    from tidegate.clients.datahub.snapshot import read_catalog_snapshot

    found: list[CatalogImpact] = []
    for index, table in enumerate(report.tables):
        columns = [] if table.changes_whole else [each.column for each in table.changes]
        try:
            dataset = await catalog.resolve(table.table)
            seen = await read_catalog_snapshot(catalog.client, settings.datahub, dataset, columns)
            found.append(catalog_impact(table, report, seen, settings.risk))
        except (Unavailable, SetupError) as error:
            # The verdicts on the folder still stand, and asking again would only wait again.
            rest = report.tables[index:]
            return (*found, *(CatalogImpact(table=e.table, doubt=str(error)) for e in rest))
        except (BadInput, Refused) as error:
            found.append(CatalogImpact(table=table.table, doubt=str(error)))
    return tuple(found)
