"""A drift run for a widened column needs a person only for the uses that can notice."""

import pytest

from tests.support.world import BEFORE

pytestmark = pytest.mark.slow
WIDER = BEFORE | {"id": "bigint"}


def test_a_widening_that_nothing_notices_completes_by_itself(world):
    repository = world.repository({"ids.sql": f"select id + 1 as n from raw.{world.name}\n"})

    assert world.drift(columns=WIDER)["state"] == "completed"
    assert world.gitea.pull_requests(repository) == []


def test_only_the_use_that_notices_is_handed_over(world):
    view = f"create view sums as select sum(id) as total from raw.{world.name}\n"
    world.repository({"sums.sql": view, "half.sql": "select total / 2 as half from sums\n"})

    assert [each["path"] for each in world.drift(columns=WIDER)["findings"]] == ["half.sql"]
