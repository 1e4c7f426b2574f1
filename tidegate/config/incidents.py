"""The [incidents] table, and the [[grants]] without which no control is sent."""

import re
from datetime import timedelta
from ipaddress import ip_address
from typing import Annotated, Self
from urllib.parse import unquote, unquote_plus, urlsplit

from pydantic import AfterValidator, Field, PositiveInt, StringConstraints, model_validator

from tidegate.config.base import Duration, FilePath, Section, Text
from tidegate.config.secrets import Secret
from tidegate.core.urns import entity_type
from tidegate.core.wording import clipped

PropertyName = Annotated[str, StringConstraints(pattern=r"^[\w.-]+$")]
_LONGEST = 2048
# URL parsers disagree about where the host ends when anything else is present.
_PLAIN = re.compile(r"[!-\[\]-~]+")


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


def endpoint_fault(endpoint: str) -> str | None:
    """Say what is wrong with a control's URL, in words that follow "the endpoint".

    Returns None if nothing is. The words quote no part of the address.
    """
    if len(endpoint) > _LONGEST:
        return f"is longer than {_LONGEST:,} characters"
    if not _PLAIN.fullmatch(endpoint):
        return "holds a space, a backslash or a character outside ASCII"
    try:
        parts = urlsplit(endpoint)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            return "is not a URL that starts with https://"
    except ValueError:
        return "has a malformed host or port"
    if "@" in parts.netloc:
        return "holds user info, which belongs in the grant's token_env"
    if "#" in endpoint:
        return "has a fragment"
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        return "must use HTTPS, since its host is not loopback"
    return None


def is_loopback(host: str) -> bool:
    """Whether the host is this machine's own address."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def redacted_endpoint(endpoint: str) -> str:
    """Return the URL without user info, query or fragment, even if it is malformed."""
    address, *hidden = re.split("[?#]", endpoint, maxsplit=1)
    if endpoint_fault(endpoint) and "@" in endpoint:
        # A password may itself hold "/", "?" or "#", so only what follows the last "@" is safe.
        address = "…" if "@" in "".join(hidden) else re.sub(r"(?s)^(\w+://)?.*@", r"\1", address)
    return clipped(address, _LONGEST) + ("?…" if hidden else "")


def query_values(endpoint: str) -> set[str]:
    """Return the values in the URL's query, in each spelling that a receiver might echo."""
    written = (pair.split("=", 1)[-1] for pair in urlsplit(endpoint).query.split("&"))
    return {form for each in written for form in (each, unquote(each), unquote_plus(each)) if form}
