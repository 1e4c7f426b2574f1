"""The [incidents] table, and the [[grants]] without which no control is sent."""

from datetime import timedelta
from typing import Annotated, Self

from pydantic import AfterValidator, Field, PositiveInt, StringConstraints, model_validator

from tidegate.config.base import Duration, FilePath, Section, Text
from tidegate.config.endpoints import endpoint_fault
from tidegate.config.secrets import Secret
from tidegate.core.urns import entity_type

PropertyName = Annotated[str, StringConstraints(pattern=r"^[\w.-]+$")]


def _urn(value: str) -> str:
    if not entity_type(value):
        raise ValueError("write the asset's whole URN, which starts with urn:li:")
    return value


def _entity_type(value: str) -> str:
    if not value.isupper():
        raise ValueError("write it in capitals, such as DATA_JOB, DATASET, DASHBOARD or MLMODEL")
    return value


def _endpoint(value: str) -> str:
    if fault := endpoint_fault(value):
        raise ValueError(f"the endpoint {fault}")
    return value


class Grant(Section):
    """[[grants]]: permission to send one business action for one asset to one endpoint."""

    target_urn: Annotated[Text, AfterValidator(_urn)]
    entity_type: Annotated[Text, AfterValidator(_entity_type)]
    business_action: Text
    endpoint: Annotated[Text, AfterValidator(_endpoint)] = Field(repr=False)
    requires_approval: bool = False
    """If false, the grant itself counts as the approval."""
    honours_key: bool = False
    """The receiver acts once for each Idempotency-Key, so a control may be sent again."""
    token_env: Text | None = None
    """Holds the bearer token that the receiver asks for."""
    token_file: FilePath | None = None
    receipt_token_env: Text | None = None
    """Holds the token with which the receiver may report a final receipt later."""
    receipt_token_file: FilePath | None = None

    @model_validator(mode="after")
    def _each_file_has_a_variable(self) -> Self:
        for name in ("token", "receipt_token"):
            if getattr(self, f"{name}_file") and not getattr(self, f"{name}_env"):
                raise ValueError(f"`{name}_file` needs `{name}_env`, the variable that beats it")
        return self

    @property
    def token(self) -> Secret | None:
        return Secret(self.token_env, self.token_file) if self.token_env else None

    @property
    def receipt_token(self) -> Secret | None:
        variable = self.receipt_token_env
        return Secret(variable, self.receipt_token_file) if variable else None

    @property
    def secrets(self) -> tuple[Secret, ...]:
        return tuple(filter(None, (self.token, self.receipt_token)))


def _distinct(grants: tuple[Grant, ...]) -> tuple[Grant, ...]:
    """Refuse two equal grants, since one could ask for an approval that the other waives."""
    seen = set()
    for grant in grants:
        terms = (grant.target_urn, grant.entity_type, grant.business_action, grant.endpoint)
        if terms in seen:
            raise ValueError(
                f"the grant of {grant.business_action} on {grant.target_urn} is listed twice; "
                "keep one entry"
            )
        seen.add(terms)
    return grants


Grants = Annotated[tuple[Grant, ...], AfterValidator(_distinct)]


class IncidentSettings(Section):
    """[incidents]: where an asset names its control, and the limits on sending controls."""

    action_property: PropertyName = "tidegate.businessAction"
    webhook_property: PropertyName = "tidegate.remediationWebhook"
    concurrency: PositiveInt = 8
    deadline: Duration = timedelta(seconds=30)
    """For all the controls that are sent together."""
    receipt_wait: Duration | None = None
    """How long a run stays open for final receipts. Without it, it does not."""

    @model_validator(mode="after")
    def _properties_differ(self) -> Self:
        if self.action_property == self.webhook_property:
            raise ValueError("`action_property` and `webhook_property` must name two properties")
        return self
