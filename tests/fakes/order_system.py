"""The order system's stand-in, with the faults that tests ask of it."""

from starlette.responses import JSONResponse

from devstack.standins.receiver import Json, OrderReceiver


class OrderSystem(OrderReceiver):
    """An order system that can be told to act late, or to lose its replies."""

    defer = False
    """Answer 202, and act only at `finish`."""
    lose_replies = 0
    """So many times, act and then answer 503 as a gateway in front would."""

    def finish(self) -> dict[str, Json]:
        """Carry out what was deferred, and return those receipts by key."""
        return {key: self._act(key) for key in list(self._controls) if key not in self._receipts}

    def _answer(self, key: str) -> JSONResponse:
        if self.defer and key not in self._receipts:
            return JSONResponse({"receipt_version": 1, "status": "accepted"}, 202)
        answer = super()._answer(key)
        if self.lose_replies:
            self.lose_replies -= 1
            return JSONResponse({"error": "The order system did not answer in time."}, 503)
        return answer
