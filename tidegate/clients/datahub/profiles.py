"""Reads the column profiles that can confirm or contradict a guessed rename."""

from collections.abc import Sequence
from datetime import UTC, datetime

from tidegate.catalog.impact.model import ValidationCheck
from tidegate.catalog.model import Dataset
from tidegate.catalog.profiles import Profile, compare_profiles, in_profile, profile_of
from tidegate.clients.datahub.client import DataHubClient
from tidegate.core.changes import Rename
from tidegate.core.errors import Refused

# Profiles are large, so the search for one from before the change goes back in small steps.
_PROFILES_PER_READ = 10
_MOST_READS = 10


async def profile_checks(
    client: DataHubClient, dataset: Dataset, renames: Sequence[Rename]
) -> dict[str, ValidationCheck]:
    """Return a check, by old name, for each rename with a profile from before and from after."""
    for urn in dataset.urns if renames else ():
        try:
            profiles = await _back_to_old_names(client, urn, renames)
        except Refused:
            continue  # the pull request then says that no values were compared
        checks = {each.column: compare_profiles(each, profiles) for each in renames}
        if found := {column: check for column, check in checks.items() if check}:
            return found
    return {}


async def _back_to_old_names(
    client: DataHubClient, urn: str, renames: Sequence[Rename]
) -> list[Profile]:
    """Read the newest profiles, as far back as one that has an old name. Oldest first."""
    profiles: list[Profile] = []
    until = None
    for _ in range(_MOST_READS):
        points = await client.timeseries(
            urn, "datasetProfile", until=until, most=_PROFILES_PER_READ
        )
        page = [profile_of(point) for point in points]
        profiles[:0] = page
        if len(page) < _PROFILES_PER_READ or any(
            in_profile(profile, each.column, exactly=each.only_changes_case)
            for profile in page
            for each in renames
        ):
            break
        until = datetime.fromtimestamp((points[0]["timestampMillis"] - 1) / 1000, UTC)
    return profiles
