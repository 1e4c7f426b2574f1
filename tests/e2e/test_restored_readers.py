"""A reader that somebody deleted to settle a finding comes back."""

import pytest

from tests.support.world import BEFORE

pytestmark = pytest.mark.slow
DROPPED = {name: kind for name, kind in BEFORE.items() if name != "amount"}


@pytest.mark.parametrize("is_changed_again", [False, True])
def test_a_restored_star_still_lacks_the_dropped_column(world, is_changed_again):
    star = f"select * from {world.table}\n"
    repository = world.repository({"star.sql": star})
    world.drift(columns=DROPPED)
    world.gitea.commit(repository, {"star.sql": "select 1\n"})
    assert world.ended()["state"] == "completed"

    world.gitea.commit(repository, {"star.sql": star})
    renamed = {"order_id" if name == "id" else name: kind for name, kind in DROPPED.items()}
    flags = ["--rename", "id:order_id"] if is_changed_again else []
    run = world.drift(*flags, columns=renamed if is_changed_again else None)

    assert [(e["path"], "amount" in e["reason"]) for e in run["findings"]] == [("star.sql", True)]
