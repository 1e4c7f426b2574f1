"""Writes and reads a run's done mark, decision and audit chain as a document's properties."""

import json
from collections.abc import Mapping, Sequence
from itertools import count, takewhile
from typing import Self

from pydantic import TypeAdapter, ValidationError

from tidegate.core.errors import BadInput, SetupError
from tidegate.core.value import Value, canonical_json, digest_of
from tidegate.runs.altered import TableProgress
from tidegate.runs.audit import AuditEntry, AuditExport
from tidegate.runs.decisions.model import FORMAT_VERSION, Decision, Staleness, UnreadableDecision
from tidegate.runs.keys import document_urn
from tidegate.runs.state import ChainHead, Ending, Run, State

_PREFIX = "tidegate."
MAX_CHAIN_BYTES = 1024 * 1024
"""An edit's change event holds a document twice, and DataHub's Kafka takes 5 MB by default."""
STALE = "tidegate.stale"
_DECISION = "tidegate.decision"
_CHECKSUM = "tidegate.decision_checksum"
_CHAIN = "tidegate.audit_chain"
# A custom property is indexed as one term, which holds 32,766 bytes with its key.
_PART_BYTES = 30_000
_TABLES = "tidegate.tables"
_DIRECT_ONLY = {"is_direct", "tables"}
_ENTRIES = TypeAdapter(tuple[AuditEntry, ...])


class RunRecord(Value):
    """The part of a run's document that programs read: the done mark and the chain's head."""

    format_version: int = 1
    run_id: str
    kind: str
    dataset: str
    state: State
    reason: str
    columns: str = ""
    """The changed columns in lower case, one to a line."""
    first_schema_version: int = 0
    last_schema_version: int = 0
    plan_digest: str = ""
    approved_by: str = ""
    audit_length: int
    audit_head: str
    is_direct: bool = False
    tables: tuple[TableProgress, ...] = ()
    """Those that a direct change altered together with their readers, and saw in DataHub."""

    @classmethod
    def of(cls, run: Run, ending: Ending) -> Self:
        return cls(
            run_id=run.id,
            kind=run.key.kind,
            dataset=run.dataset.urn,
            state=ending.state,
            reason=ending.reason,
            columns="\n".join(sorted(run.columns)),
            first_schema_version=run.key.version,
            last_schema_version=run.last_schema_version,
            plan_digest=run.plan.digest if run.plan else "",
            approved_by=run.approval.message.principal if run.approval else "",
            audit_length=run.chain.length,
            audit_head=run.chain.digest,
            is_direct=run.is_direct,
            tables=tuple(each for each in run.repaired_tables if each.shown_in is not None),
        )

    @classmethod
    def from_properties(cls, urn: str, properties: Mapping[str, str]) -> Self:
        try:
            fields = {key.removeprefix(_PREFIX): value for key, value in properties.items()}
            tables = json.loads(_join(_TABLES, properties) or "[]")
            return cls.model_validate(fields | {"tables": tables})
        except (RecursionError, ValueError):
            raise SetupError(
                f"The properties of {urn} were changed, so how that run ended is unknown.",
                "Restore the document's earlier version, or delete it.",
            ) from None

    def as_properties(self) -> dict[str, str]:
        fields = self.model_dump(
            mode="json", exclude={"tables"} if self.is_direct else _DIRECT_ONLY
        )
        tables = _split(_TABLES, canonical_json(self.tables)) if self.tables else {}
        return {_PREFIX + key: str(value) for key, value in fields.items()} | tables

    @property
    def chain(self) -> ChainHead:
        return ChainHead(length=self.audit_length, digest=self.audit_head)


def as_properties(decision: Decision, chain: Sequence[AuditEntry]) -> dict[str, str]:
    """Encode a decision. A chain past the limit is left out; the decision still holds its head."""
    body = canonical_json(decision.model_dump(exclude={"stale"}))
    entries = canonical_json(chain)
    return {
        **_split(_DECISION, body),
        _CHECKSUM: digest_of(body),
        **(_split(_CHAIN, entries) if chain_fits(chain) else {}),
    }


def chain_fits(chain: Sequence[AuditEntry]) -> bool:
    """Whether the chain has entries, and is small enough for a document."""
    return bool(chain) and len(canonical_json(chain)) <= MAX_CHAIN_BYTES


def decision_in(urn: str, properties: Mapping[str, str]) -> Decision | UnreadableDecision:
    """Decode a document's decision. The checksum shows accidents, and is no signature."""
    body = _join(_DECISION, properties)
    if not body:
        return UnreadableDecision(urn=urn, reason="It holds no decision.")
    if digest_of(body) != properties.get(_CHECKSUM):
        return UnreadableDecision(urn=urn, reason="It was edited: its checksum does not match.")
    try:
        fields = json.loads(body)
        if fields["format_version"] > FORMAT_VERSION:
            return UnreadableDecision(urn=urn, reason="It is in a newer format. Upgrade tidegate.")
        decision = Decision.model_validate(fields)
        mark = properties.get(STALE)
        stale = Staleness.model_validate_json(mark) if mark else None
    except (KeyError, RecursionError, TypeError, ValueError):
        return UnreadableDecision(
            urn=urn, reason="It was edited: it does not hold what a decision does."
        )
    if decision.urn != urn:
        return UnreadableDecision(urn=urn, reason=f"It is a copy of {decision.urn}.")
    return decision.replace(stale=stale)


def chain_in(properties: Mapping[str, str]) -> tuple[AuditEntry, ...] | None:
    """Decode a document's audit chain: None if it was left out, empty if it is unreadable."""
    if not (entries := _join(_CHAIN, properties)):
        return None
    try:
        return _ENTRIES.validate_json(entries)
    except ValidationError:
        return ()


def recorded_chain(run_id: str, properties: Mapping[str, str]) -> AuditExport:
    """Build an audit export from a run's document."""
    record = RunRecord.from_properties(document_urn(run_id), properties)
    entries = chain_in(properties)
    if entries is None:
        raise BadInput(
            f"DataHub holds the head of the audit chain of {run_id}, but not its entries.",
            "Run this beside the store, or verify a file that was exported from it.",
        )
    return AuditExport(
        run_id=run_id, source="datahub", state=record.state, head=record.chain, entries=entries
    )


def decision_fault(export: AuditExport, properties: Mapping[str, str]) -> str | None:
    """Say how the decision in the same document departs from the chain, if it does."""
    decision = decision_in(document_urn(export.run_id), properties)
    if isinstance(decision, UnreadableDecision):
        return f"The decision beside it cannot be trusted. {decision.reason}"
    if (decision.audit, decision.verdict) != (export.head, export.state):
        return "The decision beside it names another head or another verdict."
    return None


def _split(name: str, content: bytes) -> dict[str, str]:
    starts = range(0, len(content), _PART_BYTES)
    return {f"{name}.{n}": content[at : at + _PART_BYTES].decode() for n, at in enumerate(starts)}


def _join(name: str, properties: Mapping[str, str]) -> bytes:
    keys = takewhile(properties.__contains__, (f"{name}.{n}" for n in count()))
    return "".join(properties[key] for key in keys).encode(errors="replace")
