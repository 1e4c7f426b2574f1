"""`python -m devstack.standins.datahub` serves the DataHub stand-in."""

import argparse
import os
from pathlib import Path

from devstack.standins.datahub import create_app
from devstack.standins.serving import serve
from tidegate.core.errors import TidegateError


def main() -> None:
    """Serve until the process is stopped."""
    parser = argparse.ArgumentParser(
        prog="python -m devstack.standins.datahub",
        description="Serve a DataHub stand-in on loopback. Set STANDIN_TOKEN to require a token.",
    )
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--state", type=Path, help="file that keeps the catalog across restarts")
    arguments = parser.parse_args()
    try:
        app = create_app(os.environ.get("STANDIN_TOKEN") or None, arguments.state)
    except TidegateError as error:
        parser.exit(2, f"{error}\n")
    serve(app, arguments.port)


if __name__ == "__main__":
    main()
