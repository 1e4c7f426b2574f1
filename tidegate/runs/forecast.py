"""What a plan says that the phases after it will do. Its approval carries over within that."""

from tidegate.config.policies import Level
from tidegate.core.changes import Phase
from tidegate.core.value import Value


class RepoForecast(Value):
    """What a phase, and those after it, will touch in one repository."""

    edited: tuple[str, ...] = ()
    for_people: tuple[str, ...] = ()
    """The files that will have findings."""
    builds: tuple[str, ...] = ()
    """The relations that the affected code creates or fills."""


class Forecast(Value):
    """The bounds of the later phases. It grows with the code, so it stays in the store."""

    level: Level
    affected: tuple[str, ...]
    owners: dict[str, tuple[str, ...]]
    """Of the table and of each affected consumer."""
    repositories: dict[str, RepoForecast]
    """By the name that each had when the run began."""
    statements: dict[Phase, str]
    lineage_complete: bool
    without_usage: bool


class ForecastSummary(Value):
    """A forecast as approvers are shown it, with the address of the whole in the store."""

    address: str
    phases: tuple[Phase, ...]
    files: int
    first_files: dict[str, str]
    """Some of the files, in words, for some of the repositories."""
    without_usage: bool
    """Usage statistics cannot show the old columns idle, so approving vouches for it."""
