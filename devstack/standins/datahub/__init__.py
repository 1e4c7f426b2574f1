"""A stand-in for DataHub's metadata service (GMS), checked against the SDK's own schemas.

It serves what ingestion needs, and the OpenAPI v3 calls that tidegate and the SDK make.
It has no GraphQL, timeline, lineage scroll, platform events or privileges beyond one token.
"""

from devstack.standins.datahub.app import create_app

__all__ = ["create_app"]
