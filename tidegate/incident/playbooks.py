"""Reads playbooks out of structured properties. Whole endpoints go no further than this."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tidegate.catalog.properties import Property
from tidegate.config.incidents import IncidentSettings, endpoint_fault, redacted_endpoint
from tidegate.core.value import digest_of
from tidegate.core.wording import clipped
from tidegate.incident.model import Playbook

HOLDERS = (
    "dataset",
    "dataJob",
    "dataFlow",
    "chart",
    "dashboard",
    "mlModel",
    "mlModelGroup",
    "mlFeature",
    "mlFeatureTable",
    "mlPrimaryKey",
)
"""The entity types that can hold a playbook."""
NEWER_HOLDERS = ("api", "application", "metric")
"""Those that not every supported server knows."""
_LONGEST_ACTION = 200


@dataclass(frozen=True)
class _Configured(Property):
    """Its name is the team's choice, and so has no prefix of ours."""

    @property
    def qualified_name(self) -> str:
        return self.name


class _Entry(NamedTuple):
    holder: str
    actions: tuple[str, ...]
    endpoints: tuple[str, ...]


def playbook_properties(settings: IncidentSettings) -> tuple[Property, Property]:
    action = "What this system does with the data that it reads, such as ISSUE_PO."
    webhook = "The endpoint that undoes the business action. It is called only under a grant."
    return (
        _Configured(settings.action_property, "Business action", action, entity_types=HOLDERS),
        _Configured(
            settings.webhook_property, "Remediation webhook", webhook, entity_types=HOLDERS
        ),
    )


def playbook_digest(business_action: str, endpoint: str) -> str:
    return digest_of([business_action, endpoint])


def playbooks_of(
    siblings: Mapping[str, Mapping[str, Any] | None], settings: IncidentSettings
) -> tuple[Playbook, ...]:
    """The distinct playbooks of one system, from each sibling's `structuredProperties`."""
    action, webhook = playbook_properties(settings)
    entries = [
        _Entry(urn, _texts(action, aspect), _texts(webhook, aspect))
        for urn, aspect in siblings.items()
    ]
    entries = [each for each in entries if each.actions or each.endpoints]
    # DataHub shows siblings as one page, where the two halves can land on different ones.
    actions = tuple(dict.fromkeys(text for each in entries for text in each.actions))
    endpoints = tuple(dict.fromkeys(text for each in entries for text in each.endpoints))
    if entries and len(actions) <= 1 and len(endpoints) <= 1:
        entries = [_Entry(entries[0].holder, actions, endpoints)]
    distinct: dict[object, _Entry] = {}
    for each in entries:
        distinct.setdefault((each.actions, each.endpoints), each)
    return tuple(_playbook(each, settings) for each in distinct.values())


def _texts(held: Property, aspect: Mapping[str, Any] | None) -> tuple[str, ...]:
    return tuple(filter(None, (str(value).strip() for value in held.values_in(aspect))))


def _playbook(entry: _Entry, settings: IncidentSettings) -> Playbook:
    action, endpoint = (next(iter(texts), "") for texts in (entry.actions, entry.endpoints))
    fault = _miscount(settings.action_property, entry.actions) or _miscount(
        settings.webhook_property, entry.endpoints
    )
    if not fault and (wrong := endpoint_fault(endpoint)):
        fault = f"The playbook's endpoint {wrong}."
    return Playbook(
        holder=entry.holder,
        # The webhook may have been pasted into the wrong property.
        business_action=clipped(
            redacted_endpoint(action) if "://" in action else action, _LONGEST_ACTION
        ),
        endpoint=redacted_endpoint(endpoint),
        digest=playbook_digest(action, endpoint),
        fault=fault,
    )


def _miscount(name: str, texts: Sequence[str]) -> str | None:
    if not texts:
        return f"The playbook is incomplete: {name} is not set."
    return f"The playbook is ambiguous: {name} has several values." if len(texts) > 1 else None
