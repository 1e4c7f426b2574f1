import json

from tidegate.config import Settings
from tidegate.config.incidents import IncidentSettings
from tidegate.incident.model import ExposedAsset
from tidegate.incident.playbooks import plan_controls, playbook_properties, playbooks_of

JOB = "urn:li:dataJob:(urn:li:dataFlow:(airflow,purchasing,PROD),issue_orders)"
ENDPOINT = "https://erp.example.com/cancel"


def receipt(status, **fields):
    whole = {"receipt_version": 1, "status": status, "receipt_id": "r-1"} | fields
    return json.dumps(whole).encode()


def grant(endpoint=ENDPOINT, **fields):
    terms = {"target_urn": JOB, "entity_type": "DATA_JOB", "business_action": "ISSUE_PO"}
    return terms | {"endpoint": endpoint} | fields


def asset(playbooks):
    """From each sibling's (action, webhook)."""
    names = IncidentSettings()
    aspects = {
        urn: {
            "properties": [
                {"propertyUrn": held.urn, "values": [{"string": value}]}
                for held, value in zip(playbook_properties(names), pair, strict=True)
                if value is not None
            ]
        }
        for urn, pair in playbooks.items()
    }
    first, *others = playbooks
    return ExposedAsset(urn=first, name="", siblings=others, playbooks=playbooks_of(aspects, names))


def granted(endpoint=ENDPOINT, *, targets=(JOB,), playbook=None, incidents=None, **fields):
    """Settings with a grant for each target, and the controls of their playbooks."""
    grants = [grant(endpoint, target_urn=target, **fields) for target in targets]
    settings = Settings(grants=grants, incidents=incidents or {})
    assets = [asset({target: playbook or ("ISSUE_PO", endpoint)}) for target in targets]
    return settings, plan_controls(assets, settings.grants)
