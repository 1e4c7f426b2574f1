"""A run's chain as its DataHub document keeps it: every entry before the write-back."""

from collections.abc import Mapping

from tidegate.assurance.decisions.documents import chain_in, decision_in
from tidegate.audit.export import AuditExport
from tidegate.errors import BadInput
from tidegate.model.decisions import Unreadable
from tidegate.model.keys import document_urn
from tidegate.model.records import RunRecord


def recorded_chain(run_id: str, properties: Mapping[str, str]) -> AuditExport:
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
    """How the decision in the same document departs from the chain, if it does."""
    decision = decision_in(document_urn(export.run_id), properties)
    if isinstance(decision, Unreadable):
        return f"The decision beside it cannot be trusted. {decision.reason}"
    if (decision.audit, decision.verdict) != (export.head, export.state):
        return "The decision beside it names another head or another verdict."
    return None
