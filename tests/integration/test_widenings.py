"""The uses that can notice a widening, judged on real PostgreSQL."""

import pytest

from tests.unit.patching.test_widenings import judge_all


@pytest.mark.slow
def test_a_use_is_handed_over_only_if_postgresql_notices(postgres_url):
    import psycopg

    with psycopg.connect(postgres_url, autocommit=True) as connection:
        judge_all(connection, "postgres")
