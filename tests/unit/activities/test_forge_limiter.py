import asyncio

import pytest

from activities.resources import ForgeLimiter
from tidegate.core.errors import OutcomeUnknown, Unavailable


async def test_a_create_goes_before_waiting_pushes_and_never_waits_into_doubt():
    limiter, done = ForgeLimiter("a/b"), asyncio.Event()

    async def hold(slot):
        async with slot:
            await done.wait()

    held = [asyncio.create_task(hold(limiter.to_push())) for _ in range(20)]
    await asyncio.sleep(0)
    async with limiter.to_create(patience=0.01):
        with pytest.raises(Unavailable, match="Many runs") as refusal:
            await hold(limiter.to_create(patience=0.01))
    assert not isinstance(refusal.value, OutcomeUnknown)
    done.set()
    await asyncio.gather(*held)
