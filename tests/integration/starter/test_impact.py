from collections import Counter

import pytest

from tests.support.cli import tidegate
from tests.support.datahub import datahub_standin, dataset_urn

ORDER_DETAILS = dataset_urn("b2fd91.ORDER_ENTRY_DB.analytics.order_details", "dbt")


def impact(hub, *arguments, **env):
    env = {"DATAHUB_GMS_URL": hub.url, "DATAHUB_GMS_TOKEN": hub.token, **env}
    return tidegate("impact", *arguments, env=env)


@pytest.fixture(scope="module")
def shop():
    with datahub_standin() as hub:
        raw = hub.dataset("shop.raw.people")
        root = hub.dataset("shop.main.buyers", ["id", "email"], upstreams=[raw])
        mail = hub.dataset(
            "shop.main.mail",
            column_lineage={"to": [(root, "email")]},
            owners=["urn:li:corpuser:analyst"],
        )
        hub.chart("sent", [mail])
        odd = hub.chart("odd", [root])
        hub.put(odd, chartInfo=hub.aspect(odd, "chartInfo") | {"title": "[red]\x1b[2J\nx"})
        yield hub


def test_the_tree_shows_both_directions_precision_and_owners(shop):
    result = impact(shop, "buyers", "--column", "EMAIL")
    assert result.code == 0
    assert "Upstream: 1 dataset\n└─ shop.raw.people  (PostgreSQL dataset)" in result.stdout
    assert (
        "├─ [red]\\x1b[2J\\nx  (Looker chart)  [dataset]  no owner\n"
        "└─ shop.main.mail  (PostgreSQL dataset)  [column: to]  analyst\n"
        "   └─ sent  (Looker chart)  [dataset]  no owner\n"
    ) in result.stdout
    assert "Without an owner: 2" in result.stdout


def test_a_partial_walk_says_so(shop):
    limit = {"TIDEGATE_DATAHUB__MAX_LINEAGE_HOPS": "1"}
    assert "This walk is partial" in impact(shop, "buyers", **limit).stdout
    assert impact(shop, "buyers", "--json", **limit).json["complete"] is False


def test_an_unknown_column_is_bad_input(shop):
    result = impact(shop, "buyers", "--column", "emial")
    assert (result.code, result.stdout) == (2, "")
    assert "Did you mean 'email'?" in result.stderr


@pytest.fixture(scope="module")
def showcase(showcase_dir):
    from devstack.metadata_files import load_files

    with datahub_standin() as hub:
        load_files(sorted(showcase_dir.glob("*.json")), hub.url, hub.token)
        yield hub


@pytest.mark.parametrize(
    ("column", "datasets"),
    [(None, 0), ("cust_email", 10), ("order_total", 16), ("order_status", 12)],
)
def test_counts_in_datahubs_showcase(showcase, column, datasets):
    flags = ["--column", column] if column else []
    answer = impact(showcase, ORDER_DETAILS, "--json", *flags).json
    assert answer["complete"]
    kinds = Counter(consumer["entity_type"] for consumer in answer["consumers"])
    assert kinds == {"dataset": 20, "chart": 12, "dashboard": 3}
    reached = [
        each["entity_type"] for each in answer["consumers"] if each["precision"] != "dataset"
    ]
    assert reached == ["dataset"] * datasets
