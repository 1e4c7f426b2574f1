"""How often, and how much, one may send."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable

from fastapi import HTTPException, Request

_SENDERS_KEPT = 10_000


class RateLimit:
    """A bucket for each sender, which holds a minute's requests and refills evenly."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._size, self._clock = per_minute, clock
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def charge(self, sender: str) -> None:
        now, per_second = self._clock(), self._size / 60
        left, then = self._buckets.pop(sender, (self._size, now))
        left = min(self._size, left + (now - then) * per_second)
        self._buckets[sender] = (left - 1 if left >= 1 else left, now)
        if len(self._buckets) > _SENDERS_KEPT:
            self._buckets.popitem(last=False)
        if left < 1:
            wait = math.ceil((1 - left) / per_second)
            raise HTTPException(429, "Too many requests. Slow down.", {"Retry-After": str(wait)})


async def read_body(request: Request, limit: int) -> bytes:
    """Stops at the limit, whether or not the sender said how much would come."""
    too_large = HTTPException(413, f"The body is larger than {limit:,} bytes. Send less.")
    if int(request.headers.get("Content-Length", 0)) > limit:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limit:
            raise too_large
    return bytes(body)
