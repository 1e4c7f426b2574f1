"""The [evidence] table: when a change must be proved, and what may be run to prove it."""

from pathlib import PurePosixPath
from typing import Annotated

from pydantic import AfterValidator, Field

from tidegate.config.base import Section
from tidegate.config.risk import Level
from tidegate.core.changes import Phase
from tidegate.core.errors import did_you_mean
from tidegate.core.value import Value


class EvidencePolicy(Value):
    """From which risk level, and in which phases, a change needs test evidence."""

    from_level: Level = "high"
    phases: tuple[Phase, ...] = ("migrate", "contract")
    environment: str | None = None


_USUAL = EvidencePolicy()


def _inside_the_checkout(pattern: str) -> str:
    path = PurePosixPath(pattern)
    if path.is_absolute() or ".." in path.parts or not path.parts:
        raise ValueError('write a path inside the repository, such as "reports/*.xml"')
    if any("**" in part and part != "**" for part in path.parts):
        raise ValueError('`**` must stand alone between slashes, as in "**/TEST-*.xml"')
    return pattern


class EvidenceCommand(Section):
    """[evidence.commands.NAME]: a test command that the worker may run."""

    run: tuple[str, ...] = Field(min_length=1)
    reports: tuple[Annotated[str, AfterValidator(_inside_the_checkout)], ...] = Field(min_length=1)
    """Globs for the files that it writes."""
    repository: str | None = None
    """Without one, it runs in each repository that evidence is expected from."""


class EvidenceSettings(Section):
    """[evidence]: the policy, and the test commands by name."""

    from_level: Level = _USUAL.from_level
    phases: tuple[Phase, ...] = _USUAL.phases
    environment: str | None = Field(None, min_length=1)
    commands: dict[str, EvidenceCommand] = {}

    @property
    def policy(self) -> EvidencePolicy:
        return EvidencePolicy(**self.model_dump(exclude={"commands"}))

    def objection_to(self, command: str) -> str | None:
        """Say why this command cannot be run, or return None if it is configured."""
        if command in self.commands:
            return None
        remedy = did_you_mean(command, self.commands, "Add it under [evidence.commands].")
        return f"The worker has no command called {command!r}. {remedy}"
