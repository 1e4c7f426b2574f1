"""The part of a run's DataHub document that programs read: the done mark and the chain's head."""

from collections.abc import Mapping
from typing import Self

from pydantic import ValidationError

from tidegate.core.errors import SetupError
from tidegate.core.value import Value
from tidegate.runs.state import ChainHead, Ending, Run, State

_PREFIX = "tidegate."


class RunRecord(Value):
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
        )

    @classmethod
    def from_properties(cls, urn: str, properties: Mapping[str, str]) -> Self:
        try:
            return cls.model_validate(
                {key.removeprefix(_PREFIX): value for key, value in properties.items()}
            )
        except ValidationError:
            raise SetupError(
                f"The properties of {urn} were changed, so how that run ended is unknown.",
                "Restore the document's earlier version, or delete it.",
            ) from None

    def as_properties(self) -> dict[str, str]:
        return {_PREFIX + key: str(value) for key, value in self.model_dump(mode="json").items()}

    @property
    def chain(self) -> ChainHead:
        return ChainHead(length=self.audit_length, digest=self.audit_head)
