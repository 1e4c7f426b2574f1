"""The demo's receiver: the order system's stand-in, in a process that outlives a kept demo."""

import argparse

from starlette.requests import Request
from starlette.responses import JSONResponse

from devstack.standins.receiver import OrderSystem
from devstack.standins.serving import serve


def main() -> None:
    """Serve the order system with one order, and a tally of what it has received."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--order", nargs=2, required=True, metavar=("NUMBER", "PLACED_BY"))
    given = parser.parse_args()
    system = OrderSystem()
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


if __name__ == "__main__":
    main()
