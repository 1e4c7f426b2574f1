"""A stand-in for an order system that takes compensating controls and acts once for each key."""

import argparse
import hmac
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from devstack.standins.serving import serve

Json = dict[str, Any]


@dataclass
class Order:
    """A purchase order."""

    placed_by: str
    """The URN of the job that issued it."""
    status: Literal["issued", "cancelled"] = "issued"


class _Control(BaseModel):
    """The body of a request to cancel."""

    incident_id: str
    target_urn: str
    action: Literal["REVERT_STATE"]
    business_action: str
    window: dict[str, str] | None = None


class OrderReceiver:
    """Orders in memory: `POST /cancel` cancels a target's open ones; `GET /orders` lists all."""

    def __init__(self, token: str | None = None) -> None:
        self.orders: dict[str, Order] = {}
        self.cancellations = 0
        self.requests: list[tuple[str, Json]] = []
        """The key and body of each well-formed control, repeats included."""
        self._token = token
        self._controls: dict[str, _Control] = {}
        self._receipts: dict[str, Json] = {}
        self.app = Starlette(
            routes=[Route("/cancel", self._cancel, methods=["POST"]), Route("/orders", self._list)]
        )

    def place(self, number: str, placed_by: str) -> None:
        self.orders[number] = Order(placed_by)

    async def _cancel(self, request: Request) -> JSONResponse:
        presented = request.headers.get("Authorization", "").encode()
        if self._token and not hmac.compare_digest(presented, f"Bearer {self._token}".encode()):
            return _refusal(401, "The token is missing or wrong.")
        if not (key := request.headers.get("Idempotency-Key")):
            return _refusal(400, "The Idempotency-Key header is missing.")
        try:
            control = _Control.model_validate_json(await request.body())
        except ValidationError:
            return _refusal(422, "The body is not a control.")
        self.requests.append((key, control.model_dump(exclude_none=True)))
        if self._controls.setdefault(key, control).target_urn != control.target_urn:
            return _refusal(422, "That key was used for another target.")
        return self._answer(key)

    def _answer(self, key: str) -> JSONResponse:
        return JSONResponse(self._receipts.get(key) or self._act(key))

    def _act(self, key: str) -> Json:
        target = self._controls[key].target_urn
        theirs = {number: each for number, each in self.orders.items() if each.placed_by == target}
        cancelled = [number for number, order in theirs.items() if order.status == "issued"]
        for number in cancelled:
            theirs[number].status = "cancelled"
        self.cancellations += len(cancelled)
        self._receipts[key] = {
            "receipt_version": 1,
            "status": "succeeded" if theirs else "failed",
            "receipt_id": f"cancellation-{len(self._receipts) + 1}",
            "cancelled": cancelled,
        }
        return self._receipts[key]

    async def _list(self, _: Request) -> JSONResponse:
        orders = {number: order.status for number, order in self.orders.items()}
        return JSONResponse({"stand_in": True, "orders": orders})


def main() -> None:
    """Serve one order and a tally of requests, in a process that outlives a kept demo."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--order", nargs=2, required=True, metavar=("NUMBER", "PLACED_BY"))
    given = parser.parse_args()
    system = OrderReceiver()
    system.place(*given.order)

    async def tally(_: Request) -> JSONResponse:
        return JSONResponse(
            {
                "status": system.orders[given.order[0]].status,
                "requests": len(system.requests),
                "cancellations": system.cancellations,
            }
        )

    system.app.add_route("/tally", tally)
    serve(system.app, given.port)


def _refusal(status: int, message: str) -> JSONResponse:
    return JSONResponse({"error": message}, status)


if __name__ == "__main__":
    main()
