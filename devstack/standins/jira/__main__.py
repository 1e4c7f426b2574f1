"""`python -m devstack.standins.jira` serves the Jira stand-in."""

import argparse
import os
from pathlib import Path

from devstack.standins.jira import create_app
from devstack.standins.jira.app import DEFAULT_PROJECT
from devstack.standins.serving import serve


def main() -> None:
    """Serve until the process is stopped."""
    parser = argparse.ArgumentParser(
        prog="python -m devstack.standins.jira",
        description="Serves a stand-in for Jira on loopback. Its token is read from STANDIN_TOKEN.",
    )
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--deployment", choices=("cloud", "datacenter"), default="cloud")
    parser.add_argument("--project", default=DEFAULT_PROJECT, metavar="KEY")
    parser.add_argument("--state", type=Path, metavar="FILE", help="keeps tickets over restarts")
    options = parser.parse_args()
    token = os.environ.get("STANDIN_TOKEN") or parser.error("set STANDIN_TOKEN")
    app = create_app(
        options.deployment, token=token, project=options.project, state_file=options.state
    )
    serve(app, options.port)


if __name__ == "__main__":
    main()
