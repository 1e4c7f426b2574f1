"""The tables of rules: how risky a change is, when it needs tests, and when a table is unused."""

from datetime import timedelta
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, StringConstraints, model_validator

from tidegate.config.base import Duration, Section, Text
from tidegate.core.changes import Phase
from tidegate.core.errors import did_you_mean
from tidegate.core.value import Value, digest_of

Level = Literal["low", "medium", "high", "critical"]
LEVELS: tuple[Level, ...] = ("low", "medium", "high", "critical")
_RISK_VERSION = "v1"
"""Raise it when a default of [risk], or what makes a factor fire, changes."""
HIGHEST_SCORE = 100

Score = Annotated[int, Field(ge=0, le=HIGHEST_SCORE)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"[^\W_]")]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Points(Section):
    """[risk.points]: what each factor adds to the score."""

    rename: Score = 25
    drop: Score = 40
    incompatible_type: Score = 35
    widening_type: Score = 15
    redefinition: Score = 35
    downstream: Score = 5
    """For each asset that may be affected."""
    downstream_cap: Score = 25
    dashboard: Score = 15
    production_ml: Score = 15
    governed_field: Score = 10
    high_usage: Score = 10
    cross_domain: Score = 10
    missing_owner: Score = 10


class Levels(Section):
    """[risk.levels]: the score at which each level starts."""

    medium: Score = 30
    high: Score = 60
    critical: Score = 80

    @model_validator(mode="after")
    def _rise(self) -> Self:
        if not 0 < self.medium < self.high < self.critical:
            raise ValueError("medium, high and critical must be above zero, and rise in that order")
        return self

    def of(self, score: int) -> Level:
        if score >= self.high:
            return "critical" if score >= self.critical else "high"
        return "medium" if score >= self.medium else "low"


class RiskSettings(Section):
    """[risk]: how a change is scored, and what its level demands."""

    points: Points = Points()
    levels: Levels = Levels()
    governed_names: tuple[Name, ...] = (
        "PII",
        "PHI",
        "PCI",
        "GDPR",
        "HIPAA",
        "CCPA",
        "confidential",
        "restricted",
        "secret",
        "sensitive",
        "personal data",
        "personal information",
        "personally identifiable",
    )
    high_usage_queries: PositiveInt = 100
    """On the table, in the last 30 days that have statistics."""
    every_owner_from: Level = "high"
    """The level from which each set of owners must approve, and not just one owner."""
    require_validation: bool = False

    @property
    def id(self) -> str:
        """The version, and for a team's own table a fingerprint of it."""
        return _RISK_VERSION if self == RiskSettings() else f"{_RISK_VERSION}+{digest_of(self)[:8]}"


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


class FinOpsSettings(Section):
    """[finops]: what tables cost, and the rules by which a table counts as unused."""

    prices: dict[Annotated[str, StringConstraints(to_lower=True)], Price] = {}
    """By platform, for one terabyte (10^12 bytes) stored for a month."""
    compute_prices: dict[Annotated[str, StringConstraints(to_lower=True)], Price] = {}
    """By platform, for one hour in which dbt builds a model."""
    currency: Text = "USD"
    window: Duration = timedelta(days=90)
    """How long the statistics must show no read. Short pauses in them do not count."""
    look_back: Duration = timedelta(days=397)
    """How long a read still counts, where statistics reach that far: 13 months."""
    stale_after: Duration = timedelta(days=3)
    """Statistics that end longer ago say nothing about today."""
    minimum_age: Duration = timedelta(days=90)
    hold_tags: tuple[Text, ...] = ("hold", "legal-hold", "do-not-delete", "keep")
    """Names or URNs of the tags and glossary terms that protect a table."""
    notice_tag: str = Field("pending-retirement", pattern=r"^[\w.-]+$")
    """The tag that a table carries while its retirement is under way."""
    scope: tuple[Text, ...] = ("*",)
    exclude: tuple[Text, ...] = ()
    """Globs over URNs and table names. They choose what a scan lists, not what it consults."""

    @property
    def reach(self) -> timedelta:
        """How far back statistics are read."""
        return max(self.window, self.look_back, self.minimum_age)

    @model_validator(mode="after")
    def _window_has_a_day(self) -> Self:
        if self.window < timedelta(days=1):
            raise ValueError('usage is counted by the day, so `window` must be at least "1d"')
        return self
