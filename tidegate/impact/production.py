"""Which ML assets are in production."""

from collections.abc import Mapping
from typing import Any

ML_ASPECTS = {
    "mlModel": "mlModelProperties",
    "mlModelGroup": "mlModelGroupProperties",
    "mlModelDeployment": "mlModelDeploymentProperties",
}
_PRODUCTION = ("PROD", "PRD")


def in_production(urn: str, properties: Mapping[str, Any]) -> bool:
    """Its URN, or that of one of its deployments, names a production environment."""
    urns = (urn, *properties.get("deployments", ()))
    return any(each.removesuffix(")").rpartition(",")[2].upper() in _PRODUCTION for each in urns)
