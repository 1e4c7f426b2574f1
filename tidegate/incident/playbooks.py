"""Reads playbooks out of structured properties, and matches them with the grants.

Whoever edits the catalog proposes a control; only the worker's grants allow one. A playbook's whole
endpoint goes no further than this module.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tidegate.catalog.properties import Property
from tidegate.config.incidents import Grant, IncidentSettings, endpoint_fault, redacted_endpoint
from tidegate.core.urns import entity_type
from tidegate.core.value import digest_of
from tidegate.core.wording import clipped
from tidegate.incident.model import Control, ExposedAsset, Playbook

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
    """A property whose name is the team's choice, and so has no prefix of ours."""

    @property
    def qualified_name(self) -> str:
        return self.name


class _Entry(NamedTuple):
    holder: str
    actions: tuple[str, ...]
    endpoints: tuple[str, ...]


def playbook_properties(settings: IncidentSettings) -> tuple[Property, Property]:
    """Define the two properties of a playbook: its business action and its endpoint."""
    action = "What this system does with the data that it reads, such as ISSUE_PO."
    webhook = "The endpoint that undoes the business action. It is called only under a grant."
    return (
        _Configured(settings.action_property, "Business action", action, entity_types=HOLDERS),
        _Configured(
            settings.webhook_property, "Remediation webhook", webhook, entity_types=HOLDERS
        ),
    )


def playbook_digest(business_action: str, endpoint: str) -> str:
    """Digest an action and a whole endpoint, by which a playbook and a grant are matched."""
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


def grant_type(urn: str) -> str:
    """The entity type as DataHub's GraphQL API spells it: `DATA_JOB`, `MLMODEL_GROUP`."""
    return re.sub(r"(?<!^ml)(?=[A-Z])", "_", entity_type(urn)).upper()


def plan_controls(assets: Iterable[ExposedAsset], grants: Sequence[Grant]) -> tuple[Control, ...]:
    """A control for each playbook, and one at most for a target and action, which share a key."""
    found = (_control(asset, playbook, grants) for asset in assets for playbook in asset.playbooks)
    by_key: dict[tuple[str, str], Control] = {}
    for control in sorted(found, key=lambda each: not each.granted):
        by_key.setdefault((control.target_urn, control.business_action), control)
    return tuple(by_key[key] for key in sorted(by_key))


def grant_for(control: Control, grants: Sequence[Grant]) -> Grant | None:
    """Find the grant that covers a control now; the configuration may have changed since."""
    if not control.granted:
        return None
    return _matching(control.target_urn, control.playbook_digest, grants)


def unused_grants(controls: Iterable[Control], grants: Sequence[Grant]) -> list[Grant]:
    """List the grants that cover none of the controls."""
    used = {grant_for(control, grants) for control in controls}
    return [grant for grant in grants if grant not in used]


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


def _matching(target: str, digest: str, grants: Sequence[Grant]) -> Grant | None:
    wanted = (target, grant_type(target))
    near = (each for each in grants if (each.target_urn, each.entity_type) == wanted)
    return next((e for e in near if playbook_digest(e.business_action, e.endpoint) == digest), None)


def _control(asset: ExposedAsset, playbook: Playbook, grants: Sequence[Grant]) -> Control:
    control = Control(
        target_urn=playbook.holder,
        entity_type=grant_type(playbook.holder),
        business_action=playbook.business_action,
        endpoint=playbook.endpoint,
        playbook_digest=playbook.digest,
        objection=playbook.fault,
    )
    if playbook.fault:
        return control
    # Siblings that agree are one system, and the grant says by which URN its receiver knows it.
    targets = (playbook.holder, *(asset.urns if len(asset.playbooks) == 1 else ()))
    for target in targets:
        if grant := _matching(target, playbook.digest, grants):
            return control.replace(
                target_urn=target,
                requires_approval=grant.requires_approval,
                honours_key=grant.honours_key,
                reports_late=grant.receipt_token is not None,
            )
    near = [grant for grant in grants if grant.target_urn in targets]
    return control.replace(objection=_difference(control, near))


def _difference(control: Control, near: Sequence[Grant]) -> str:
    if not near:
        return "No grant names this target."
    typed = [grant for grant in near if grant.entity_type == control.entity_type]
    if not typed:
        return f"No grant for this target has its entity type, {control.entity_type}."
    if all(grant.business_action != control.business_action for grant in typed):
        return "No grant for this target names this business action."
    return "No grant for this target and action names exactly this endpoint."
