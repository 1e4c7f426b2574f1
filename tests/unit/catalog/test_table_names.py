import pytest

from tidegate.catalog.assets import Asset, as_dataset, dataset_name_parts, name_ends_in
from tidegate.catalog.model import Dataset
from tidegate.catalog.validation.relations import catalog_query, table_in, why_not_measurable
from tidegate.config import Settings


def urn(name):
    return f"urn:li:dataset:(urn:li:dataPlatform:postgres,{name},PROD)"


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ('"my.db".Orders', ["my.db", "orders"]),
        ("`project.shop.orders`", ["project", "shop", "orders"]),
        ("/bucket/shop/orders/", ["bucket", "shop", "orders"]),
    ],
)
def test_a_name_is_split_outside_its_quotes(name, parts):
    assert dataset_name_parts(name) == parts


def test_a_quoted_name_finds_its_dataset_whether_or_not_the_urn_quotes_it():
    wanted = dataset_name_parts('"my.db".orders')
    assert name_ends_in(urn('"my.db".orders'), wanted)
    assert name_ends_in(urn("my.db.orders"), wanted)
    assert not name_ends_in(urn("army.db.orders"), wanted)


@pytest.mark.parametrize("name", ['"my.db".shop.orders', 'instance."my.db".shop.orders'])
def test_a_dot_in_quotes_is_no_sign_of_a_platform_instance(name):
    assert as_dataset([Asset(urn(name))]).table == '"my.db".shop.orders'


def test_the_warehouse_is_asked_for_a_database_with_a_dot_in_its_name():
    login = {"platform": "postgres", "host": "localhost", "database": "my.db", "user": "me"}
    warehouse = Settings(warehouse=login | {"allowlist": ["*"]}).warehouse
    whole = Dataset(urn=urn("orders"), table='"my.db".shop.orders', platform="postgres")

    assert why_not_measurable(whole, warehouse) is None
    assert "is not named as" in why_not_measurable(whole.replace(table='"my.db".orders'), warehouse)
    assert "'my.db'" in catalog_query(whole.table, "postgres").sql()
    found = table_in([("my.db", "shop", "orders", "id", "int")], whole.table, "postgres")
    assert found.name == ("my.db", "shop", "orders")
