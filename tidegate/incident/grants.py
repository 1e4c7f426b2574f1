"""Whoever edits the catalog proposes a control; only the worker's grants allow one."""

import re
from collections.abc import Iterable, Sequence

from tidegate.config.incidents import Grant
from tidegate.core.urns import entity_type
from tidegate.incident.model import Control, ExposedAsset, Playbook
from tidegate.incident.playbooks import playbook_digest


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
    """The grant that covers it now; the configuration may have changed since it was planned."""
    if not control.granted:
        return None
    return _matching(control.target_urn, control.playbook_digest, grants)


def unused_grants(controls: Iterable[Control], grants: Sequence[Grant]) -> list[Grant]:
    used = {grant_for(control, grants) for control in controls}
    return [grant for grant in grants if grant not in used]


def _matching(target: str, digest: str, grants: Sequence[Grant]) -> Grant | None:
    for grant in grants:
        if (
            grant.target_urn == target
            and grant.entity_type == grant_type(target)
            and playbook_digest(grant.business_action, grant.endpoint) == digest
        ):
            return grant
    return None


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
