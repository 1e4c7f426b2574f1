"""Entries that each name the digest of the one before."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from pydantic import ConfigDict, JsonValue
from pydantic_core import to_jsonable_python

from tidegate.model.base import Value, digest_of
from tidegate.model.runs import ChainHead

CONCLUDED = "concluded"
LAST_EVENT = "ended"


class AuditEntry(Value):
    model_config = ConfigDict(extra="forbid")

    run_id: str
    sequence: int
    at: str
    event: str
    facts: dict[str, JsonValue]
    previous: str
    digest: str = ""

    @property
    def true_digest(self) -> str:
        return digest_of(self.model_dump(exclude={"digest"}))

    @property
    def head(self) -> ChainHead:
        return ChainHead(length=self.sequence, digest=self.digest)


def next_entry(
    head: ChainHead, run_id: str, at: datetime, event: str, facts: Mapping[str, object]
) -> AuditEntry:
    entry = AuditEntry(
        run_id=run_id,
        sequence=head.length + 1,
        at=at.isoformat(timespec="milliseconds"),
        event=event,
        facts=to_jsonable_python(facts),
        previous=head.digest,
    )
    return entry.replace(digest=entry.true_digest)


def first_break(run_id: str, entries: Sequence[AuditEntry]) -> str | None:
    """Where the chain stops holding together, if it does."""
    previous = ""
    for position, entry in enumerate(entries, start=1):
        if entry.digest != entry.true_digest:
            return f"Entry {position} was altered: its content does not give its digest."
        if entry.run_id != run_id:
            return f"Entry {position} belongs to another run."
        if entry.sequence != position:
            return f"Entry {position} is missing or out of order: {entry.sequence} is in its place."
        if entry.previous != previous:
            return f"Entry {position} does not follow from the entry before it."
        previous = entry.digest
    return None


def disagreement(entries: Sequence[AuditEntry], head: ChainHead, witness: str) -> str | None:
    """How the chain differs from a head that `witness` holds, if it does."""
    if head.length > len(entries):
        return (
            f"The chain is cut short: it has {len(entries)} entries, {witness} knows {head.length}."
        )
    if head.length > 0 and entries[head.length - 1].digest != head.digest:
        return f"The chain was rewritten: entry {head.length} is not the one that {witness} knows."
    return None
