"""The rule table that scores a change."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveInt, StringConstraints, model_validator

from tidegate.config.base import Section
from tidegate.core.value import digest_of

Level = Literal["low", "medium", "high", "critical"]
LEVELS: tuple[Level, ...] = ("low", "medium", "high", "critical")


VERSION = "v1"
"""Raise it when a default below, or what makes a factor fire, changes."""
HIGHEST_SCORE = 100

Score = Annotated[int, Field(ge=0, le=HIGHEST_SCORE)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"[^\W_]")]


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
        """Return the level in which a score falls."""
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
        return VERSION if self == RiskSettings() else f"{VERSION}+{digest_of(self)[:8]}"
