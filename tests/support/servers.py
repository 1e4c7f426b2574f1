"""Real Temporal and real Gitea, started once for each test process."""

import base64
import uuid
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest


@contextmanager
def serving(server, program):
    from devstack import binaries, processes

    process = server.start(binaries.find(program), server.folder / "server.log")
    try:
        process.wait_until(server.ready)
        yield server
    finally:
        processes.stop([process])


@pytest.fixture(scope="session")
def temporal(tmp_path_factory):
    """Has `.address` and `.ui_url`."""
    from devstack.binaries import TEMPORAL
    from devstack.processes import free_port
    from devstack.temporal import TemporalServer

    port = free_port()
    settings = {
        # Deleting a workflow waits for these checkpoints, by default for half a minute.
        "history.transferProcessorUpdateAckInterval": "2s",
        "history.visibilityProcessorUpdateAckInterval": "2s",
    }
    folder = tmp_path_factory.mktemp("temporal")
    server = TemporalServer(folder, port, free_port(taken={port}), settings, durable=False)
    with serving(server, TEMPORAL):
        yield server


@pytest.fixture(scope="session")
def gitea(tmp_path_factory):
    from devstack.binaries import GITEA
    from devstack.gitea import GiteaServer
    from devstack.processes import free_port

    with serving(GiteaServer(tmp_path_factory.mktemp("gitea"), free_port()), GITEA) as server:
        yield Gitea(server)


class Gitea:
    """`token` is the bot's, for the code under test. Every helper acts as the human.

    `repository` is always a full name, as `create_repository` returns it.
    """

    def __init__(self, server):
        from devstack.gitea import BOT, PERSON, GiteaUser

        self.url = server.url
        self.bot, self.token = BOT, server.token(BOT)
        self.human, self.human_token = PERSON, server.token(PERSON)
        self._user = GiteaUser(self.url, self.human_token)
        self.call = self._user.call
        self.merge = self._user.merge
        # An ordinary collaborator, as in production: Gitea tells administrators more.
        self.call("PATCH", f"/admin/users/{BOT}", json={"login_name": BOT, "admin": False})

    def create_repository(self, files, name=None, *, branch="main", private=True):
        """`files` is a folder, or a dict from path to text or bytes."""
        if isinstance(files, Path):
            paths = sorted(path for path in files.rglob("*") if path.is_file())
            files = {path.relative_to(files).as_posix(): path.read_bytes() for path in paths}
        name = name or f"repository-{uuid.uuid4().hex[:8]}"
        repository = self._user.ensure_repository(name, private=private, branch=branch)
        if files:
            self.commit(repository, files, branch=branch, message="Start")
        return repository

    def commit(self, repository, files, *, branch="main", new_branch=None, message="Edit"):
        """Writes the files, deleting those whose content is None. Returns the commit."""
        operations = [_operation(path, content) for path, content in files.items()]
        body = {"branch": branch, "new_branch": new_branch, "message": message, "files": operations}
        return self.call("POST", f"/repos/{repository}/contents", json=body).json()["commit"]["sha"]

    def read(self, repository, path, ref="main"):
        """The file's bytes, or None."""
        url = f"/repos/{repository}/raw/{quote(path)}"
        response = self.call("GET", url, params={"ref": ref}, also=(404,))
        return response.content if response.is_success else None

    def branches(self, repository):
        """Each branch's head, by name, read from git: Gitea's own list of branches lags."""
        refs = self.call("GET", f"/repos/{repository}/git/refs/heads").json()
        return {ref["ref"].removeprefix("refs/heads/"): ref["object"]["sha"] for ref in refs}

    def pull_requests(self, repository, state="all"):
        """As Gitea's API gives them, oldest first."""
        found = []
        for page in range(1, 100):
            query = {"state": state, "page": page, "limit": 50}
            batch = self.call("GET", f"/repos/{repository}/pulls", params=query).json()
            found += batch
            if len(batch) < 50:
                break
        return sorted(found, key=lambda pull_request: pull_request["number"])

    def close(self, repository, number):
        self.call("PATCH", f"/repos/{repository}/pulls/{number}", json={"state": "closed"})

    def colleague(self, repository):
        """A new account that may write to the repository, with the address `name`@example.com."""
        name = f"colleague-{uuid.uuid4().hex[:8]}"
        account = {"username": name, "email": f"{name}@example.com", "password": uuid.uuid4().hex}
        self.call("POST", "/admin/users", json=account | {"must_change_password": False})
        self.call("PUT", f"/repos/{repository}/collaborators/{name}", json={"permission": "write"})
        return name

    def review(self, repository, number, event="APPROVED", *, by=None):
        """Returns the review's id. `by` is another account than the human's."""
        body = {"event": event, "body": "I have read it."}
        path = f"/repos/{repository}/pulls/{number}/reviews"
        return self.call("POST", path, json=body, params={"sudo": by} if by else {}).json()["id"]

    def add_webhook(self, repository, url, secret):
        config = {"url": url, "content_type": "json", "secret": secret}
        hook = {"type": "gitea", "active": True, "events": ["pull_request", "push"]}
        self.call("POST", f"/repos/{repository}/hooks", json=hook | {"config": config})

    def comments(self, repository, number):
        """The comments' texts, oldest first."""
        comments = self.call("GET", f"/repos/{repository}/issues/{number}/comments").json()
        return [comment["body"] for comment in comments]


def _operation(path, content):
    if content is None:
        return {"operation": "delete", "path": path}
    data = content.encode() if isinstance(content, str) else content
    return {"operation": "upload", "path": path, "content": base64.b64encode(data).decode()}
