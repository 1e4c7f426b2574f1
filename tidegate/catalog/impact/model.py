"""What a proposed change would do, how risky that is, and who must agree."""

from typing import Literal

from tidegate.catalog.snapshot import Precedent
from tidegate.config.policies import Level
from tidegate.core.value import Value


class Factor(Value):
    """One reason for risk, with the points that it adds to the score."""

    name: str
    points: int
    evidence: tuple[str, ...]


class Risk(Value):
    """A change's risk score and level, and the factors that add up to it."""

    rules: str
    """Which rule table gave the score."""
    score: int
    level: Level
    factors: tuple[Factor, ...]
    unknowns: tuple[str, ...] = ()
    """What could not be seen, and so may make the true risk higher. One sentence each."""


class Concern(Value):
    """The impact under one heading, such as privacy, in plain words."""

    head: str
    severity: Level | Literal["none"]
    text: str
    evidence: tuple[str, ...] = ()


class ConsumerVerdict(Value):
    """Whether a change breaks one consumer, and why."""

    urn: str
    verdict: Literal["breaks", "unaffected", "unknown"]
    why: str
    places: tuple[str, ...] = ()
    """Each as repository:path:line."""
    name: str = ""
    sibling_of: str | None = None
    """The sibling with which it is counted as one consumer."""


class ValidationCheck(Value):
    """One test of the warehouse's data or of a migration package."""

    name: str
    outcome: Literal["passed", "failed", "inconclusive"]
    detail: str
    figures: dict[str, float] = {}


class RequiredApproval(Value):
    """One approval that a plan needs. Any of the owners, or a member of one, may give it."""

    owners: tuple[str, ...]
    assets: tuple[str, ...]
    """Whose owners they are, siblings included. Owners are read again when somebody answers."""


class Assessment(Value):
    """All that is concluded about a proposed change. `seats` are the approvals that it needs."""

    risk: Risk
    consumers: tuple[ConsumerVerdict, ...]
    concerns: tuple[Concern, ...]
    seats: tuple[RequiredApproval, ...]
    validation: tuple[ValidationCheck, ...] = ()
    blocks: tuple[str, ...] = ()
    """Why the change must not go ahead, one sentence each."""
    uncatalogued: tuple[str, ...] = ()
    """Affected code that belongs to no consumer in DataHub, each as repository:path:line."""
    precedents: tuple[Precedent, ...] = ()
    """The most alike first. They inform people, and change neither the risk nor the verdict."""

    @property
    def verdict(self) -> Literal["blocked", "needs_approval"]:
        return "blocked" if self.blocks else "needs_approval"

    @property
    def affected(self) -> tuple[str, ...]:
        """The URNs of the consumers that are not proved unaffected."""
        return tuple(each.urn for each in self.consumers if each.verdict != "unaffected")
