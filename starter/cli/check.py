"""`tidegate check`: what a branch's edits to dbt models and DDL would break."""

import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from starter.cli.output import Exit, print_json
from starter.cli.shared import AsJson, Dialect, FailOnOption, with_catalog
from starter.cli.tuning import use_the_cache
from tidegate.core.errors import BadInput, Refused, SetupError, Unavailable

if TYPE_CHECKING:
    from tidegate.checking.results import CatalogImpact, CheckReport
    from tidegate.clients.datahub import DataHubReader
    from tidegate.config.settings import Settings

Format = Literal["text", "markdown", "json", "github"]
_MAX_MARKDOWN = 60_000  # a GitHub comment holds 65,536 characters
_URL_VARIABLES = ("DATAHUB_GMS_URL", "TIDEGATE_DATAHUB__URL", "TIDEGATE_CONFIG")


def check(
    base: Annotated[
        str, typer.Option(metavar="GIT_REF", help="What the branch will be merged into.")
    ],
    path: Annotated[
        Path, typer.Argument(metavar="[PATH]", help="A folder in a checkout.")
    ] = Path(),
    dialect: Dialect = None,
    fail_on: FailOnOption = None,
    accept: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A table or a consumer whose break is intended. Repeatable."
        ),
    ] = None,
    fix: Annotated[
        bool, typer.Option("--fix", help="Patch the readers that the branch's renames break.")
    ] = False,
    report_only: Annotated[
        bool, typer.Option("--report-only", help="Exit with 0 whatever the verdicts are.")
    ] = False,
    given_format: Annotated[
        Format | None, typer.Option("--format", help="`github` prints line annotations.")
    ] = None,
    markdown: Annotated[bool, typer.Option("--markdown", help="Print Markdown.")] = False,
    as_json: AsJson = False,
) -> None:
    """Say what a branch breaks, and what else it changes."""
    from tidegate.checking.fixing import check_and_fix
    from tidegate.checking.folder import check_folder, scope_of
    from tidegate.checking.other_names import with_other_names
    from tidegate.checking.policy import acceptances_in, decide
    from tidegate.checking.results import Acceptance
    from tidegate.clients.git.working_tree import read_base, read_messages

    output = _one_format(given_format, markdown=markdown, as_json=as_json)
    root = scope_of(path)
    use_the_cache(root)
    before = read_base(root, base)
    acceptances = [Acceptance(name=each) for each in accept or ()]
    acceptances += acceptances_in(read_messages(root, before.commit))

    def check_again() -> "CheckReport":
        found = check_folder(root, read_base(root, base).files, dialect)
        return decide(found, fail_on, acceptances)

    if fix:
        added = {each for each, content in before.files.items() if content is None}
        report = check_and_fix(root, check_again, added, dialect)
    else:
        report = check_folder(root, before.files, dialect)
    report = decide(with_other_names(_with_datahub(report), root, dialect), fail_on, acceptances)
    _print(report, output, root, before.commit)
    if report.blocks and not report_only:
        raise typer.Exit(Exit.NEEDS_PERSON)


def _one_format(given: Format | None, *, markdown: bool, as_json: bool) -> Format:
    flags: dict[Format | None, bool] = {"markdown": markdown, "json": as_json, given: True}
    chosen = [name for name, is_given in flags.items() if name and is_given]
    if len(chosen) > 1:
        raise BadInput(f"The formats {' and '.join(chosen)} contradict each other.", "Keep one.")
    return chosen[0] if chosen else "text"


def _print(report: "CheckReport", output: Format, root: Path, base: str) -> None:
    from starter.cli.views.layout import print_prose
    from tidegate.clients.git.working_tree import path_in_repository
    from tidegate.reports.annotations import annotations
    from tidegate.reports.check import check_prose

    if output == "json":
        summary = {"verdict": report.verdict, "blocks": report.blocks, "base": base}
        print_json(summary | report.model_dump())
    elif output == "text":
        print_prose(check_prose(report))
    elif output == "markdown":
        sys.stdout.write(_markdown(report))
    else:
        sys.stdout.writelines(f"{each}\n" for each in annotations(report, path_in_repository(root)))
        if job_summary := os.getenv("GITHUB_STEP_SUMMARY"):
            with Path(job_summary).open("a", encoding="utf-8") as stream:
                stream.write(_markdown(report))


def _markdown(report: "CheckReport") -> str:
    from tidegate.core.markdown import to_markdown
    from tidegate.reports.check import check_prose

    text = to_markdown(check_prose(report), _MAX_MARKDOWN)
    return text and f"{text}\n"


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
    from tidegate.checking.outside import (
        catalog_impact,
        combined,
        parts_to_assess,
        with_owner_names,
    )
    from tidegate.checking.results import CatalogImpact
    from tidegate.clients.datahub.snapshot import read_catalog_snapshot
    from tidegate.clients.datahub.users import read_people

    found: list[CatalogImpact] = []
    for index, table in enumerate(report.tables):
        try:
            dataset = await catalog.resolve(table.table)
            impacts = []
            for part in parts_to_assess(table):
                columns = [] if part.changes_whole else [each.column for each in part.changes]
                seen = await read_catalog_snapshot(
                    catalog.client, settings.datahub, dataset, columns
                )
                impacts.append(catalog_impact(part, report, seen, settings.risk))
            impact = combined(impacts)
            owners = sorted({owner for each in impact.outside for owner in each.owners})
            found.append(with_owner_names(impact, await read_people(catalog.client, owners)))
        except (Unavailable, SetupError) as error:
            # The verdicts on the folder still stand, and asking again would only wait again.
            rest = report.tables[index:]
            return (*found, *(CatalogImpact(table=e.table, doubt=str(error)) for e in rest))
        except (BadInput, Refused) as error:
            found.append(CatalogImpact(table=table.table, doubt=str(error)))
    return tuple(found)
