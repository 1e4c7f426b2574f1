"""Compares the values of inferred renames, in DataHub's profiles and in the warehouse."""

from collections.abc import Iterable

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.catalog.model import Dataset
from tidegate.catalog.validation.measures import rename_check_name
from tidegate.clients.datahub.client import DataHubClient
from tidegate.clients.datahub.profiles import profile_checks
from tidegate.clients.warehouse.validation import confirm_renames
from tidegate.config.integrations import WarehouseSettings
from tidegate.core.changes import Change, guesses_among


async def check_guesses(
    datahub: DataHubClient,
    warehouse: WarehouseSettings | None,
    dataset: Dataset,
    changes: Iterable[Change],
) -> dict[str, ValidationCheck]:
    """Return a check, by old name, for each inferred rename whose values can be compared."""
    guesses = guesses_among(changes)
    checks = await profile_checks(datahub, dataset, guesses)
    columns = {rename_check_name(each): each.column for each in guesses}
    for check in await confirm_renames(warehouse, dataset, guesses) if warehouse else ():
        # The warehouse compares row by row, so its verdict outranks that of the profiles.
        if check.outcome != "inconclusive" or columns[check.name] not in checks:
            checks[columns[check.name]] = check
    return checks
