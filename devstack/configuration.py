"""The stack's tidegate.toml. It is written once and then only edited, so a user's edits last."""

import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from devstack.files import read_text, write_private
from devstack.gitea import BOT, PERSON
from devstack.processes import HOST
from tidegate.config import load_settings
from tidegate.config.integrations import login_name
from tidegate.core.errors import SetupError

JIRA_PROJECT = "DATA"
JIRA_EMAIL = f"{BOT}@example.com"
JIRA_TOKEN_FILE = "jira/token"

_FIRST_TEXT = """\
# tidegate's local stack. Your edits are kept; `tidegate dev up` hands them to the worker.
mode = "live"
data_dir = "data"

[datahub]  # a stand-in
url = "http://{host}:{datahub}"
frontend_url = "http://{host}:{datahub}"
write_allowlist = ["*"]

[temporal]
address = "{host}:{temporal}"
ui_url = "http://{host}:{temporal_ui}"

[approval]
approvers = ["{person}", {login}]  # two, since nobody approves their own change
accept_claims = true  # believes --as without a token, which suits only a stack of your own

[identities.gitea]  # so that a review or a merge there counts as an approval
{person} = "{person}"

[timing]
poll = "1s"
poll_max = "3s"
settle = "2s"
notice = "5s"

[service]
url = "http://{host}:{service}"

[watch]
quiet = "2s"

[jira]  # a stand-in
url = "http://{host}:{jira}"
project = "{project}"
email = "{email}"
token_file = "{token_file}"
"""
_REPOSITORY = """
[[repositories]]
name = "{name}"
forge = "gitea"
url = "{url}"
token_file = "gitea/{bot}.token"
"""


def create(path: Path, ports: Mapping[str, int]) -> None:
    """Write the first tidegate.toml of a stack whose servers have these ports."""
    jira = {"project": JIRA_PROJECT, "email": JIRA_EMAIL, "token_file": JIRA_TOKEN_FILE}
    people = {"person": PERSON, "login": json.dumps(login_name(), ensure_ascii=False)}
    write_private(path, _FIRST_TEXT.format(host=HOST, **people, **jira, **ports))


def move_ports(path: Path, moved: Mapping[int, int]) -> None:
    """Replace the local ports that have changed, given as old to new."""

    def new_address(found: re.Match[str]) -> str:
        port = int(found[1])
        return f"{HOST}:{moved.get(port, port)}"

    write_private(path, re.sub(rf"{re.escape(HOST)}:(\d+)", new_address, read_text(path)))


def registered_dialect(path: Path, name: str) -> str | None:
    """The dialect that the configuration gives a repository, if any."""
    repositories = load_settings(path).repositories
    return next((found.dialect for found in repositories if found.name == name), None)


def register(path: Path, name: str, url: str, dialect: str | None) -> None:
    """Adds the repository unless it is there, and sets its dialect."""
    before = text = read_text(path)
    if not _entry(text, name):
        text += _REPOSITORY.format(name=name, url=url, bot=BOT)
    if dialect and _entry(text, name).get("dialect") != dialect:
        tables = re.split(r"(?m)^(?=[ \t]*\[\[?[\w.]+\]\]?[ \t]*(?:#.*)?$)", text)
        text = "".join(
            _with_dialect(table, dialect) if _entry(table, name) else table for table in tables
        )
    if text != before:
        write_private(path, text)


def _with_dialect(table: str, dialect: str) -> str:
    others = re.sub(r"(?m)^[ \t]*dialect[ \t]*=.*\n?", "", table)
    body = others.rstrip()
    return f"{body}\ndialect = {json.dumps(dialect)}{others[len(body) :]}"


def _entry(text: str, name: str) -> dict[str, Any]:
    try:
        repositories = tomllib.loads(text).get("repositories", [])
    except tomllib.TOMLDecodeError as error:
        raise SetupError(
            f"{name} cannot be added to the stack's tidegate.toml ({error}).",
            "Write each repository there as a [[repositories]] table.",
        ) from None
    return next((entry for entry in repositories if entry.get("name") == name), {})
