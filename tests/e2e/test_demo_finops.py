import pytest

from tests.support.cli import tidegate


@pytest.mark.slow
def test_the_finops_demo_retires_one_table_and_spares_the_one_that_gains_a_reader(tmp_path):
    env = {"TMPDIR": str(tmp_path)}
    result = tidegate("demo", "finops", "--json", env=env, cwd=tmp_path, timeout=290)

    assert result.code == 0, result.stderr
    told = " ".join(result.stderr.split())
    assert "channel_reach, 216.60 a month, 120.00 of it to build" in told
    assert "product_ratings may not be retired. It was read by buyer" in told
    assert "+ {{ config(enabled=false) }}" in told
    assert "dbt builds only product_ratings" in told
    assert "channel_reach is deprecated" in told
    assert (result.json["state"], result.json["retired"]) == ("completed", True)
    assert result.json["statement"] == "drop table shop.analytics.channel_reach;"
    assert list(tmp_path.glob("tidegate-demo-*")) == []
