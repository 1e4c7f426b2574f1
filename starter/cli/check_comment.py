"""The GitHub Action's step that puts the report of `check` on the pull request."""

import os
import sys
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path

import httpx

from tidegate.clients.forges.pull_comment import PullComment
from tidegate.core.errors import TidegateError

_ALL_CLEAR = "This branch no longer changes a table in a way that could break a consumer."


def comment(report: str, env: Mapping[str, str]) -> str:
    """Post the report, and return a warning if that fails. The verdict never depends on it."""
    # Each checked folder has a comment of its own.
    marker = f"<!-- tidegate check {sha256(env['CHECK_PATH'].encode()).hexdigest()[:12]} -->"
    headers = {"Authorization": f"Bearer {env['FORGE_TOKEN']}".strip()}
    try:
        with httpx.Client(base_url=env["GITHUB_API_URL"], headers=headers, timeout=30) as http:
            ours = PullComment(http, env["GITHUB_REPOSITORY"], int(env["PULL_NUMBER"]), marker)
            ours.ensure(report.strip() or _ALL_CLEAR, create=bool(report.strip()))
    except TidegateError as error:
        return (
            f"::warning::The comment was not updated; the job's summary has the report. {error}\n"
        )
    return ""


if __name__ == "__main__":
    sys.stdout.write(comment(Path(sys.argv[1]).read_text("utf-8"), os.environ))
