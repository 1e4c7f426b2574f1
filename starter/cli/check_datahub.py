"""Adds DataHub's view to a check, where somebody has said which DataHub."""

import asyncio
import os
from typing import TYPE_CHECKING

from tidegate.checking.results import CatalogImpact, ChangedTable, CheckReport
from tidegate.core.errors import BadInput, Refused, SetupError, Unavailable

if TYPE_CHECKING:
    from tidegate.config.settings import Settings

_URL_VARIABLES = ("DATAHUB_GMS_URL", "TIDEGATE_DATAHUB__URL", "TIDEGATE_CONFIG")


def with_datahub(report: CheckReport) -> CheckReport:
    from tidegate.config.loading import config_path, load_settings

    if not report.tables or not (config_path().exists() or any(map(os.getenv, _URL_VARIABLES))):
        return report
    settings = load_settings()
    if "url" not in settings.datahub.model_fields_set:
        return report
    return report.replace(datahub=asyncio.run(_ask(report, settings)))


async def _ask(report: CheckReport, settings: "Settings") -> tuple[CatalogImpact, ...]:
    from tidegate.checking.outside import catalog_impact
    from tidegate.clients.datahub import open_reader
    from tidegate.clients.datahub.snapshot import read_catalog_snapshot

    async with open_reader(settings.datahub) as catalog:

        async def about(table: ChangedTable) -> CatalogImpact:
            dataset = await catalog.resolve(table.table)
            columns = [] if table.changes_whole else [each.column for each in table.changes]
            seen = await read_catalog_snapshot(catalog.client, settings.datahub, dataset, columns)
            return catalog_impact(table, report, seen, settings.risk)

        found: list[CatalogImpact] = []
        for index, table in enumerate(report.tables):
            try:
                found.append(await about(table))
            except (Unavailable, SetupError) as error:
                # The verdicts on the folder still stand, and asking again would only wait again.
                rest = report.tables[index:]
                return (*found, *(CatalogImpact(table=e.table, doubt=str(error)) for e in rest))
            except (BadInput, Refused) as error:
                found.append(CatalogImpact(table=table.table, doubt=str(error)))
        return tuple(found)
