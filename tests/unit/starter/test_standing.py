"""Whom the service lets in, while DataHub answers and while it does not."""

import pytest

from starter.service.standing import FRESH_SECONDS, GRACE_SECONDS, Standings
from tidegate.core.errors import Unavailable


class Directory:
    def __init__(self):
        self.now, self.asked, self.is_down, self.bars = 0.0, 0, False, {}
        self.why_barred = Standings(self._ask, lambda: self.now).why_barred

    async def _ask(self, user):
        self.asked += 1
        if self.is_down:
            raise Unavailable("Down.")
        return self.bars.get(user)


async def test_reads_share_an_answer_for_seconds_and_a_write_asks_again():
    hub = Directory()
    assert await hub.why_barred("ada") is None
    hub.bars["ada"] = "Suspended."
    assert (await hub.why_barred("ada"), hub.asked) == (None, 1)
    assert await hub.why_barred("ada", afresh=True) == "Suspended."
    hub.bars.clear()
    hub.now += FRESH_SECONDS
    assert await hub.why_barred("ada") is None


async def test_an_outage_admits_only_those_who_were_lately_in_good_standing():
    hub = Directory()
    hub.bars["bo"] = "Removed."
    for user in ("ada", "bo"):
        await hub.why_barred(user)
    hub.is_down, hub.now = True, GRACE_SECONDS

    assert [await hub.why_barred(user) for user in ("ada", "ada", "bo")] == [None, None, "Removed."]
    assert hub.asked == 4
    hub.now += 1
    assert await hub.why_barred("bo") == "Removed."
    for user in ("ada", "never seen"):
        with pytest.raises(Unavailable):
            await hub.why_barred(user)
