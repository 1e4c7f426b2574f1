"""Remembers which users DataHub lets act, so that few requests have to ask it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from tidegate.core.errors import TidegateError, Unavailable

FRESH_SECONDS = 5.0
GRACE_SECONDS = 3600.0
_PATIENCE_SECONDS = 5.0


class _Known(NamedTuple):
    bar: str | None
    answered_at: float
    asked_at: float


class Standings:
    """DataHub's last word on each authenticated user.

    While DataHub is down, a barred user stays barred, one who was in good standing within the
    hour stays in, and anybody else must wait. A worker asks again before an answer counts.
    """

    def __init__(
        self,
        ask: Callable[[str], Awaitable[str | None]],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._ask, self._clock = ask, clock
        self._known: dict[str, _Known] = {}

    async def why_barred(self, user: str, *, afresh: bool = False) -> str | None:
        """Say why the user may not act, or return None. Raises Unavailable if nobody can say."""
        known, now = self._known.get(user), self._clock()
        if afresh or known is None or now - known.asked_at >= FRESH_SECONDS:
            known = await self._renewed(user, now)
        if known.bar is None and now - known.answered_at > GRACE_SECONDS:
            raise Unavailable(f"DataHub has not said for an hour whether {user} may act.")
        return known.bar

    async def _renewed(self, user: str, now: float) -> _Known:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                bar = await self._ask(user)
        except (TidegateError, TimeoutError) as error:
            if user not in self._known:
                raise Unavailable(f"DataHub cannot say whether {user} may act. {error}") from error
            self._known[user] = self._known[user]._replace(asked_at=self._clock())
        else:
            # A slow answer must not undo one to a later question.
            if user not in self._known or self._known[user].answered_at <= now:
                self._known[user] = _Known(bar, now, now)
        return self._known[user]
