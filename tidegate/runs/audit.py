"""Builds and verifies the audit chain, in which each entry holds the digest of the one before."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, JsonValue, ValidationError
from pydantic_core import to_jsonable_python

from tidegate.core.encoding import read_input
from tidegate.core.errors import BadInput
from tidegate.core.value import Value, digest_of
from tidegate.runs.state import ChainHead, State

CONCLUDED = "concluded"
LAST_EVENT = "ended"
FORMAT_VERSION = 1
MAX_BYTES = 32 * 1024 * 1024


class AuditEntry(Value):
    """One event in a run's audit chain."""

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


class AuditExport(Value):
    """A run's audit chain, as `tidegate audit export` writes it."""

    format_version: int = FORMAT_VERSION
    run_id: str
    source: Literal["store", "datahub"] = "store"
    """DataHub has the entries up to the write-back, so not the one that says `ended`."""
    state: State
    head: ChainHead
    entries: tuple[AuditEntry, ...]


def next_entry(
    head: ChainHead, run_id: str, at: datetime, event: str, facts: Mapping[str, object]
) -> AuditEntry:
    """Make the entry that follows `head`."""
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
    """Say where the chain stops holding together, if it does."""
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


def disagreement(entries: Sequence[AuditEntry], head: ChainHead, holder: str) -> str | None:
    """Say how the chain differs from a head that `holder` keeps, if it does."""
    if head.length > len(entries):
        return (
            f"The chain is cut short: it has {len(entries)} entries, {holder} knows {head.length}."
        )
    if head.length > 0 and entries[head.length - 1].digest != head.digest:
        return f"The chain was rewritten: entry {head.length} is not the one that {holder} knows."
    return None


def first_fault(export: AuditExport, known_heads: Mapping[str, ChainHead]) -> str | None:
    """Find the first sign of tampering. `known_heads` are what other systems hold, by name."""
    entries = export.entries
    if fault := first_break(export.run_id, entries):
        return fault
    if fault := disagreement(entries, export.head, "its header"):
        return fault
    for holder, head in known_heads.items():
        if fault := disagreement(entries, head, holder):
            if head.length > len(entries) and not export.state.is_end:
                return f"{fault} If it was exported before the run ended, export it again."
            return fault
    if not entries:
        return "The chain is cut short: it has no entries."
    if len(entries) > export.head.length:
        return f"Entries were added after entry {export.head.length}."
    ended_as = _ended_as(export)
    if ended_as is None and export.state.is_end:
        return "The chain is cut short: the run has ended, but the entry that says so is missing."
    if ended_as not in (None, export.state):
        return f"The header was altered: the chain says that the run ended {ended_as}."
    return None


def read_export(path: Path) -> AuditExport:
    """Read an exported audit chain from a file."""
    remedy = "Give a file written by `tidegate audit export`."
    data = read_input(path, MAX_BYTES, remedy)
    if len(data) > MAX_BYTES:
        raise BadInput(f"{path} is larger than the limit of 32 MiB.", remedy)
    try:
        document = json.loads(data)  # detects UTF-16 and byte order marks
    except (ValueError, RecursionError):
        raise BadInput(f"{path} is cut short, or is not JSON.", remedy) from None
    version = document.get("format_version") if isinstance(document, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise BadInput(f"{path} is in format {version}.", "Upgrade tidegate to read it.")
    try:
        return AuditExport.model_validate_json(json.dumps(document), strict=True)
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(map(str, fault["loc"])) or "the top"
        raise BadInput(f"{path} is no audit export ({fault['msg']} at {place}).", remedy) from None


def _ended_as(export: AuditExport) -> object:
    if export.source == "datahub":
        endings = [each for each in export.entries if each.event == CONCLUDED]
    else:
        endings = [each for each in export.entries[-1:] if each.event == LAST_EVENT]
    return endings[-1].facts.get("state") if endings else None
