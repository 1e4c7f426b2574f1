"""A Gitea server on SQLite with two accounts, and what the person does in it."""

import os
import re
import secrets
import shlex
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx

from devstack import tools
from devstack.files import write_private
from devstack.processes import HOST, Process, go_environment, local_url, status_of
from tidegate.core.errors import Refused, Unavailable

BOT = "tidegate"
PERSON = "dev"
# Gitea refuses to run as root without the override. Dropping to another user is no way out:
# that user can usually read neither root's cache folder nor the stack's.
_CONFIGURATION = """\
APP_NAME = Gitea (tidegate's local stack)
WORK_PATH = `{folder}`
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = {root}
[server]
HTTP_ADDR = {host}
HTTP_PORT = {port}
ROOT_URL = {url}/
OFFLINE_MODE = true
DISABLE_SSH = true
LANDING_PAGE = explore
GRACEFUL_HAMMER_TIME = 1s
[database]
DB_TYPE = sqlite3
PATH = `{folder}/gitea.db`
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 20000
[security]
INSTALL_LOCK = true
[service]
DISABLE_REGISTRATION = true
[repository]
DEFAULT_BRANCH = main
[actions]
ENABLED = false
[packages]
ENABLED = false
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
[indexer]
ISSUE_INDEXER_TYPE = db
[oauth2]
; The default would spend seconds on making an RSA key.
JWT_SIGNING_ALGORITHM = HS256
[queue]
TYPE = channel
[git.config]
core.hooksPath = `{folder}/hooks`
init.templateDir = `{folder}/hooks/template`
receive.autoGC = false
maintenance.auto = false
"""
# Gitea's own hooks start its large program three times for every push. These start it only where
# it has something to do. It ignores its internal pushes, `update` only guards refs/pull/, and it
# checks permissions and protected branches before it pushes an edit or a merge of its own.
_HOOK = """\
#!/bin/sh
[ "$GITEA_INTERNAL_PUSH" = true ] && exit 0
{precondition}
GOGC=off exec {gitea} hook {name} "$@"
"""
_HOOK_PRECONDITIONS = {
    "pre-receive": '[ "$SSH_ORIGINAL_COMMAND" = gitea-internal ] && exit 0',
    "update": 'case "$1" in refs/pull/*) ;; *) exit 0 ;; esac',
    "proc-receive": "",
    "post-receive": "",
}
_MERGE_SECONDS = 20.0


@dataclass(frozen=True)
class GiteaServer:
    """A Gitea server that keeps its data and its accounts' secrets in `folder`."""

    folder: Path
    port: int

    @property
    def url(self) -> str:
        return local_url(self.port)

    def token_file(self, user: str) -> Path:
        return self.folder / f"{user}.token"

    def token(self, user: str) -> str:
        return self.token_file(user).read_text()

    def password(self, user: str) -> str:
        return (self.folder / f"{user}.password").read_text()

    def start(self, program: Path, log: Path) -> Process:
        """Write the configuration, create any missing account, and start the server."""
        root = str(os.geteuid() == 0).lower()
        write_private(
            self.folder / "app.ini",
            _CONFIGURATION.format(
                folder=self.folder, root=root, host=HOST, port=self.port, url=self.url
            ),
        )
        self._write_hooks(program)
        if missing := [user for user in (BOT, PERSON) if not self.token_file(user).exists()]:
            self._run(program, "migrate")
            for user in missing:
                self._create_account(program, user)
        return Process.start("Gitea", self._command(program, "web"), log, self._env(program))

    def ready(self) -> bool:
        return status_of(f"{self.url}/api/healthz") == 200

    def _write_hooks(self, program: Path) -> None:
        hooks, gitea = self.folder / "hooks", shlex.join(self._command(program))
        # An empty template spares every repository and scratch clone git's sample files.
        (hooks / "template").mkdir(parents=True, exist_ok=True)
        for name, precondition in _HOOK_PRECONDITIONS.items():
            (hooks / name).write_text(
                _HOOK.format(precondition=precondition, gitea=gitea, name=name)
            )
            (hooks / name).chmod(0o700)

    def _create_account(self, program: Path, user: str) -> None:
        password_file = self.folder / f"{user}.password"
        if not password_file.exists():
            write_private(password_file, secrets.token_hex(8))
        account = ("--username", user)
        # An interrupted start may have made the account and not its token.
        self._run(
            program,
            *("admin", "user", "create", *account, "--admin", "--must-change-password=false"),
            *("--password", self.password(user), "--email", f"{user}@example.com"),
            harmless="user already exists",
        )
        printed = self._run(
            program,
            *("admin", "user", "generate-access-token", *account, "--scopes", "all", "--raw"),
            *("--token-name", f"local-{secrets.token_hex(4)}"),
        )
        write_private(self.token_file(user), token_in(printed))

    def _run(self, program: Path, *arguments: str, harmless: str | None = None) -> str:
        done = tools.run(self._command(program, *arguments), self.folder, self._env(program))
        said = (done.stdout + done.stderr).strip()
        if done.returncode and not (harmless and harmless in said):
            reason = said.rpartition("\n")[2][-300:] or f"exit status {done.returncode}"
            raise Unavailable(
                f"Gitea could not be set up ({reason}).", f"Check that {program} works."
            )
        return done.stdout

    def _command(self, program: Path, *arguments: str) -> list[str]:
        return [str(program), "--config", str(self.folder / "app.ini"), *arguments]

    def _env(self, program: Path) -> dict[str, str]:
        return {
            # Gitea runs git dozens of times for one commit, and conda-forge's is slow to start.
            "PATH": f"{os.environ.get('PATH', os.defpath)}{os.pathsep}{program.parent}",
            "HOME": str(self.folder),
            "USER": "gitea",
            **go_environment(),
        }


@dataclass(frozen=True)
class GiteaUser:
    """Gitea's API as the person, who creates repositories and merges, as tidegate never does."""

    url: str
    token: str

    def call(
        self, method: str, path: str, *, also: tuple[int, ...] = (), **request: Any
    ) -> httpx.Response:
        """One request below /api/v1. Returns a 2xx or a status in `also`."""
        try:
            response = httpx.request(
                method,
                f"{self.url}/api/v1{path}",
                headers={"Authorization": f"token {self.token}"},
                timeout=60,
                trust_env=False,
                verify=False,  # plain HTTP on loopback; see processes.status_of
                **request,
            )
        except httpx.TransportError as error:
            raise Unavailable(
                f"Gitea does not answer at {self.url}.", "Start it with `tidegate dev up`."
            ) from error
        if response.is_success or response.status_code in also:
            return response
        raise Refused(
            f"Gitea answered {response.status_code} to {method} {path}: {response.text[:300]}"
        )

    def ensure_repository(self, name: str, *, private: bool = False, branch: str = "main") -> str:
        """Create the person's repository, let the bot write to it, and return its full name."""
        wanted = {"name": name, "private": private, "default_branch": branch}
        self.call("POST", "/user/repos", json=wanted, also=(409,))
        repository = f"{PERSON}/{name}"
        self.call("PUT", f"/repos/{repository}/collaborators/{BOT}", json={"permission": "write"})
        return repository

    def merge(
        self, repository: str, number: int, style: str = "merge", *, delete_branch: bool = False
    ) -> str:
        """Merges a pull request and returns the commit that it landed as."""
        path = f"/repos/{repository}/pulls/{number}"
        order = {"Do": style, "delete_branch_after_merge": delete_branch}
        deadline = time.monotonic() + _MERGE_SECONDS
        while True:
            # 405 is the answer while Gitea still checks the branch, but also to a real conflict.
            # 404 is the answer once the pull request is closed.
            answer = self.call("POST", f"{path}/merge", json=order, also=(404, 405))
            pull_request = self.call("GET", path).json()
            if pull_request["merged"]:
                return str(pull_request["merge_commit_sha"])
            if pull_request["state"] == "closed" or time.monotonic() > deadline:
                why = answer.json()["message"] if answer.content else "it is closed"
                raise Refused(
                    f"Gitea does not merge {repository}#{number} ({why}).",
                    "Check that it is open and free of conflicts.",
                )
            time.sleep(0.25)


def token_in(printed: str) -> str:
    """Find the token in Gitea's output, where log lines may come before it or after it."""
    if token := re.search(r"^[0-9a-f]{40}$", printed, re.MULTILINE):
        return token[0]
    raise Unavailable("Gitea could not be set up (it printed no token).", "Try again.")
