"""The structured properties that tidegate puts on assets."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Scalar = str | float


@dataclass(frozen=True)
class Property:
    """The definition of one structured property in DataHub."""

    name: str
    title: str
    description: str
    type: Literal["string", "number", "date"] = "string"
    multiple: bool = False
    entity_types: tuple[str, ...] = ("dataset",)

    @property
    def qualified_name(self) -> str:
        return f"tidegate.{self.name}"

    @property
    def urn(self) -> str:
        return f"urn:li:structuredProperty:{self.qualified_name}"

    def values_in(self, aspect: Mapping[str, Any] | None) -> list[Scalar]:
        return [
            content
            for entry in (aspect or {}).get("properties", ())
            if entry["propertyUrn"] == self.urn
            for value in entry["values"]
            for content in value.values()
        ]


DECISIONS = Property(
    "decisions", "Decisions", "The runs that last decided on this asset.", multiple=True
)
LAST_VERDICT = Property("lastVerdict", "Last verdict", "How the last decision came out.")
LAST_RISK = Property("lastRisk", "Last risk level", "The risk level of the last decision.")
REVIEW_BY = Property("reviewBy", "Review by", "When the last decision is due for review.", "date")
