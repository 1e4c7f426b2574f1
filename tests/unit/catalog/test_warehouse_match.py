"""A table is measured only in the warehouse that it is in."""

import pytest

from tidegate.catalog.assets import Asset, as_dataset
from tidegate.catalog.validation.relations import why_not_measurable
from tidegate.config import Settings


@pytest.mark.parametrize(
    ("key", "configured", "reason"),
    [
        ("postgres,shop.raw.orders,PROD", {}, None),
        ("postgres,shop.raw.orders,DEV", {}, "is in DEV, and warehouse.environment is PROD"),
        ("dbt,shop.raw.orders,DEV", {}, "is in DEV"),
        ("postgres,shop.raw.orders,DEV", {"environment": "dev"}, None),
        ("postgres,shop.raw.orders,PROD", {"environment": "DEV"}, "is in PROD"),
        ("postgres,eu.shop.raw.orders,PROD", {}, "instance eu, and warehouse.platform_instance is"),
        ("postgres,eu.shop.raw.orders,PROD", {"platform_instance": "EU"}, None),
        ("postgres,us.shop.raw.orders,PROD", {"platform_instance": "eu"}, "instance us"),
        ("postgres,shop.raw.orders,PROD", {"platform_instance": "eu"}, "in no platform instance"),
        ("dbt,shop.raw.orders,PROD", {"platform_instance": "eu"}, None),
        ("snowflake,shop.raw.orders,PROD", {}, "is on snowflake"),
    ],
)
def test_platform_environment_and_instance_must_all_fit(key, configured, reason):
    login = {"platform": "postgres", "host": "db", "database": "shop", "user": "me"}
    warehouse = Settings(warehouse=login | {"allowlist": ["*"]} | configured).warehouse
    dataset = as_dataset([Asset(f"urn:li:dataset:(urn:li:dataPlatform:{key})")])
    found = why_not_measurable(dataset, warehouse)
    assert reason in found if reason else found is None
