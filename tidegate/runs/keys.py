"""Every name that is derived from a run: its id, branch, ticket label and DataHub URNs."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal

from tidegate.catalog.model import Dataset, Drift
from tidegate.core.changes import Change
from tidegate.core.value import Value, digest_of

Kind = Literal["drift", "change", "finops", "incident"]


class RunKey(Value):
    """What a run is about. Flags, feed and sweep arrive at the same key."""

    kind: Kind
    name: str
    fingerprint: str
    version: int
    shadow: bool = False

    @property
    def family(self) -> str:
        """The start of the id of every run for these changes, in whichever schema version."""
        return f"{'shadow-' if self.shadow else ''}{self.kind}-{self.name}-{self.fingerprint}-"

    def run_id(self, attempt: int = 1) -> str:
        return f"{self.family}v{self.version}" + (f"-{attempt}" if attempt > 1 else "")

    def attempt_of(self, run_id: str) -> int | None:
        """None if the id is that of another key's run."""
        found = re.fullmatch(rf"{re.escape(self.run_id())}(?:-(\d+))?", run_id)
        return int(found[1] or 1) if found else None

    @property
    def incident_urn(self) -> str:
        """Shared by all attempts, so that a later one resolves what an earlier one left open."""
        return f"urn:li:incident:tidegate-{self.run_id()}"


def drift_key(dataset: Dataset, drift: Drift, *, shadow: bool = False) -> RunKey:
    undecided = [["ambiguous", ambiguity.column.casefold()] for ambiguity in drift.ambiguities]
    subject = [normalised(drift.changes), sorted(undecided)]
    return run_key("drift", dataset, subject, drift.version, shadow=shadow)


def run_key(
    kind: Kind, dataset: Dataset, subject: Sequence[object], version: int, *, shadow: bool
) -> RunKey:
    """`subject` is whatever tells two runs of this kind on this dataset apart."""
    return RunKey(
        kind=kind,
        name=name_in_ids(dataset.table),
        fingerprint=digest_of([dataset.urn, *subject])[:10],
        version=version,
        shadow=shadow,
    )


def name_in_ids(table: str) -> str:
    # Not `TableName`, which reads a quoted dot in another way: an id must never change.
    return slug(table.rpartition(".")[2])


def normalised(changes: Iterable[Change]) -> list[list[str]]:
    """The changes without their order, their case, or how we learnt of them."""
    return sorted([change.kind, change.argument.casefold()] for change in changes)


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower())[:40].strip("-") or "table"


def is_run_id(text: str) -> bool:
    return re.fullmatch(r"[a-z0-9-]{1,200}", text) is not None


def branch_name(run_id: str, phase: str | None = None) -> str:
    # No slash: git cannot hold `tidegate/x` beside somebody's branch `tidegate`.
    return f"tidegate-{run_id}" + (f"-{phase}" if phase else "")


def ticket_label(run_id: str) -> str:
    return f"tg-{digest_of(run_id)[:16]}"


def document_urn(run_id: str) -> str:
    return f"urn:li:document:tidegate-{run_id}"
