import pytest

from tidegate.core import urns

TABLE = "urn:li:dataset:(urn:li:dataPlatform:s3,bucket/a%2Cb 100%,PROD)"


@pytest.mark.parametrize(
    ("urn", "kind", "name", "platform"),
    [
        (TABLE, "dataset", "bucket/a,b 100%", "s3"),
        (f"urn:li:schemaField:({TABLE},f%28x%29)", "schemaField", "bucket/a,b 100%.f(x)", ""),
        (
            "urn:li:dataJob:(urn:li:dataFlow:(airflow,etl,PROD),load)",
            "dataJob",
            "etl.load",
            "airflow",
        ),
        ("urn:li:chart:(looker,12)", "chart", "12", "looker"),
        ("urn:li:corpGroup:finance-team", "corpGroup", "finance-team", ""),
        ("analyst", "", "analyst", ""),
    ],
)
def test_parts_of_a_urn(urn, kind, name, platform):
    assert urns.entity_type(urn) == kind
    assert urns.short_name(urn) == name
    assert urns.platform_of(urn) == platform


def test_a_field_urn_gives_its_parent_and_plain_path():
    path = "[version=2.0].[key=True].[type=struct].a.[type=array].[type=int].b"
    assert urns.parse_field(f"urn:li:schemaField:({TABLE},{path})") == (TABLE, "a.b")
    assert urns.parse_field(TABLE) is None


def test_a_page_url_gives_its_urn_back():
    assert urns.urn_in_page_url(urns.page_url("https://hub.example.com/", TABLE)) == TABLE


def test_a_name_is_a_user_and_a_urn_stays():
    assert urns.user_urn("analyst") == "urn:li:corpuser:analyst"
    assert urns.user_urn("urn:li:corpGroup:team") == "urn:li:corpGroup:team"
